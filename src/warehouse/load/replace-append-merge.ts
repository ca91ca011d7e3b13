import { countRows, hasRows } from '../../engine/duckdb/session.js';
import type { FileReplacement } from '../../engine/frame/relation.js';
import { checkRowCount, columnNamed, namesOf, type Relation } from '../../engine/frame/relation.js';
import { ident, idents } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import type { Field } from '../../transform/nested/layout.js';
import { type TableName, type TableReport, tableLabel, tableSql } from '../interface.js';
import { type Entry, Family, recordsOf } from '../metadata/managed-tables.js';
import { noteUpdates } from '../metadata/update-log.js';
import type { Transaction } from '../transaction.js';
import { entryFor, keyFields, normalizedChildren, refuseUnnormalized } from './child-tables.js';
import type { LoadInterval } from './interval.js';
import { deleteInterval } from './interval.js';
import { alignKey } from './key-types.js';
import { applyDeletes, type Deletes } from './merge-deletes.js';
import type { Rows } from './prepare-rows.js';
import { deleteReplacedRows } from './replace-files.js';
import type { Circumstances } from './safety-stops.js';
import { claimRebuild, claimReplacement, refuseDoubling, refuseEmptying, refuseLosingRows } from './safety-stops.js';
import { asStored, type Evolution, evolveTable } from './schema-evolution.js';

/** The modes that keep no history. */

interface PlainOptions {
  mode: 'replace' | 'append' | 'merge';
  rebuilds: boolean;
}

export interface PlainRequest extends Circumstances {
  mode: PlainOptions['mode'];
  fullRefresh?: boolean;
  replaces?: FileReplacement;
  /** The stored rows that an append takes the place of. */
  interval?: LoadInterval;
  deletes?: Deletes;
}

const EFFECTS = { replace: 'replaced', append: 'appended', merge: 'merged' };

export async function applyPlain(
  transaction: Transaction,
  requested: TableName,
  input: Rows,
  request: PlainRequest,
): Promise<TableReport[]> {
  const began = performance.now();
  const family = await Family.open(transaction, requested, 'plain');
  const table = family.table(family.root);
  const stored = await transaction.columns(table);
  if (input.columns.length === 0 && !input.nested?.arrays.length && !stored) {
    if (!request.deletes?.truncates) warn(`${tableLabel(table)} is not created, because its input has no columns`);
    return [{ table: tableLabel(table), rows: input.rows, effect: 'not created' }];
  }
  const { mode, fullRefresh, freshStart, runId, deletes = {} } = request;
  const rebuilds = Boolean(fullRefresh) && ((await claimRebuild(transaction, table, runId)) || mode === 'replace');
  const options = { mode, rebuilds };
  if (stored && mode === 'replace') await claimReplacement(transaction, table, request.force);
  if (stored && !request.force) {
    if (mode === 'replace') await refuseEmptying(transaction, table, input, request);
    else if (rebuilds) await refuseLosingRows(transaction, table, input, Boolean(deletes.allKeys));
    else if (freshStart && mode === 'append') await refuseDoubling(transaction, table, input, freshStart);
  }
  if (!options.rebuilds) refuseUnnormalized(family, input);
  if (!stored && (await hasRows(`select 1 from rowsmith.data_mapping where ${recordsOf(table)}`, transaction)))
    warn(`${tableLabel(table)} has data mappings, which apply only with mode history`);
  const rows = await withRootKey(transaction, family, input, options);
  const evolution = await prepare(transaction, table, rows, options, !rows.nested);
  const { placements, absent } = evolution;
  const removed = request.interval
    ? await deleteInterval(transaction, family, rows, placements, request.interval)
    : request.replaces && (await deleteReplacedRows(transaction, family, rows, placements, request.replaces));
  if (options.mode === 'merge') await alignKey(transaction, family, rows, placements);
  const key = keyFields(placements, rows.key);
  const deleted = mode === 'merge' ? await applyDeletes(transaction, family, rows, key, deletes, request.force) : 0;
  const live = await withoutDeletes(transaction, rows, deletes);
  const keeps = new Map(
    placements.flatMap(({ incoming, stored }) =>
      deletes.keeps?.has(incoming.name) ? [[stored.name, deletes.keeps.get(incoming.name) as string]] : [],
    ),
  );
  const marks = [...keeps.values()].map((name) => ({ name, type: 'BOOLEAN', sql: name }));
  // A document that lacks a member sets it to null, whereas a flat input may update only some columns.
  const values = asStored(live, placements, rows.nested ? absent : [], marks);
  let effect = options.mode === 'replace' ? 'replaced' : 'unchanged';
  if (placements.length > 0 && options.mode === 'merge') {
    const lacking = placements
      .filter(({ incoming }) => incoming.absent && !rows.nested)
      .map(({ stored }) => stored.name);
    const merged = { ...values, ignoresConflicts: rows.ignoresConflicts && !rows.nested };
    const terms = { lacking, keeps, isWhole: deletes.missing };
    const { added, updated } = await merge(transaction, table, merged, namesOf(key), terms);
    effect = `merged, ${added} new${updated > 0 ? `, ${updated} updated` : ''}`;
  } else if (placements.length > 0) {
    checkRowCount(live, await transaction.insert(table, values));
    effect = EFFECTS[options.mode];
  }
  if (deleted > 0) effect = `${effect === 'unchanged' ? '' : `${effect}, `}${deleted} deleted`;
  if (removed) effect += `, in place of ${counted(removed, 'row')}`;
  const children = await applyChildren(transaction, family, live, key, options);
  await family.save();
  await noteUpdates(
    transaction,
    [family.root, ...family.members].map((entry) => family.table(entry)),
    began,
  );
  return [{ table: tableLabel(table), rows: rows.rows, effect }, ...children];
}

/** Gives the table the input's columns, and empties it if the input replaces it. */
async function prepare(
  transaction: Transaction,
  table: TableName,
  rows: Relation,
  options: PlainOptions,
  isFlat = false,
): Promise<Evolution> {
  let evolution: Evolution | undefined;
  if (options.rebuilds && rows.columns.length > 0 && (await transaction.columns(table))) {
    await transaction.rebuilding(table, async () => {
      await transaction.run(`drop table ${tableSql(table)}`);
      evolution = await evolveTable(transaction, table, rows, { isFlat });
    });
  }
  evolution ??= await evolveTable(transaction, table, rows, { isFlat });
  if (options.mode !== 'replace' && !options.rebuilds) return evolution;
  const removed = await transaction.delete(table);
  if (removed > 0 && rows.rows === 0) warn(`${tableLabel(table)} had ${counted(removed, 'row')} and is now empty`);
  if (evolution.absent.length > 0 && rows.rows) {
    warn(
      `${tableLabel(table)} keeps ${someOf(namesOf(evolution.absent))} as null, since the input lacks them; --full-refresh drops them`,
    );
  }
  return evolution;
}

async function withoutDeletes({ scratch }: Transaction, rows: Rows, { gone }: Deletes): Promise<Rows> {
  if (!gone) return rows;
  const sql = `select * from (${rows.sql}) where not ${gone}`;
  return { ...rows, sql, rows: await countRows(sql, scratch) };
}

interface MergeTerms {
  /** The columns in which stored rows keep their values. */
  lacking: readonly string[];
  /** Those in which only some do, each with the incoming column that says where. */
  keeps: ReadonlyMap<string, string>;
  /** The rows are a whole table, most of which is stored already. Leaving those alone spares live models the work. */
  isWhole?: boolean;
}

async function merge(
  transaction: Transaction,
  table: TableName,
  rows: Relation,
  key: readonly string[],
  { lacking, keeps, isWhole }: MergeTerms,
): Promise<{ added: number; updated: number }> {
  const marks = [...keeps.values()];
  const [target, names] = [tableSql(table), namesOf(rows.columns).filter((name) => !marks.includes(name))];
  if (marks.length === 0 && !(await hasRows(`select 1 from ${target}`, transaction)))
    return { added: await transaction.insert(table, rows), updated: 0 };
  const source = `${await transaction.stage(rows)} as incoming`;
  const sameKey = key.map((name) => `${ident('stored', name)} = ${ident('incoming', name)}`).join(' and ');
  const values = names
    .filter((name) => !key.includes(name) && !lacking.includes(name))
    .map((name) => {
      const [value, mark] = [ident('incoming', name), keeps.get(name)];
      return [
        name,
        mark ? `case when incoming.${mark} then ${ident('stored', name)} else ${value} end` : value,
      ] as const;
    });
  const differs = values.map(
    ([name, value]) => `cast(${ident('stored', name)} as text) is distinct from cast(${value} as text)`,
  );
  const where = isWhole ? `${sameKey} and (${differs.join(' or ')})` : sameKey;
  // DuckDB skips an update to an equal value, so such a one is moved out of the way first.
  for (const [name, value] of rows.ignoresConflicts ? [] : values) {
    if (columnNamed(rows, name).type !== 'INTERVAL') continue;
    const stored = ident('stored', name);
    const isRespelled = `${sameKey} and ${stored} = ${value} and cast(${stored} as text) <> cast(${value} as text)`;
    await transaction.update(table, new Map([[name, `${stored} + interval '1 day'`]]), {
      from: source,
      where: isRespelled,
    });
  }
  const updated =
    values.length > 0 && !rows.ignoresConflicts
      ? await transaction.update(table, new Map(values), { from: source, where })
      : 0;
  const isNew = `from ${source} where not exists (select 1 from ${target} as stored where ${sameKey})`;
  const unknown = marks.length > 0 ? await countRows(`select 1 ${isNew} and (${marks.join(' or ')})`, transaction) : 0;
  if (unknown > 0)
    throw new DataError(
      `${counted(unknown, 'change')} left out a value that ${tableLabel(table)} has no earlier row for`,
      {
        hint: 'Load a new snapshot of the source, with --full-refresh.',
      },
    );
  return { added: await transaction.insertQuery(table, names, `select ${idents(names)} ${isNew}`), updated };
}

/** Child rows need a parent reference: the key, or else a unique `id`, or else a row number. */
async function withRootKey(transaction: Transaction, family: Family, rows: Rows, options: PlainOptions): Promise<Rows> {
  if (rows.key.length > 0 || !rows.nested?.arrays.length) return rows;
  const table = family.table(family.root);
  const startsAfresh = options.mode === 'replace' || options.rebuilds;
  const isNumbered = !options.rebuilds && (await transaction.columns(table))?.some(({ name }) => name === '__row');
  const hasId = rows.columns.some(({ name, type }) => name === 'id' && type !== 'JSON');
  if (hasId && !isNumbered && (options.mode === 'replace' || family.members.length > 0)) {
    const isAmbiguous = `select 1 from (${rows.sql}) having count(distinct id) < count(*)`;
    if (!(await hasRows(isAmbiguous, transaction.scratch))) return { ...rows, key: ['id'] };
  }
  const [{ last = '0' } = {}] =
    isNumbered && !startsAfresh
      ? await transaction.rows<{ last?: string }>(`select coalesce(max(__row), 0) as last from ${tableSql(table)}`)
      : [];
  const sql = `select *, __place + ${BigInt(last)} as __row from (${rows.sql})`;
  return { ...rows, sql, columns: [{ name: '__row', type: 'BIGINT' }, ...rows.columns], key: ['__row'] };
}

/** Replaces the child rows of the records that came in, in the tables that this input has nothing for as well. */
async function applyChildren(
  transaction: Transaction,
  family: Family,
  rows: Rows,
  key: readonly Field[],
  options: PlainOptions,
): Promise<TableReport[]> {
  const counts = new Map<Entry, number>();
  const merges = options.mode === 'merge' && !options.rebuilds && key.length > 0;
  const children = await normalizedChildren(transaction, rows, key, ['__place']);
  const keys = merges && family.members.length > 0 && (await transaction.stage(asStored(rows, [], [], key)));
  for (const entry of family.members.filter(({ key }) => key)) {
    const target = family.table(entry);
    if (keys) {
      const stored = (await transaction.columns(family.table(entry))) ?? [];
      const sameKey = key.map(({ name, type }, index) => {
        const root = columnNamed({ columns: stored }, entry.key?.[index] ?? `__root__${name}`);
        const value = ident('stored', root.name);
        // The parent's key may have widened since this table last had rows.
        return `${root.type === type ? value : `cast(${value} as ${transaction.typeSql(type)})`} = ${ident('incoming', name)}`;
      });
      await transaction.delete(target, { from: `${keys} as incoming`, where: sameKey.join(' and ') });
    } else if (options.mode === 'replace' || options.rebuilds) await transaction.delete(target);
  }
  for (const child of children) {
    const entry = await entryFor(family, child);
    const relation: Relation = { ...child, key: namesOf(child.columns.slice(0, key.length)), extent: 'snapshot' };
    const { placements } = await prepare(transaction, family.table(entry), relation, options);
    entry.key = placements.slice(0, key.length).map(({ stored }) => stored.name);
    counts.set(entry, await transaction.insert(family.table(entry), asStored(child, placements)));
  }
  return family.members.map((entry) => ({
    table: family.label(entry),
    parent: `${family.schema}.${entry.parent}`,
    rows: counts.get(entry) ?? 0,
    effect: EFFECTS[options.mode],
  }));
}
