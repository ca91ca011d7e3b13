import { stat } from 'node:fs/promises';
import { shownPath } from '../../connectors/files/source.js';
import { DataError } from '../../engine/errors.js';
import { Frame } from '../../engine/frame.js';
import { project } from '../../engine/operations.js';
import { materialize, NOTHING, namesOf, type Relation, rootedAt, type StoredRelation } from '../../engine/relation.js';
import { adjustScope, currentScope, warn } from '../../engine/scope.js';
import { engine } from '../../engine/session.js';
import { filterRows } from './apply.js';
import type { DataProblem, TransformContext } from './context.js';
import type { EntityMapping, Mapping } from './mapping.js';
import type { Rules } from './pack.js';
import type { TransformerRegistry } from './registry.js';
import { locateSource, readSource } from './sources.js';
import { DefaultTransformer } from './transformer.js';

/** Many entities from many files. */

export interface LoadedMapping {
  mapping: Mapping;
  rules: Rules;
  /** The pack's entries, and the project's over them. */
  registry: TransformerRegistry;
}

export interface Entities {
  /** Each entity that was due, in order. One that was skipped has no rows. */
  outputs: Map<string, StoredRelation>;
  dataErrors: readonly DataProblem[];
}

const filesOf = (entity: EntityMapping | undefined): string[] => Object.values(entity?.source_files ?? {});

/** The files of the entities that are due, each with its path if it is there. */
export async function locateSources(mapping: Mapping, folder: string): Promise<Map<string, string | undefined>> {
  const paths = new Map<string, string | undefined>();
  for (const name of new Set([...mapping.due.keys()].flatMap((entity) => filesOf(mapping.entities[entity]))))
    paths.set(name, await locateSource(folder, name));
  return paths;
}

async function readAll(mapping: Mapping, folder: string): Promise<Map<string, Relation>> {
  if (!(await stat(folder).catch(() => undefined))?.isDirectory())
    throw new DataError(`there is no input folder ${shownPath(folder)}`);
  const files = new Map<string, Relation>();
  // DuckDB stores one file while the reader surveys the next.
  await overlapping(async (start) => {
    // The database takes a while to open, and can do that meanwhile too.
    start(engine.run('select 1'));
    for (const [name, path] of await locateSources(mapping, folder)) {
      if (!path) warn(`there is no ${name} in ${shownPath(folder)}, so it counts as empty`);
      const key = name.toLowerCase();
      const given = { header: mapping.headers.get(key), encoding: mapping.encodings.get(key) };
      const read = path ? await discreetly(mapping, () => readSource(path, given)) : NOTHING;
      start(materialize(rootedAt(name, read)).then((relation) => files.set(name, relation)));
    }
  });
  return files;
}

/** The reader's warnings quote a file's first line. If its header is missing that is somebody's data, not names. */
function discreetly<T>({ entities }: Mapping, read: () => T): T {
  const mentioned = JSON.stringify(entities).toLowerCase();
  const masked = (quote: string): string => (mentioned.includes(quote.toLowerCase()) ? quote : '"..."');
  const outer = currentScope();
  return adjustScope({ warn: (message) => outer.warn(message.replace(/"(?:[^"\\]|\\.)*"/g, masked)) }, read);
}

/** Runs `work`, which may start jobs that go on beside it. None is left running, and the first to fail is reported. */
async function overlapping(work: (start: (job: Promise<unknown>) => void) => Promise<void>): Promise<void> {
  const jobs: Promise<unknown>[] = [];
  const start = (job: Promise<unknown>): void => {
    job.catch(() => {});
    jobs.push(job);
  };
  const main = work(start);
  await Promise.allSettled([main]);
  await Promise.allSettled(jobs);
  for (const job of [...jobs, main]) await job;
}

async function runEntity(
  name: string,
  { mapping, registry }: LoadedMapping,
  context: TransformContext,
): Promise<Relation> {
  const entity = mapping.entities[name] as EntityMapping;
  const primary = (await context.rawData[filesOf(entity)[0] ?? '']?.relation()) ?? NOTHING;
  const transformer = registry.transformer(name) ?? new DefaultTransformer({ entity: name });
  const result = await transformer.transform(Frame.of(filterRows(primary, entity.row_filters, name)), entity, context);
  if (!(result instanceof Frame)) throw new DataError(`the transformer for ${name} did not return a Frame`);
  return inWrittenOrder(await result.relation(), mapping.due.get(name) ?? []);
}

/** Undoes what JavaScript does to the order of keys that look like numbers. */
function inWrittenOrder(relation: Relation, written: readonly string[]): Relation {
  const names = namesOf(relation.columns);
  const mapped = written.filter((name) => names.includes(name));
  if (!mapped.some((name) => /^\d+$/.test(name))) return relation;
  const ordered = names.map((name) => (written.includes(name) ? (mapped.shift() as string) : name));
  return project(
    relation,
    ordered.map((name) => [name, name]),
  );
}

/** `onOutput` hears of each entity as soon as it is made, so that it can be written while the next one runs. */
export async function runEntities(
  loaded: LoadedMapping,
  folder: string,
  onOutput?: (entity: string, rows: StoredRelation) => Promise<void>,
): Promise<Entities> {
  const { mapping, rules, registry } = loaded;
  for (const warning of mapping.warnings) warn(warning);
  const files = await readAll(mapping, folder);
  if ([...files.values()].every(({ rows }) => rows === 0))
    throw refusal(`every input in ${shownPath(folder)} is missing or has no rows`);
  const rawData = Object.fromEntries([...files].map(([name, relation]) => [name, Frame.of(relation)]));
  const { globalConfig, entities: mappings } = mapping;
  const context = await rules.createContext({ rawData, globalConfig, mappings, registry });

  const outputs = new Map([...mapping.due.keys()].map((name) => [name, NOTHING as StoredRelation]));
  await overlapping(async (start) => {
    for (const [name, columns] of mapping.due) {
      const hasInput = filesOf(mappings[name]).some((file) => files.get(file)?.rows);
      const stored = materialize(hasInput ? await runEntity(name, loaded, context) : await noRows(columns));
      if (hasInput) context.outputs[name] = new Frame(() => stored);
      start(
        stored.then((rows) => {
          if (rows.rows === 0 && rules.essential.includes(name)) throw refusal(`${name} has no rows`);
          outputs.set(name, rows);
          return onOutput?.(name, rows);
        }),
      );
    }
  });
  if ([...outputs.values()].every(({ rows }) => rows === 0)) throw refusal('no entity has any rows');
  return { outputs, dataErrors: context.dataErrors };
}

function noRows(columns: readonly string[]): Promise<Relation> {
  return Frame.fromRows([], { columns: Object.fromEntries(columns.map((name) => [name, 'text'])) }).relation();
}

function refusal(finding: string): DataError {
  return new DataError(`${finding}, so nothing was written`, {
    hint: "Check the export, and the mapping's file names and filters.",
  });
}
