import { matchColumns, spellingOf } from '../../engine/frame/match-columns.js';
import { type Column, commonType, namesOf, type Relation, selectAs, valuesOf } from '../../engine/frame/relation.js';
import { TEXT, typeLabel } from '../../engine/types/rules.js';
import type { Output } from '../../run/graph/output.js';
import { entriesOf, mapOutput } from '../../run/graph/output.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { withoutRows } from '../../run/inspect/saved-schema.js';
import { definitionOf, hashOf } from '../../run/state/fingerprint.js';
import { someOf } from '../../support/messages.js';
import { distinctNames, folded } from '../../support/names.js';

/** A source's schema only widens from run to run, so that the steps after it meet the columns that they met before. */

interface RememberedSchema {
  /** Stands for the options that shaped it. When they change, the source starts afresh. */
  options: string;
  columns: Pick<Column, 'name' | 'type' | 'untyped'>[];
}

export async function lastSchema(context: RunContext, options: unknown): Promise<readonly Column[]> {
  const last = (await context.recall()) as RememberedSchema | undefined;
  return last?.options === hashOf(definitionOf(options)) ? last.columns : [];
}

/**
 * The same rows with every column of the last run, each at least as wide as it was. Warns of what drifted.
 * `needed` are the columns as today's values alone would have them.
 */
export async function widenToLast(
  relation: Relation,
  last: readonly Column[],
  context: RunContext,
  options: unknown,
  needed = relation.columns,
): Promise<Relation> {
  const columns: Column[] = [];
  const drift: string[] = [];
  const needs = new Map(needed.map((column) => [column.name, column]));
  const matches = matchColumns(relation.columns, last);
  for (const column of relation.columns) {
    const before = matches.get(column);
    // JSON holds scalars as well, and as text its objects could no longer be taken apart.
    const isKept = !before || (!column.untyped && [before.type, column.type].includes('JSON'));
    const type = isKept
      ? column.type
      : await commonType([{ column: before, wouldChange: async () => false }, valuesOf(relation, column)]);
    if (before && !before.untyped && type !== before.type)
      drift.push(
        `"${column.name}" ${isKept ? 'changes' : 'widens'} from ${typeLabel(before.type)} to ${typeLabel(type)}`,
      );
    const need = needs.get(column.name);
    if (before?.type === type && need && !need.untyped && need.type !== type && relation.rows !== 0)
      sayKeptWider(need, type, context);
    if (last.length > 0 && !before) drift.push(`"${column.name}" is new`);
    columns.push({ ...column, type, untyped: column.untyped && (before?.untyped ?? !before) });
  }
  const present = new Set(matches.values());
  const missing = missingBeside(
    columns,
    last.filter((column) => !present.has(column)),
  );
  if (relation.rows !== 0) drift.push(...missing.map((column) => `"${spellingOf(column)}" is missing`));
  if (drift.length > 0) context.log.warn(`the source has changed since the last run: ${someOf(drift)}`);
  columns.push(...missing.map((column) => ({ ...column, origins: [], absent: true })));

  const remembered: RememberedSchema = {
    options: hashOf(definitionOf(options)),
    columns: columns.map(({ name, type, untyped }) => ({ name, type, untyped })),
  };
  context.remember(remembered);
  const isUnchanged = columns.every((column, index) => column.type === relation.columns[index]?.type);
  return isUnchanged
    ? { ...relation, columns }
    : { ...relation, sql: selectAs(relation, columns), columns, table: undefined };
}

/** The columns that are there keep their names, so a missing `key` is renamed beside `KEY`. None is listed twice. */
function missingBeside(columns: readonly Column[], unmatched: readonly Column[]): Column[] {
  if (unmatched.length === 0) return [];
  const present = new Set(columns.map(spellingOf));
  const missing = new Map(unmatched.map((column) => [spellingOf(column), column]));
  const taken = new Set(namesOf(columns).map(folded));
  const names = distinctNames(missing.keys(), { taken });
  return [...missing]
    .filter(([spelling]) => !present.has(spelling))
    .map(([spelling, column]) => {
      const name = taken.has(folded(column.name)) ? (names.get(spelling) as string) : column.name;
      return { ...column, name, ...(name !== spelling && { spelling }) };
    });
}

/** Text sorts and compares unlike what it spells, so that is a warning. A wider number is still the same number. */
function sayKeptWider({ name, type: needed }: Column, type: string, { log }: RunContext): void {
  const say = type === TEXT ? log.warn : log.info;
  say(
    `"${name}" is kept as ${typeLabel(type)}, as an earlier run had it, though its values are now ${typeLabel(needed)}; declare its type to settle it, or start afresh with --full-refresh or: rowsmith state reset STEP --schema`,
  );
}

/** Code that has no rows to give has no columns either, so it gets those that it last had. */
export async function withLastColumns(output: Output, context: RunContext): Promise<Output> {
  type Last = Record<string, Pick<Relation, 'columns' | 'key'>>;
  const isBlank = ({ columns }: Relation): boolean => columns.length === 0;
  const last = entriesOf(output).some(([, relation]) => isBlank(relation)) ? ((await context.recall()) as Last) : {};
  const filled = await mapOutput(output, (relation, name = '') => {
    const known = isBlank(relation) && last?.[name]?.columns && last[name];
    return known ? { ...withoutRows({ ...relation, ...known }), rows: 0 } : relation;
  });
  const schemas = entriesOf(filled).map(([name = '', { columns, key }]) => [
    name,
    { key, columns: columns.map(({ name, type, untyped }) => ({ name, type, untyped })) },
  ]);
  context.remember(Object.fromEntries(schemas));
  return filled;
}

/** For a source that gives several batches: each meets the schema of the batch before it, even under `--full-refresh`. */
export function withOwnMemory(context: RunContext): RunContext {
  let latest: unknown;
  return {
    ...context,
    recall: async () => latest ?? context.recall(),
    remember(value) {
      latest = value;
      context.remember(value);
    },
  };
}
