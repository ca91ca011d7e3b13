import type { Relation } from '../engine/frame/relation.js';
import { namesOf } from '../engine/frame/relation.js';
import { readTexts } from '../engine/frame/rows.js';
import { jsonLinesSql } from '../engine/json/output.js';
import { ExactNumber, parseJson, stringifyJson } from '../engine/json/text.js';

/** Rows for the page. Cells travel as text, since a browser would round a long number. */

export type Cell = string | null;

export interface Grid {
  columns: string[];
  rows: Cell[][];
  hasMore?: boolean;
  /** A line to show with it. */
  note?: string;
}

export const PAGE_ROWS = 50;
const LONGEST_CELL = 2000;

export function valuesOf(line: string, columns: readonly string[]): Cell[] {
  const row = parseJson(line, (number) => new ExactNumber(number)) as Record<string, unknown>;
  return columns.map((name) => {
    const value = row[name] ?? null;
    return value === null || typeof value === 'string' ? value : stringifyJson(value);
  });
}

export const shortened = (text: Cell): Cell =>
  text && text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;

export const cellsOf = (line: string, columns: readonly string[]): Cell[] => valuesOf(line, columns).map(shortened);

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
