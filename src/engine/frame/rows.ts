import { Connection } from '../duckdb/session.js';
import { jsonListsSql } from '../json/output.js';
import { parseJsonList } from '../json/text.js';
import { isFloat } from '../types/rules.js';
import type { Column, Relation } from './relation.js';
import { spooledLists } from './spooled-lists.js';

/** Brings rows from DuckDB into JavaScript. They travel as exact JSON, so files and code see the same values. */

export type Row = Record<string, unknown>;

/** The rows in one of DuckDB's chunks. */
const BATCH_ROWS = 2048;

/** Streams any query's first column, which must be text. */
export async function* readTexts(sql: string): AsyncGenerator<string[]> {
  const connection = await Connection.open();
  try {
    yield* connection.texts(sql);
  } finally {
    connection.close();
  }
}

/** Streams rows a chunk at a time. */
export async function* readRows(relation: Relation): AsyncGenerator<Row[]> {
  const { sql, names } = await jsonListsSql(relation.sql);
  for await (const lines of readTexts(sql)) yield withOwnTypes(named(listOf(lines), names), relation.columns);
}

/** As `readRows`, for a caller that will take every row. It is faster, but the query never waits for the caller. */
export async function* readAllRows(relation: Relation): AsyncGenerator<Row[]> {
  const { sql, names } = await jsonListsSql(relation.sql);
  for await (const list of spooledLists(sql, BATCH_ROWS)) yield withOwnTypes(named(list, names), relation.columns);
}

/** The rows that lines of `jsonLinesSql` stand for. */
export function rowsFromLines(lines: readonly string[], columns: readonly Column[]): Row[] {
  return withOwnTypes(parseJsonList(listOf(lines)) as Row[], columns);
}

const listOf = (lines: readonly string[]): string => `[${lines.join(',\n')}]`;

function named(list: string, names: readonly string[]): Row[] {
  // A copy of this has every key already, `__proto__` too.
  const blank = Object.fromEntries(names.map((name) => [name, null]));
  return (parseJsonList(list) as unknown[][]).map((values) => {
    const row: Row = { ...blank };
    for (let index = 0; index < names.length; index++) row[names[index] as string] = values[index];
    return row;
  });
}

/** Restores the values that JSON spells as strings. */
function withOwnTypes(rows: Row[], columns: readonly Column[]): Row[] {
  for (const { name, type } of columns.filter(({ type }) => isFloat(type) || type === 'BLOB')) {
    for (const row of rows) {
      if (row[name] !== null)
        row[name] = type === 'BLOB' ? Buffer.from(row[name] as string, 'base64') : Number(row[name]);
    }
  }
  return rows;
}
