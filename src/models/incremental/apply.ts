import { countRows, hasRows } from '../../engine/duckdb/session.js';
import { ident, idents } from '../../engine/sql/quote.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableSql } from '../../warehouse/interface.js';
import type { BuildSite } from '../../warehouse/model-site.js';
import type { Stage } from '../analysis/refresh-plan.js';
import { fill, SUM_COLUMNS } from '../analysis/refresh-plan.js';
import type { Changes } from './changes.js';
import { keyConditions, NeedsRebuild, netChanges, netSql, rowsOf } from './changes.js';
import { keyPositions } from './indexes.js';

/** The three ways to change a stage's table. Each takes a query of its block's rows, with `__sign` last. */

export interface Target {
  site: BuildSite;
  table: TableName;
  columns: readonly string[];
  /** The column to search by first. */
  locator: string | undefined;
  keep(sql: string): Promise<{ table: string; rows: number }>;
}

export interface Applied {
  changes: Changes;
  added: number;
  removed: number;
}

const keyNames = (count: number): string[] => Array.from({ length: count }, (_, index) => SUM_COLUMNS.key(index));

const insertAdded = ({ site, table }: Target, changes: Changes): Promise<number> =>
  site.run(`insert into ${tableSql(table)} select * from ${rowsOf(changes, 1)} as added`);

/** Deletes one stored copy of each removed row, and inserts the added ones. */
export async function applyRows(target: Target, signed: string): Promise<Applied | undefined> {
  const { site, table, columns, locator } = target;
  const changes = await netChanges(site, signed, columns);
  if (!changes) return undefined;
  const removed = await countRows(`select 1 from ${changes.table} where __sign = -1`, site);
  if (removed > 0) {
    const identityIn = (alias: string): string => site.rowIdentity(columns.map((name) => ident(alias, name)));
    const key =
      locator &&
      `(select distinct ${ident(locator)} as ${SUM_COLUMNS.key(0)} from ${changes.table} where __sign = -1) as locators`;
    const conditions = key
      ? (await keyConditions(site, key, 1)).map((condition) => condition([ident('stored', locator)]))
      : ['true'];
    const candidates = conditions.map(
      (condition) =>
        `select ${site.rowAddress('stored')} as __address, ${identityIn('stored')} as __identity from ${tableSql(table)} as stored where ${condition}`,
    );
    const deleted = await site.deleteAt(
      table,
      `
      select __address
      from (
        select *, row_number() over (partition by __identity) as __nth
        from (${candidates.join('\nunion all\n')}) as candidates
      ) as numbered
      join (
        select ${identityIn('gone')} as __identity, count(*) as __copies
        from ${changes.table} as gone
        where __sign = -1
        group by 1
      ) as removed using (__identity)
      where __nth <= __copies`,
    );
    if (deleted !== removed) throw new NeedsRebuild('its query does not give the same values each time');
  }
  return { changes, removed, added: await insertAdded(target, changes) };
}

/** Works out again the rows of each key that the block's rows have. */
export async function applyKeys(
  target: Target,
  stage: Stage & { method: 'keys' },
  signed: string,
): Promise<Applied | undefined> {
  const conditions = await conditionsFor(target, signed, stage.keys.length);
  if (conditions.length === 0) return undefined;
  const stored = await storedRows(target, stage, conditions);
  const expressions = stage.keys.map(({ sql }) => sql);
  return replace(
    target,
    stored,
    conditions.map((condition) => fill(stage.restricted, () => condition(expressions))),
  );
}

/** Adds the block's counts and sums to the stored ones. A key that is left with no rows goes. */
export async function applySums(
  target: Target,
  stage: Stage & { method: 'sums' },
  signed: string,
): Promise<Applied | undefined> {
  const { site, columns } = target;
  const differences = await site.temporary(`select * from (${signed}) as signed(${idents(columns)}, __sign)`);
  const sums = [...stage.totals.keys()].filter((index) => stage.totals[index] === 'sum');
  const isUnending = sums.map(
    (index) => `cast(${SUM_COLUMNS.total(index)} as text) in ('NaN', 'Infinity', '-Infinity')`,
  );
  if (sums.length > 0 && (await hasRows(`select 1 from ${differences.table} where ${isUnending.join(' or ')}`, site)))
    throw new NeedsRebuild('a sum that is not a finite number cannot be subtracted from');
  const conditions = await conditionsFor(target, `select * from ${differences.table}`, stage.keys);
  if (conditions.length === 0) return undefined;
  const stored = await storedRows(target, stage, conditions);

  const added = (name: string): string => `sum(case when __sign = 1 then ${name} else -${name} end)`;
  const totals = stage.totals.flatMap((kind, index) => {
    const [total, values] = [added(SUM_COLUMNS.total(index)), added(SUM_COLUMNS.values(index))];
    return kind === 'count' ? [total] : [`case when ${values} > 0 then ${total} end`, values];
  });
  const keys = keyNames(stage.keys);
  const fresh = `
    select ${[...keys, added(SUM_COLUMNS.rows), ...totals].join(', ')}
    from (select ${idents(columns)}, 1 as __sign from ${stored} union all select * from ${differences.table}) as parts
    ${keys.length > 0 ? `group by ${keys.join(', ')} having ${added(SUM_COLUMNS.rows)} > 0` : ''}`;
  return replace(target, stored, [fresh]);
}

type Condition = (expressions: readonly string[]) => string;

/** The conditions for the keys that a query's first columns give; none if it gives no rows. */
async function conditionsFor({ site, keep }: Target, rows: string, count: number): Promise<Condition[]> {
  if (count === 0) return keyConditions(site, '', 0);
  const names = keyNames(count).join(', ');
  const keys = await keep(`select distinct ${names} from (${rows}) as changed(${names})`);
  return keys.rows === 0 ? [] : keyConditions(site, keys.table, count);
}

async function storedRows(
  { site, table, columns, keep }: Target,
  stage: Stage,
  conditions: readonly Condition[],
): Promise<string> {
  const keys = (keyPositions(stage) ?? []).map((position) => ident('stored', columns[position] as string));
  const parts = conditions.map(
    (condition) =>
      `select stored.*, ${site.rowAddress('stored')} as __address from ${tableSql(table)} as stored where ${condition(keys)}`,
  );
  return (await keep(parts.join('\nunion all\n'))).table;
}

/** Puts the rows of `queries` in place of the `stored` ones, and leaves alone those that are the same. */
async function replace(target: Target, stored: string, queries: readonly string[]): Promise<Applied | undefined> {
  const { site, table, columns } = target;
  const fresh = await site.temporary(`select * from ${stored} limit 0`);
  for (const sql of queries) await site.run(`insert into ${fresh.table} (${idents(columns)}) ${sql}`);
  const signed = `select *, 1 from ${fresh.table} union all select *, -1 from ${stored}`;
  const net = await site.temporary(netSql(site, signed, columns, ['__address', '__sign']));
  if (net.rows === 0) return undefined;
  const changes = { ...net, columns };
  const removed = await site.deleteAt(table, `select __address from ${net.table} where __sign = -1`);
  return { changes, removed, added: await insertAdded(target, changes) };
}
