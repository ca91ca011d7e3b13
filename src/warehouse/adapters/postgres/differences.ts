import type { Postgres } from '../../../connectors/postgres/connection.js';
import { uniqueName } from '../../../engine/duckdb/scratch.js';
import { literal } from '../../../sql/quote.js';
import { GAPS } from '../../change-tracking.js';
import type { TableName } from '../../interface.js';
import { tableLabel, tableSql } from '../../interface.js';
import type { Found } from './standings.js';
import { isSound, readStandings } from './standings.js';
import type { TriggerRecord } from './triggers.js';
import { gapStatement, valuesSql } from './triggers.js';
import { whenFree } from './waiting.js';

/** When all of a table's rows are replaced, its readers are given only those that differ. */

export const recordedRows = ({ slots = [] }: TriggerRecord, table: TableName): string =>
  `select ${valuesSql(slots)} as vals from ${tableSql(table)}`;

/** Logs how two queries of recorded rows differ, or a gap if that is by too many. */
export async function logDifference(
  postgres: Postgres,
  { key, rowLimit }: TriggerRecord,
  before: string,
  after: string,
): Promise<void> {
  await postgres.run(`
    with differing as materialized (
      select sign(net) as sign, vals
      from (
        select vals, sum(sign) as net
        from (select vals, -1 as sign from (${before}) as before union all select vals, 1 from (${after}) as after) as signed
        group by vals
      ) as netted, generate_series(1, abs(net))
      limit ${rowLimit + 1}
    ), counted as (select count(*) > ${rowLimit} as is_large from differing)
    insert into rowsmith.change (key, sign, vals)
    select ${literal(key)}, sign, vals from differing, counted where not is_large
    union all
    select ${literal(key)}, 0, array[${literal(GAPS.large)}] from counted where is_large;
    ${gapStatement(key, undefined)}`);
}

/** The tables that a transaction has emptied. */
export class Replacements {
  readonly #postgres: Postgres;
  readonly #before = new Map<string, { record: TriggerRecord; rows: string }>();

  constructor(postgres: Postgres) {
    this.#postgres = postgres;
  }

  /** Call before the rows are deleted. */
  async begin(table: TableName): Promise<void> {
    const postgres = this.#postgres;
    const [found] = (await readStandings(postgres, [{ table }])) as [Found];
    if (!isSound(found) || !found.record.slots || this.#before.has(found.record.key)) return;
    const { record } = found;
    // What the triggers record from here on is dropped at the end, which must not take earlier records with it.
    if ((await postgres.rows(`select 1 from rowsmith.change where ${ownRows(record)} limit 1`)).length > 0) return;
    const rows = `pg_temp.${uniqueName('rowsmith_before')}`;
    await whenFree(postgres, `lock table ${tableSql(table)} in share row exclusive mode`, tableLabel(table));
    await postgres.run(`create temp table ${rows} on commit drop as ${recordedRows(record, table)}`);
    this.#before.set(record.key, { record, rows: `select vals from ${rows}` });
  }

  /** Call before the commit. */
  async finish(): Promise<void> {
    const postgres = this.#postgres;
    for (const { record, rows } of this.#before.values()) {
      const [found] = await readStandings(postgres, [{ table: record.table, record }]);
      if (!found || !isSound(found)) continue;
      await postgres.run(`delete from rowsmith.change where ${ownRows(record)}`);
      await logDifference(postgres, record, rows, recordedRows(record, record.table));
    }
    this.#before.clear();
  }
}

const ownRows = ({ key }: TriggerRecord): string => `key = ${literal(key)} and xid = pg_current_xact_id()`;
