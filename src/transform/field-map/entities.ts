import { stat } from 'node:fs/promises';
import { shownPath } from '../../connectors/files/source.js';
import { engine } from '../../engine/duckdb/session.js';
import { Frame } from '../../engine/frame/frame.js';
import { project } from '../../engine/frame/operations.js';
import {
  materialize,
  NOTHING,
  namesOf,
  type Relation,
  rootedAt,
  type StoredRelation,
} from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import { adjustScope, currentScope, warn } from '../../support/scope.js';
import { filterRows } from './apply.js';
import type { DataProblem, TransformContext, TransformerRegistry } from './context.js';
import type { EntityMapping, Mapping } from './mapping.js';
import { inOrderedParallel } from './ordered-parallel.js';
import type { Rules } from './pack.js';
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
  /** Each enabled entity, in order. One that was skipped has no rows. */
  outputs: Map<string, StoredRelation>;
  dataErrors: readonly DataProblem[];
}

const filesOf = (entity: EntityMapping | undefined): string[] => Object.values(entity?.source_files ?? {});

/** The source files of the enabled entities, each with its path if it exists. */
export async function locateSources(mapping: Mapping, folder: string): Promise<Map<string, string | undefined>> {
  const paths = new Map<string, string | undefined>();
  for (const name of new Set([...mapping.due.keys()].flatMap((entity) => filesOf(mapping.entities[entity]))))
    paths.set(name, await locateSource(folder, name));
  return paths;
}

async function readAll(mapping: Mapping, folder: string): Promise<Map<string, Relation>> {
  if (!(await stat(folder).catch(() => undefined))?.isDirectory())
    throw new DataError(`there is no input folder ${shownPath(folder)}`);
  const paths = [...(await locateSources(mapping, folder))];
  const survey = async (name: string, path: string | undefined): Promise<Relation> => {
    if (!path) warn(`there is no ${name} in ${shownPath(folder)}, so it counts as empty`);
    const given = {
      header: mapping.headers.get(name.toLowerCase()),
      encoding: mapping.encodings.get(name.toLowerCase()),
    };
    return path ? withoutQuotedData(mapping, () => readSource(path, given)) : NOTHING;
  };
  // Files are surveyed one at a time. Meanwhile DuckDB starts, and then stores the previous file.
  let surveyed = Promise.resolve(NOTHING);
  const reads = paths.map(([name, path]) => async (): Promise<[string, Relation]> => {
    surveyed = surveyed.then(() => survey(name, path));
    const [read] = await Promise.all([surveyed, engine.run('select 1')]);
    return [name, await materialize(rootedAt(name, read))];
  });
  return new Map(await inOrderedParallel(reads));
}

/** The reader's warnings quote a file's first line, which is personal data if the header is missing. */
function withoutQuotedData<T>({ entities }: Mapping, read: () => T): T {
  const mentioned = JSON.stringify(entities).toLowerCase();
  const masked = (quote: string): string => (mentioned.includes(quote.toLowerCase()) ? quote : '"..."');
  const outer = currentScope();
  return adjustScope({ warn: (message) => outer.warn(message.replace(/"(?:[^"\\]|\\.)*"/g, masked)) }, read);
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

/** Restores the written order of columns, since JavaScript moves keys that look like numbers to the front. */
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

/** `onOutput` is called as soon as each entity is made, so that it can be written while the next one runs. */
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

  const describe = async (name: string, linked: Promise<unknown>[]): Promise<Frame> => {
    await Promise.all(linked);
    const hasInput = filesOf(mappings[name]).some((file) => files.get(file)?.rows);
    if (!hasInput) return noRows(mapping.due.get(name) ?? []);
    context.outputs[name] = Frame.of(await runEntity(name, loaded, context)).store();
    return context.outputs[name];
  };
  const due = [...mapping.due.keys()];
  const turns = new Map<string, Promise<Frame>>();
  const makes = due.map((name) => async (): Promise<[string, StoredRelation]> => {
    const turn = describe(
      name,
      [...turns].flatMap(([earlier, its]) => (areLinked(earlier, name, registry) ? its : [])),
    );
    turns.set(name, turn);
    const rows = await materialize(await (await turn).relation());
    if (rows.rows === 0 && rules.essential.includes(name)) throw refusal(`${name} has no rows`);
    await onOutput?.(name, rows);
    return [name, rows];
  });
  const outputs = new Map(await inOrderedParallel(makes));
  if ([...outputs.values()].every(({ rows }) => rows === 0)) throw refusal('no entity has any rows');
  return { outputs, dataErrors: context.dataErrors.toSorted((a, b) => due.indexOf(a.entity) - due.indexOf(b.entity)) };
}

/** Whether either entity may use what the other stores in the context, so that they cannot run concurrently. */
function areLinked(a: string, b: string, registry: TransformerRegistry): boolean {
  const needs = (entity: string, other: string): boolean => {
    const transformer = registry.transformer(entity);
    return transformer !== undefined && (transformer.needs?.includes(other) ?? true);
  };
  return needs(a, b) || needs(b, a);
}

function noRows(columns: readonly string[]): Frame {
  return Frame.fromRows([], { columns: Object.fromEntries(columns.map((name) => [name, 'text'])) });
}

function refusal(finding: string): DataError {
  return new DataError(`${finding}, so nothing was written`, {
    hint: "Check the export, and the mapping's file names and filters.",
  });
}
