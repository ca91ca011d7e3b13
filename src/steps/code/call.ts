import { fileURLToPath } from 'node:url';
import { shownPath } from '../../connectors/files/source.js';
import { Frame } from '../../engine/frame/frame.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import { columnNamed, combinedExtent, namesOf, type Relation, refuseChanges } from '../../engine/frame/relation.js';
import type { RowRules } from '../../engine/frame/row-lines.js';
import { readRows } from '../../engine/frame/rows.js';
import { keepTypes, type RowSource, writeEachRow, writeRows } from '../../engine/frame/write-rows.js';
import type { Output } from '../../run/graph/output.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { CodeError, ConfigError, DataError, messageOf, type Place, RowsmithError } from '../../support/errors.js';
import { unlessCancelled, warn } from '../../support/scope.js';
import { withStepContext } from './define.js';

/** Calling users' functions, and reading what they return. */

const OWN_FOLDER = fileURLToPath(new URL('../..', import.meta.url));

/** Runs a user's code with `stepContext()` at hand. What it throws is reported at its own line. */
export async function callUserCode<T>(context: RunContext, work: () => T | Promise<T>, output?: string): Promise<T> {
  try {
    return await unlessCancelled(withStepContext(context, async () => work(), output));
  } catch (error) {
    if (error instanceof RowsmithError) throw error;
    throw new CodeError(error instanceof Error ? `${error.name}: ${error.message}` : messageOf(error), {
      place: placeOf(error),
      cause: error,
    });
  }
}

function placeOf(error: unknown): Place | undefined {
  const frames = `${(error as Error | undefined)?.stack}`.matchAll(
    /^\s+at (?:.*\()?(?:async )?(?:file:\/\/)?(\/.*?|[A-Z]:.*?):(\d+):\d+\)?$/gm,
  );
  const [, file, line] =
    [...frames].find(([, path = '']) => !path.startsWith(OWN_FOLDER) && !path.includes('node_modules')) ?? [];
  return file === undefined ? undefined : { file: shownPath(file), line: Number(line) };
}

/** How many inputs a function takes, from its parameter list. */
export function inputsOf(work: (...inputs: never[]) => unknown): { least: number; most: number } {
  const parameters = /^[^(=]*\(([^)]*)/.exec(String(work))?.[1] ?? '';
  const isOpen = /\.\.\.|=/.test(parameters) || String(work).includes('[native code]');
  return { least: work.length, most: isOpen ? Number.POSITIVE_INFINITY : work.length };
}

const isRows = (value: object): value is RowSource => Symbol.iterator in value || Symbol.asyncIterator in value;

/** What a step says of the rows that its code returns. */
export interface OutputRules extends RowRules {
  key?: readonly string[];
}

export async function outputOf(result: unknown, inputs: readonly Relation[], rules: OutputRules = {}): Promise<Output> {
  const isFrameList = Array.isArray(result) && result.length > 0 && result.every((item) => item instanceof Frame);
  if (typeof result !== 'object' || result === null || (isRows(result) && !isFrameList))
    return relationOf(result, inputs, rules);
  if (rules.key || rules.declared?.size) {
    throw new ConfigError('columns and key describe one output, and the function returned several', {
      hint: 'Give each its own, with Frame.fromRows(rows, { columns, key }).',
    });
  }
  const outputs = new Map<string, Relation>();
  for (const [name, value] of Object.entries(result)) outputs.set(name, await relationOf(value, inputs, rules));
  return outputs;
}

async function relationOf(result: unknown, inputs: readonly Relation[], rules: OutputRules): Promise<Relation> {
  if (typeof result !== 'object' || result === null || !isRows(result)) {
    throw new DataError(`the function returned ${result === null ? 'null' : typeof result} where rows were expected`, {
      hint: 'Return a Frame, a list of rows, or an object of those. A step that only sends rows out is an exporter.',
    });
  }
  const returned =
    result instanceof Frame ? await asDeclared(await result.relation(), rules) : await rebuilt(result, inputs, rules);
  const keyed =
    rules.key && returned.columns.length > 0 && !lacksKeyForWantOfRows(returned, rules.key)
      ? await Frame.of(returned)
          .withKey(...rules.key)
          .relation()
      : returned;
  if (keyed.extent === 'changes') return keyed;
  const relation = await withAliases(keyed, inputs, rules);
  // Rows made from a delta are no snapshot, however they were put together.
  return combinedExtent(inputs, 'code that rebuilds rows') === 'delta' ? { ...relation, extent: 'delta' } : relation;
}

/** Without rows, only the declared columns are known. */
const lacksKeyForWantOfRows = ({ rows, columns }: Relation, key: readonly string[]): boolean =>
  rows === 0 && key.some((name) => !findColumn(columns, name));

/** A frame that lacks a declared type has its values checked as plain rows' are, since a cast would round them. */
async function asDeclared(relation: Relation, rules: RowRules): Promise<Relation> {
  const { columns, key, extent } = relation;
  const has = (name: string, declared?: string): boolean =>
    columns.some((column) => column.name === name && column.type === declared);
  if ([...(rules.declared ?? [])].every(([name, profile]) => has(name, profile.declared))) return relation;
  refuseChanges(relation, 'declared columns');
  const written = await writeRows(readRows(relation), columns, rules);
  const origins = new Map(columns.map((column) => [column.name, column.origins]));
  const traced = written.columns.map((column) => ({ ...column, origins: origins.get(column.name) }));
  return { ...written, columns: traced, key, extent };
}

/** Plain rows get the types and key of the input columns whose names they kept. */
async function rebuilt(rows: RowSource, inputs: readonly Relation[], rules: RowRules): Promise<Relation> {
  const relation = await writeEachRow(
    rows,
    inputs.toReversed().flatMap((input) => input.columns),
    rules,
  );
  const key = inputs.length === 1 ? (inputs[0]?.key ?? []) : [];
  return key.every((name) => namesOf(relation.columns).includes(name)) ? { ...relation, key } : relation;
}

/** A column that code renamed by rebuilding rows gets its type and its part in the key back through its alias. */
async function withAliases(relation: Relation, inputs: readonly Relation[], { declared }: RowRules): Promise<Relation> {
  const names = namesOf(relation.columns);
  const columns = inputs.flatMap((input) => input.columns);
  const types = new Map(columns.flatMap(({ aliases = [], type }) => aliases.map((alias) => [alias, type] as const)));
  for (const name of declared?.keys() ?? []) types.delete(name);
  const typed = names.some((name) => types.has(name)) ? await keepTypes(relation, types) : relation;
  const [input, other] = inputs;
  if (!input || other || input.key.length === 0 || typed.key.length > 0 || names.length === 0) return typed;

  const spellings = input.key.map((part) => [part, ...(columnNamed(input, part).aliases ?? [])]);
  const key = spellings.flatMap((choices) => choices.find((name) => names.includes(name)) ?? []);
  // A key that is there under its own name was dropped on purpose, as by a join.
  if (key.length === input.key.length) return key.join() === input.key.join() ? typed : { ...typed, key };
  if (input.extent === 'delta') {
    warn(
      `the rows have lost their key (${input.key.join(', ')}), so a load appends them unless it names one; Frame.rename keeps it`,
    );
  }
  return typed;
}
