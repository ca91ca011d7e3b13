import { countRows } from '../engine/duckdb/session.js';
import type { Relation } from '../engine/frame/relation.js';
import { namesOf } from '../engine/frame/relation.js';
import { readTexts } from '../engine/frame/rows.js';
import { jsonLinesSql } from '../engine/json/output.js';
import { ExactNumber, parseJson, stringifyJson } from '../engine/json/text.js';
import { ident, literal } from '../engine/sql/quote.js';
import { isNumeric, typeLabel } from '../engine/types/rules.js';
import { ConfigError } from '../support/errors.js';
import { counted } from '../support/messages.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { ANY_NUMBER, mainOf, tableLabel, tableSql } from '../warehouse/interface.js';
import type { Entry } from '../warehouse/metadata/managed-tables.js';
import { recordsOf } from '../warehouse/metadata/managed-tables.js';
import { MODELS_FORMAT } from '../warehouse/metadata/migrations.js';

/** Rows and facts of tables, for the page. Cells travel as text, since a browser would round a long number. */

export interface Grid {
  columns: string[];
  rows: (string | null)[][];
  hasMore?: boolean;
  /** A line to show with it. */
  note?: string;
}

export const PAGE_ROWS = 50;
const LONGEST_CELL = 2000;
const MAX_VERSIONS = 200;

function cellsOf(line: string, columns: readonly string[]): (string | null)[] {
  const row = parseJson(line, (number) => new ExactNumber(number)) as Record<string, unknown>;
  return columns.map((name) => {
    const value = row[name] ?? null;
    const text = value === null || typeof value === 'string' ? value : stringifyJson(value);
    return text && text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
  });
}

export async function pageOf(relation: Relation | undefined, offset: number): Promise<Grid> {
  const columns = namesOf(relation?.columns ?? []);
  const rows: Grid['rows'] = [];
  if (relation && columns.length > 0) {
    for await (const lines of readTexts(
      await jsonLinesSql(`select * from (${relation.sql}) limit ${PAGE_ROWS + 1} offset ${offset}`),
    ))
      rows.push(...lines.map((line) => cellsOf(line, columns)));
  }
  return { columns, rows: rows.slice(0, PAGE_ROWS), hasMore: rows.length > PAGE_ROWS };
}

/** The stored rows, read in the warehouse, so that a page of a large table costs little. */
export function storedPage(warehouse: Warehouse, table: TableName, offset: number): Promise<Grid> {
  return warehouse.rehearse(async (site) => {
    const columns = namesOf(await site.describe(`select * from ${tableSql(table)}`));
    const lines = await site.lines(`select * from ${tableSql(table)} limit ${PAGE_ROWS + 1} offset ${offset}`);
    const rows = lines.slice(0, PAGE_ROWS).map((line) => cellsOf(line, columns));
    return { columns, rows, hasMore: lines.length > PAGE_ROWS, note: `${tableLabel(table)} as it is stored now.` };
  });
}

export function profileOf(warehouse: Warehouse, table: TableName): Promise<Grid> {
  return warehouse.rehearse(async (site) => {
    const columns = await site.describe(`select * from ${tableSql(table)}`);
    const rows: Grid['rows'] = [];
    for (const { name, type, nativeType } of columns) {
      const value =
        isNumeric(type) || type === ANY_NUMBER || /^(DATE|TIMESTAMP)/.test(type)
          ? ident(name)
          : `cast(${ident(name)} as text)`;
      const [line = '{}'] = await site.lines(`
        select count(*) - count(${value}) as nulls, count(distinct ${value}) as kinds, min(${value}) as low, max(${value}) as high
        from ${tableSql(table)}`);
      rows.push([name, typeLabel(nativeType), ...cellsOf(line, ['nulls', 'kinds', 'low', 'high'])]);
    }
    const [update] =
      site.format >= MODELS_FORMAT
        ? await site.rows<{ time: string }>(
            `select cast(last_update as text) as "time" from rowsmith.table_update where ${recordsOf(table)}`,
          )
        : [];
    const count = counted(await countRows(`select 1 from ${tableSql(table)}`, site), 'row');
    return {
      columns: ['Column', 'Type', 'Nulls', 'Distinct', 'Least', 'Greatest'],
      rows,
      note: `${count}${update ? `, last updated ${update.time}` : ''}.`,
    };
  });
}

/** Every version of one record, oldest first. The parts of a key of several columns have commas between them. */
export function versionsOf(warehouse: Warehouse, table: TableName, key: string): Promise<Grid> {
  return warehouse.rehearse(async (site) => {
    const [stored] = await site.rows<{ entry: string }>(
      `select entry from rowsmith.managed_table where ${recordsOf(table)}`,
    );
    const { kind, key: names = [] } = JSON.parse(stored?.entry ?? '{}') as Partial<Entry>;
    if (kind !== 'history') throw new ConfigError(`${tableLabel(table)} keeps no history`);
    const parts = names.length > 1 ? key.split(',').map((part) => part.trim()) : [key];
    const conditions = names.map((name, index) => `cast(${ident(name)} as text) = ${literal(parts[index] ?? '')}`);
    const source = tableSql(mainOf(table));
    const columns = namesOf(await site.describe(`select * from ${source}`)).filter(
      (name) => !['__id', '__current'].includes(name),
    );
    const lines = await site.lines(
      `select * from ${source} where ${conditions.join(' and ')} order by __start desc, __id desc limit ${MAX_VERSIONS}`,
    );
    const note = `The key is ${names.join(', ')}.${lines.length === MAX_VERSIONS ? ` These are the last ${MAX_VERSIONS} versions.` : ''}`;
    return { columns, rows: lines.reverse().map((line) => cellsOf(line, columns)), note };
  });
}
