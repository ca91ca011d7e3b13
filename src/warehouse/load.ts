import { ConfigError, DataError } from '../engine/errors.js';
import { withJsonColumns } from '../engine/json/output.js';
import { columnNamed, materialize, namesOf, type Relation, type StoredRelation } from '../engine/relation.js';
import { warn } from '../engine/scope.js';
import { countRows, engine } from '../engine/session.js';
import { ident, idents } from '../engine/sql.js';
import { convert, isNested } from '../engine/types.js';
import { counted, someOf } from '../engine/words.js';
import { evolveTable, type Placement } from './evolve.js';
import { type TableName, type TableReport, type Transaction, tableLabel, tableSql } from './warehouse.js';

export const LOAD_MODES = ['replace', 'append', 'merge'] as const;
export type LoadMode = (typeof LOAD_MODES)[number];

export interface LoadOptions {
  mode?: LoadMode;
  key?: readonly string[];
  /** Rebuilds the table from these rows alone, with their columns and types. */
  fullRefresh?: boolean;
}

/** Rows that are shaped and ready; `apply` is the short part that needs the warehouse. */
export interface StagedLoad {
  /** Whether applying it twice gives the same table as applying it once. */
  isRepeatable: boolean;
  apply(transaction: Transaction): Promise<TableReport[]>;
}

function chooseMode({ extent, key }: Relation, options: LoadOptions, table: string): LoadMode {
  const hasKey = (options.key ?? key).length > 0;
  const mode = options.mode ?? (extent === 'snapshot' ? 'replace' : hasKey ? 'merge' : 'append');
  if (extent === 'changes') throw new ConfigError(`changes cannot be loaded into ${table} with mode ${mode}`);
  if (mode === 'replace' && extent !== 'snapshot') {
    throw new ConfigError(`replacing ${table} with only the new rows would lose the old ones`, {
      hint: 'Use mode merge or append.',
    });
  }
  if (mode === 'merge' && !hasKey)
    throw new ConfigError(`merging into ${table} needs a key`, { hint: 'Name its columns with key.' });
  return mode;
}

export async function stageLoad(input: Relation, table: TableName, options: LoadOptions): Promise<StagedLoad> {
  const mode = chooseMode(input, options, tableLabel(table));
  const keyNames = input.columns.length === 0 ? [] : (options.key ?? (mode === 'merge' ? input.key : []));
  const key = keyNames.map((name) => columnNamed(input, name).name);
  const stored = await materialize(await withJsonColumns(input, ({ type }) => isNested(type)));
  const rows = key.length > 0 ? await lastOfEachKey(stored, key) : stored;
  // A refresh starts again from all that the source has; a snapshot added to a table is not that.
  const rebuilds = Boolean(options.fullRefresh) && (mode === 'replace' || input.extent === 'delta');
  return {
    isRepeatable: mode !== 'append',
    apply: async (transaction) => {
      const effect = await applyLoad(transaction, table, { ...rows, key }, mode, rebuilds);
      return [{ table: tableLabel(table), rows: rows.rows, effect }];
    },
  };
}

/** Refuses rows without a key, and keeps the last of those that share one. */
export async function lastOfEachKey(relation: StoredRelation, key: readonly string[]): Promise<StoredRelation> {
  const { table, rows } = relation;
  const [{ keyless, first } = { keyless: '0', first: '0' }] = await engine.rows<{ keyless: string; first: string }>(`
    select count(*) as keyless, min(rowid) + 1 as first
    from ${table}
    where ${key.map((name) => `${ident(name)} is null`).join(' or ')}`);
  if (keyless !== '0') {
    throw new DataError(
      `the key (${key.join(', ')}) is null in ${counted(Number(keyless), 'row')}, first in row ${first}`,
      {
        hint: 'Filter those rows out, or choose another key.',
      },
    );
  }
  const repeats = rows - (await countRows(`select distinct ${idents(key)} from ${table}`));
  if (repeats === 0) return relation;
  warn(`the key (${key.join(', ')}) repeats; the last row wins, and ${counted(repeats, 'earlier row')} left out`);
  const sql = `
    select * from ${table}
    where rowid in (select max(rowid) from ${table} group by ${idents(key)})
    order by rowid`;
  return materialize({ ...relation, sql, rows: rows - repeats, table: undefined });
}

async function applyLoad(
  transaction: Transaction,
  table: TableName,
  rows: StoredRelation,
  mode: LoadMode,
  rebuilds: boolean,
): Promise<string> {
  const target = tableSql(table);
  if (rows.columns.length === 0 && !(await transaction.columns(table))) {
    warn(`${tableLabel(table)} is not created, because its input has no columns`);
    return 'not created';
  }
  if (rebuilds && rows.columns.length > 0 && (await transaction.columns(table)))
    await transaction.run(`drop table ${target}`);
  const { placements, absent } = await evolveTable(transaction, table, rows);
  if (mode === 'replace' || rebuilds) {
    const removed = await transaction.run(`delete from ${target}`);
    if (removed > 0 && rows.rows === 0) warn(`${tableLabel(table)} had ${counted(removed, 'row')} and is now empty`);
    if (absent.length > 0 && rows.rows > 0) {
      warn(
        `${tableLabel(table)} keeps ${someOf(namesOf(absent))} as null, since the input lacks them; --full-refresh drops them`,
      );
    }
  }
  if (placements.length === 0) return mode === 'replace' ? 'replaced' : 'unchanged';

  const source = `${await transaction.stage(asStored(rows, placements))} as incoming`;
  const names = placements.map(({ stored }) => stored.name);
  const insert = `insert into ${target} (${idents(names)}) select ${idents(names)} from ${source}`;
  if (mode !== 'merge') {
    await transaction.run(insert);
    return mode === 'replace' ? 'replaced' : 'appended';
  }

  const key = placements.filter(({ incoming }) => rows.key.includes(incoming.name)).map(({ stored }) => stored.name);
  const sameKey = key.map((name) => `${ident('stored', name)} = ${ident('incoming', name)}`).join(' and ');
  const values = names
    .filter((name) => !key.includes(name))
    .map((name) => `${ident(name)} = ${ident('incoming', name)}`);
  if (values.length > 0)
    await transaction.run(`update ${target} as stored set ${values.join(', ')} from ${source} where ${sameKey}`);
  const added = await transaction.run(
    `${insert} where not exists (select 1 from ${target} as stored where ${sameKey})`,
  );
  return `merged, ${added} new`;
}

/** The rows under their stored names and types. */
export function asStored(relation: Relation, placements: readonly Placement[]): Relation {
  const items = placements.map(({ incoming, stored }) => {
    const value = incoming.untyped
      ? `cast(null as ${stored.type})`
      : convert(ident(incoming.name), incoming.type, stored.type);
    return `${value} as ${ident(stored.name)}`;
  });
  const columns = placements.map(({ stored }) => stored);
  return { ...relation, sql: `select ${items.join(', ')} from (${relation.sql})`, columns, key: [], table: undefined };
}
