import { countRows } from '../../engine/duckdb/session.js';
import { namesOf } from '../../engine/frame/relation.js';
import { isNumeric } from '../../engine/types/rules.js';
import { ident, idents } from '../../sql/quote.js';
import { folded } from '../../support/names.js';
import { ANY_NUMBER, type TableName, tableSql } from '../interface.js';
import type { Transaction } from '../transaction.js';
import type { Rows } from './prepare-rows.js';
import { asStored } from './schema-evolution.js';

/** Compares incoming rows with those that a table has. */

/** The `rows` that came last when the table had `end` of them. */
export interface Stretch {
  rows: number;
  end: number;
}

export interface Comparison {
  /** In lower case. Unless set, all columns are compared. */
  columns?: readonly string[];
  /** Takes only so many incoming rows, from the top. */
  first?: number;
  /** Takes only a few incoming rows. It is quick, and tells only whether the count is zero. */
  isProbe?: boolean;
  /** Counts in whichever of these has the most, and not in the whole table. */
  among?: readonly Stretch[];
  /** Counts only rows that are stored equally many times over, as those of a file are. Rows that recur by chance are not. */
  isEven?: boolean;
}

const PROBED_ROWS = 500;

/** The incoming and stored rows as two queries that can be compared, over the `names` that both have. */
export async function comparable(
  transaction: Transaction,
  table: TableName,
  rows: Pick<Rows, 'sql' | 'columns'>,
  names: readonly string[],
): Promise<{ incoming: string; stored: string; numbered: string; names: string } | undefined> {
  const columns = (await transaction.columns(table)) ?? [];
  const pairs = rows.columns.flatMap((incoming) => {
    const stored = names.includes(incoming.name) && columns.find(({ name }) => folded(name) === folded(incoming.name));
    if (!stored) return [];
    const type = transaction.storedType(incoming);
    const areNumbers = [type, stored.type].every((one) => one === ANY_NUMBER || isNumeric(one));
    return [{ incoming, stored, type, isAlike: type === stored.type || areNumbers }];
  });
  if (pairs.length === 0) return undefined;
  const placements = pairs.map(({ incoming, stored, type }) => ({ incoming, stored: { name: stored.name, type } }));
  const items = pairs.map(
    ({ stored: { name, type }, isAlike }, at) =>
      `${isAlike && type !== 'JSON' ? ident(name) : `cast(${ident(name)} as text)`} as c${at}`,
  );
  const staged = await transaction.stage(asStored(rows, placements));
  const place = `row_number() over (${transaction.capabilities.writingOrder}) as place`;
  return {
    incoming: `select ${items.join(', ')} from ${staged} as incoming`,
    stored: `select ${items.join(', ')} from ${tableSql(table)}`,
    numbered: `select ${items.join(', ')}, ${place} from ${tableSql(table)}`,
    names: idents(pairs.map((_, at) => `c${at}`)),
  };
}

/** How many of the incoming rows the table has already. Undefined if it has none of the columns. */
export async function countStoredRows(
  transaction: Transaction,
  table: TableName,
  rows: Rows,
  { columns, first, isProbe, among, isEven }: Comparison = {},
): Promise<number | undefined> {
  const top = first === undefined ? rows.sql : `select * from (${rows.sql}) limit ${first}`;
  const sample = `(from (${top}) limit ${PROBED_ROWS}) union all (from (${top}) using sample reservoir(${PROBED_ROWS} rows) repeatable (1))`;
  const compared = namesOf(rows.columns).filter((name) => columns?.includes(folded(name)) ?? true);
  const sides = await comparable(transaction, table, { ...rows, sql: isProbe ? sample : top }, compared);
  if (!sides) return undefined;
  const { incoming, stored, numbered, names } = sides;
  if (isProbe) return countRows(`${stored} intersect ${incoming}`, transaction);
  const stretches = among?.map(({ rows, end }) => `(${end - rows}, ${end})`).join(', ');
  const parts = stretches
    ? `select ${names}, upto from (${numbered}) as stored join (values ${stretches}) as part(after, upto) on place > after and place <= upto`
    : `select *, 0 from (${stored}) as stored`;
  const [most] = await transaction.rows<{ found: string }>(`
    select sum(least(had, coming)) as found
    from (
      select part, count(*) as had, max(case when part < 0 then count(*) else 0 end) over (partition by ${names}) as coming
      from (select *, -1 as part from (${incoming}) as incoming union all ${parts}) as sides
      group by part, ${names}
    ) as counts
    where part >= 0 and coming > 0
    ${isEven ? 'and had % nullif(coming, 0) = 0 group by part, had / coming' : 'group by part'}
    order by found desc limit 1`);
  return Number(most?.found ?? 0);
}
