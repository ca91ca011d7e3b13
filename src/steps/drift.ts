import { folded } from '../engine/names.js';
import { type Column, commonType, namesOf, type Relation, selectAs, valuesOf } from '../engine/relation.js';
import { TEXT, typeLabel } from '../engine/types.js';
import { someOf } from '../engine/words.js';
import { definitionOf, hashOf } from '../run/fingerprint.js';
import type { RunContext } from '../run/step.js';

/** A source's schema only widens from run to run, so that the steps after it meet the columns that they met before. */

export interface RememberedSchema {
  /** Stands for the options that shaped it. When they change, the source starts afresh. */
  options: string;
  columns: Pick<Column, 'name' | 'type' | 'untyped'>[];
}

export async function lastSchema(context: RunContext, options: unknown): Promise<readonly Column[]> {
  const last = (await context.recall()) as RememberedSchema | undefined;
  return last?.options === hashOf(definitionOf(options)) ? last.columns : [];
}

export function textColumns(columns: readonly Column[]): string[] {
  return namesOf(columns.filter(({ type, untyped }) => type === TEXT && !untyped));
}

/** The same rows with every column of the last run, each at least as wide as it was. Warns of what drifted. */
export async function widenToLast(
  relation: Relation,
  last: readonly Column[],
  context: RunContext,
  options: unknown,
): Promise<Relation> {
  const columns: Column[] = [];
  const drift: string[] = [];
  for (const column of relation.columns) {
    const before = last.find(({ name }) => name === column.name);
    // JSON holds scalars as well, and as text its objects could no longer be taken apart.
    const isKept = !before || (!column.untyped && [before.type, column.type].includes('JSON'));
    const type = isKept
      ? column.type
      : await commonType([{ column: before, wouldChange: async () => false }, valuesOf(relation, column)]);
    if (before && !before.untyped && type !== before.type)
      drift.push(
        `"${column.name}" ${isKept ? 'changes' : 'widens'} from ${typeLabel(before.type)} to ${typeLabel(type)}`,
      );
    if (last.length > 0 && !before) drift.push(`"${column.name}" is new`);
    columns.push({ ...column, type, untyped: column.untyped && (before?.untyped ?? !before) });
  }
  const present = new Set(namesOf(columns).map(folded));
  const missing = last.filter(({ name }) => !present.has(folded(name)));
  if (relation.rows !== 0) drift.push(...missing.map(({ name }) => `"${name}" is missing, so it is null`));
  if (drift.length > 0) context.log.warn(`the source has changed since the last run: ${someOf(drift)}`);
  columns.push(...missing.map((column) => ({ ...column, origins: [] })));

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
