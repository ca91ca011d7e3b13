import { countRows } from '../engine/duckdb/session.js';
import { namesOf } from '../engine/frame/relation.js';
import { typeLabel } from '../engine/types/rules.js';
import { ident, literals } from '../sql/quote.js';
import { ConfigError } from '../support/errors.js';
import { counted } from '../support/messages.js';
import { folded } from '../support/names.js';
import type { TableName } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import { recordsOf } from '../warehouse/metadata/managed-tables.js';
import { MODELS_FORMAT } from '../warehouse/metadata/migrations.js';
import type { QuerySite } from '../warehouse/model-site.js';
import { cellsOf, type Grid, PAGE_ROWS } from './grid.js';

/** The warehouse's tables, for the page. They are read in place, so that a page of a large one costs little. */

/** Tables and views, whoever made them, except Rowsmith's bookkeeping. */
export function storedTables(site: QuerySite): Promise<TableName[]> {
  const hidden = ['rowsmith', 'information_schema', 'pg_catalog', ...site.recordSchemas];
  return site.rows<TableName>(`
    select cast(table_schema as text) as "schema", cast(table_name as text) as "name"
    from information_schema.tables
    where table_catalog = current_database() and table_schema not in (${literals(hidden)})
    order by 1, 2`);
}

/** A label is looked up rather than split, since either part may hold a dot. */
export async function tableLabelled(site: QuerySite, label: string): Promise<TableName> {
  const all = await storedTables(site);
  const found =
    all.find((table) => tableLabel(table) === label) ??
    all.find((table) => folded(tableLabel(table)) === folded(label));
  if (found) return found;
  throw new ConfigError(`The warehouse has no table ${label} yet.`);
}

export async function columnsOf(site: QuerySite, table: TableName): Promise<{ name: string; type: string }[]> {
  const columns = await site.describe(`select * from ${tableSql(table)}`);
  return columns.map(({ name, nativeType }) => ({ name, type: typeLabel(nativeType) }));
}

export async function storedPage(site: QuerySite, table: TableName, offset: number): Promise<Grid> {
  const columns = namesOf(await site.describe(`select * from ${tableSql(table)}`));
  const lines = await site.lines(`select * from ${tableSql(table)} limit ${PAGE_ROWS + 1} offset ${offset}`);
  const rows = lines.slice(0, PAGE_ROWS).map((line) => cellsOf(line, columns));
  return { columns, rows, hasMore: lines.length > PAGE_ROWS, note: `${tableLabel(table)} as it is stored now.` };
}

const isAccepted = (site: QuerySite, sql: string): Promise<boolean> =>
  site.tryDescribe(sql).then(
    () => true,
    () => false,
  );

/** As the warehouse compares the type. PostgreSQL orders some that it has no `min` for, and others not at all. */
async function profileSql(site: QuerySite, source: string, value: string): Promise<string> {
  const first = (order: string): string =>
    `(select ${value} from ${source} where ${value} is not null order by ${value} ${order} limit 1)`;
  const choices = [
    `count(distinct ${value}) as kinds, min(${value}) as low, max(${value}) as high`,
    `count(distinct ${value}) as kinds, ${first('asc')} as low, ${first('desc')} as high`,
  ];
  const queryOf = (facts: string): string => `select count(*) - count(${value}) as nulls, ${facts} from ${source}`;
  for (const facts of choices) if (await isAccepted(site, queryOf(facts))) return queryOf(facts);
  return queryOf("'no order' as kinds, '' as low, '' as high");
}

export async function profileOf(site: QuerySite, table: TableName): Promise<Grid> {
  const source = tableSql(table);
  const rows: Grid['rows'] = [];
  for (const { name, type } of await columnsOf(site, table)) {
    const [line = '{}'] = await site.lines(await profileSql(site, `${source} as profiled`, ident('profiled', name)));
    rows.push([name, type, ...cellsOf(line, ['nulls', 'kinds', 'low', 'high'])]);
  }
  const [update] =
    site.format >= MODELS_FORMAT
      ? await site.rows<{ time: string }>(
          `select cast(last_update as text) as "time" from rowsmith.table_update where ${recordsOf(table)}`,
        )
      : [];
  const count = counted(await countRows(`select 1 from ${source}`, site), 'row');
  return {
    columns: ['Column', 'Type', 'Nulls', 'Distinct', 'Least', 'Greatest'],
    rows,
    note: `${count}${update ? `, last updated ${update.time}` : ''}.`,
  };
}
