import { parseExpression } from '../../engine/duckdb/parse.js';
import { countRows, engine, hasRows, scratchTable } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import { numbered, PLACE } from '../../engine/frame/operations.js';
import {
  CHANGE_COLUMNS,
  type Column,
  describe,
  materialize,
  namesOf,
  type Relation,
} from '../../engine/frame/relation.js';
import { withTwinsNamed } from '../../engine/frame/twin-names.js';
import { ident, idents, literal } from '../../sql/quote.js';
import { DataError, QueryError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import type { Field } from '../../transform/nested/layout.js';
import { tableSql } from '../interface.js';
import type { Family } from '../metadata/managed-tables.js';
import type { Transaction } from '../transaction.js';
import { deleteWithChildren } from './delete-records.js';
import { MAX_MISSING } from './history/events.js';
import { columnFor, type Rows } from './prepare-rows.js';
import { mirrorMayLose } from './safety-stops.js';
import { asStored, storedValue } from './schema-evolution.js';

/** Deletes in a merge: of rows that a condition marks, that a snapshot lacks, or that a feed has deleted. */

/** Marks are columns that pass through the shaping of rows, and are then hidden. */
const GONE = '__gone';
const KEEPS = '__keeps_';
/** The index of a column that a change left out after its row's delete. */
const ORPHANED = '__orphaned';

export interface Deletes {
  /** SQL over the rows that is true for those which stand for a delete. */
  gone?: string;
  /** Every stored row goes first. */
  truncates?: boolean;
  /** So does each one whose key the rows lack. */
  missing?: boolean;
  /** Or each one whose key is not among these. */
  allKeys?: Relation['allKeys'];
  /** For an incoming column, the mark that is true where a row leaves its stored value as it is. */
  keeps?: ReadonlyMap<string, string>;
}

const marked = (input: Relation, sql: string, marks: readonly string[]): Relation => ({
  ...input,
  sql,
  columns: [...input.columns, ...marks.map((name) => ({ name, type: 'BOOLEAN' }))],
  table: undefined,
});

/** The marks leave the rows' columns, and stay in their query. */
export const withMarksHidden = (rows: Rows, { keeps }: Deletes): Rows => ({
  ...rows,
  columns: rows.columns.filter(({ name }) => name !== GONE && ![...(keeps?.values() ?? [])].includes(name)),
});

/** A column that a condition names and the input lacks, if that is why the condition does not fit it. */
export async function lackingColumn(input: Relation, condition: string): Promise<string | undefined> {
  const named = (node: unknown): string[] => {
    if (typeof node !== 'object' || node === null) return [];
    const { column_names: [first] = [] } = node as { column_names?: string[] };
    return first === undefined ? Object.values(node).flatMap(named) : [first];
  };
  const lacking = named((await parseExpression(condition)).expression).find((name) => !findColumn(input.columns, name));
  // The name may be that of a lambda's parameter.
  return (
    lacking &&
    describe(`select (${condition}\n) from (${input.sql})`).then(
      () => undefined,
      (error: unknown) => (error instanceof QueryError ? lacking : Promise.reject(error)),
    )
  );
}

/** Marks the rows for which a condition holds. */
export async function markDeleted(input: Relation, deletes: Deletes, written: string): Promise<[Relation, Deletes]> {
  const condition = await withTwinsNamed(written, input.columns);
  const [{ type } = { type: '' }] = (await describe(`select (${condition}\n) from (${input.sql})`)).columns;
  if (type !== 'BOOLEAN')
    throw new DataError('delete_when is not a condition', { hint: 'Write one such as: deleted_at is not null' });
  const isGone = `coalesce((${condition}\n), false)`;
  const relation = deletes.gone
    ? marked(input, `select * replace (${GONE} or ${isGone} as ${GONE}) from (${input.sql})`, [])
    : marked(input, `select *, ${isGone} as ${GONE} from (${input.sql})`, [GONE]);
  return [relation, { ...deletes, gone: GONE }];
}

/** What a batch of changes comes to: one row for each key that has changed since its last truncate. */
export async function netChanges(
  input: Relation,
  keyNames: readonly string[],
  normalizes: boolean,
): Promise<[Relation, Deletes]> {
  const changes = await materialize(input);
  const events = numbered(changes);
  const [{ place = null } = {}] = await engine.rows<{ place?: string | null }>(
    `select max(${PLACE}) as place from (${events}) where __op = 'truncate'`,
  );
  const truncates = place !== null;
  const delta = { ...input, extent: 'delta', rows: undefined, table: undefined } as const;
  if (input.columns.length === 0) return [{ ...delta, sql: `${changes.sql} where false`, rows: 0 }, { truncates }];

  const unsent = await engine.rows<{ name: string }>(
    `select distinct unnest(__unavailable) as name from ${changes.table}`,
  );
  const lacking = unsent.flatMap(
    ({ name }) =>
      input.columns.find((column) => (column.spelling ?? column.name) === name) ??
      findColumn(input.columns, name) ??
      [],
  );
  const isSent = ({ name, spelling = name }: (typeof lacking)[number]): string =>
    `__op = 'delete' or not coalesce(list_has_any(__unavailable, [${literal(name)}, ${literal(spelling)}]), false)`;
  const marks = lacking.map((_, index) => `${KEEPS}${index}`);
  // A value that was left out is the last one that was sent, in this batch or else in an earlier one.
  const filled = lacking.map(
    (column) =>
      `arg_max_null(${ident(column.name)}, ${PLACE}) filter (${isSent(column)}) over record as ${ident(column.name)}`,
  );
  const keeps = lacking.map((column, index) => `not bool_or(${isSent(column)}) over record as ${marks[index]}`);
  const record = `partition by ${idents(keyNames.map((name) => columnFor(input, name).name))}`;
  const followsDelete = lacking.map(
    (column, index) =>
      `if(__op = 'upsert' and arg_max(__op, ${PLACE}) filter (${isSent(column)}) over record = 'delete', ${index}, null)`,
  );
  const orphaned = lacking.length > 0 ? [`coalesce(${followsDelete.join(', ')}) as ${ORPHANED}`] : [];
  const { table, rows } = await scratchTable(`
    select * exclude (${PLACE}, ${CHANGE_COLUMNS.join(', ')}) ${filled.length > 0 ? `replace (${filled.join(', ')})` : ''},
      ${[`__op = 'delete' as ${GONE}`, ...keeps, ...orphaned].join(', ')}
    from (${events}) as event
    where ${PLACE} > ${place ?? -1}
    window record as (${record})
    qualify ${PLACE} = max(${PLACE}) over record
    order by ${PLACE}`);
  if (lacking.length > 0) await refuseUnknown(table, lacking, marks, normalizes);
  return [
    { ...marked(delta, `select * from ${table}`, [GONE, ...marks]), table, rows },
    { gone: GONE, truncates, keeps: new Map(lacking.map(({ name }, index) => [name, marks[index] as string])) },
  ];
}

/** Refuses the net changes that lack a value which the load needs, and takes `ORPHANED` off them. */
async function refuseUnknown(table: string, lacking: Column[], marks: string[], normalizes: boolean): Promise<void> {
  const needed = lacking.map(({ type }, index) =>
    normalizes && type === 'JSON' ? `if(${marks[index]}, ${index}, null)` : 'null',
  );
  const [found] = await engine.rows<Record<'orphaned' | 'needed', number | null>>(
    `select min(${ORPHANED}) as orphaned, min(coalesce(${needed.join(', ')})) as needed from ${table}`,
  );
  const [orphaned, unsplit] = [lacking[found?.orphaned ?? -1], lacking[found?.needed ?? -1]];
  if (orphaned)
    throw new DataError(`a change leaves out "${orphaned.name}" of a row that has been deleted`, {
      hint: 'Load a new snapshot of the source, with --full-refresh.',
    });
  if (unsplit)
    throw new DataError(`a change leaves out "${unsplit.name}", which a merge cannot normalize without`, {
      hint: 'Use mode history; or give the source table REPLICA IDENTITY FULL, and run with --full-refresh.',
    });
  await engine.run(`alter table ${table} drop column ${ORPHANED}`);
}

/** Deletes stored rows with their child rows. Returns how many of the former. */
export async function applyDeletes(
  transaction: Transaction,
  family: Family,
  rows: Rows,
  key: readonly Field[],
  { gone, truncates, missing, allKeys }: Deletes,
  force: boolean | undefined,
): Promise<number> {
  const names = namesOf(key);
  const remove = (where: string): Promise<number> => deleteWithChildren(transaction, family, where, names);
  const isAmong = async (sql: string, fields = key): Promise<string> => {
    if (key.length === 0) return 'false';
    const sameKey = names.map((name) => `${ident('stored', name)} = ${ident('listed', name)}`);
    return `exists (select 1 from ${await transaction.stage(asStored({ sql }, [], [], fields))} as listed where ${sameKey.join(' and ')})`;
  };
  if (truncates) return remove('true');
  let deleted = 0;
  const all = `select 1 from ${tableSql(family.table(family.root))} as stored`;
  const total = missing || allKeys?.listed ? await countRows(all, transaction) : 0;
  if (total > 0) {
    const listed = allKeys?.listed?.columns.map((incoming, index) => {
      const stored = key[index] as Field;
      return { ...stored, sql: storedValue({ incoming, stored }) };
    });
    const isMissing = `not ${await isAmong((allKeys?.listed ?? rows).sql, listed)}`;
    const lacked = await countRows(`${all} where ${isMissing}`, transaction);
    const isMirror = allKeys?.listed && (await hasRows(allKeys.listed.sql, transaction.scratch));
    if (lacked > (isMirror ? mirrorMayLose(total) : total * MAX_MISSING) && !force)
      throw new DataError(
        `the input lacks ${counted(lacked, 'row')} of ${total} in ${family.label(family.root)}, which is more than 20%`,
        {
          hint: 'Nothing was changed. If the input is complete, delete them with --force.',
        },
      );
    if (lacked > 0) deleted += await remove(isMissing);
  }
  const marks = gone && `select * from (${rows.sql}) where ${gone}`;
  if (marks && (await hasRows(marks, transaction.scratch))) deleted += await remove(await isAmong(marks));
  return deleted;
}
