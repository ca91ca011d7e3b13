import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { readFiles } from '../connectors/files/read.js';
import { scratchPath } from '../engine/duckdb/scratch.js';
import { engine } from '../engine/duckdb/session.js';
import type { Column, Relation } from '../engine/frame/relation.js';
import { columnNamed } from '../engine/frame/relation.js';
import { syntaxFault } from '../engine/json/infer.js';
import { ExactNumber, stringifyJson } from '../engine/json/text.js';
import { capacityOf, TEXT, typeLabel } from '../engine/types/rules.js';
import { ident, idents, literal } from '../sql/quote.js';
import { ConfigError, DataError } from '../support/errors.js';
import type { WrittenRows } from './read.js';

/** The rows of a unit test. Their values are kept as text, which either database can cast to a column's real type. */

export type Cell = string | null;

export interface Fixture {
  columns: readonly Column[];
  rows: readonly (readonly Cell[])[];
}

export async function fixtureOf({ sql, columns }: Relation): Promise<Fixture> {
  if (columns.length === 0) return { columns, rows: [] };
  const items = columns.map(({ name }, index) => `cast(${ident(name)} as text) as c${index}`);
  const rows = await engine.rows<Record<string, Cell>>(`select ${items.join(', ')} from (${sql})`);
  return { columns, rows: rows.map((row) => columns.map((_, index) => row[`c${index}`] ?? null)) };
}

/** A query for the rows. `typeOf` names each column's type in the database that will run it. */
export function fixtureSql({ columns, rows }: Fixture, typeOf: (column: Column) => string): string {
  const names = idents(columns.map(({ name }) => name));
  const items = columns.map((column) => `cast(${ident(column.name)} as ${typeOf(column)}) as ${ident(column.name)}`);
  const values = (rows.length > 0 ? rows : [columns.map(() => null)]).map(
    (row) => `(${row.map((cell) => literal(cell)).join(', ')})`,
  );
  return `select ${items.join(', ')} from (values ${values.join(', ')}) as given(${names})${rows.length > 0 ? '' : ' where false'}`;
}

const cellOf = (value: unknown): Cell =>
  value === null || value === undefined ? null : typeof value === 'object' ? stringifyJson(value) : String(value);

/** The rows with just the columns that they name. Unless `infers`, a list's columns are all text. */
export async function readWritten(written: WrittenRows, folders: readonly string[], infers: boolean): Promise<Fixture> {
  if (typeof written !== 'string') {
    const names = [...new Set(written.flatMap(Object.keys))];
    // YAML hands over 5.10 as text, to keep its spelling.
    const asNumber = (value: unknown): unknown =>
      typeof value === 'string' && /^-?(0|[1-9]\d*)\.\d+$/.test(value) ? new ExactNumber(value) : value;
    const numbered = written.map((row) =>
      Object.fromEntries(Object.entries(row).map(([name, value]) => [name, asNumber(value)])),
    );
    const inferred = infers ? await readJsonLines(numbered) : undefined;
    return (
      inferred ?? {
        columns: names.map((name) => ({ name, type: TEXT })),
        rows: written.map((row) => names.map((name) => cellOf(row[name]))),
      }
    );
  }
  const isText = written.includes('\n');
  const path = isText
    ? scratchPath('.csv')
    : folders.map((folder) => resolve(folder, written)).find((one) => existsSync(one));
  if (!path)
    throw new ConfigError(`there is no file ${written}`, {
      hint: 'CSV text has a line for the header and one for each row.',
    });
  if (isText) await writeFile(path, written);
  const relation = await readFiles(path);
  if (infers || !/\.[ct]sv$/i.test(path)) return fixtureOf(relation);
  return fixtureOf(
    await readFiles(path, { columns: Object.fromEntries(relation.columns.map(({ name }) => [name, 'text'])) }),
  );
}

async function readJsonLines(rows: readonly object[]): Promise<Fixture> {
  const path = scratchPath('.jsonl');
  await writeFile(path, rows.map((row) => `${stringifyJson(row)}\n`).join(''));
  return fixtureOf(await readFiles(path));
}

/** The rows with these columns. One that they do not name is null. */
export function withColumns(fixture: Fixture, columns: readonly Column[]): Fixture {
  const places = new Map(fixture.columns.map(({ name }, index) => [columnNamed({ columns }, name), index]));
  const rows = fixture.rows.map((row) =>
    columns.map((column) => fitted(row[places.get(column) ?? -1] ?? null, column)),
  );
  return { columns, rows };
}

/** How many decimal places a number needs. */
function placesIn(number: string): number {
  const [, whole = '', fraction = '', exponent = '0'] = /(\d*)(?:\.(\d*))?(?:e([-+]?\d+))?\s*$/i.exec(number) ?? [];
  const digits = (whole + fraction).replace(/0+$/, '');
  return digits === '' ? 0 : digits.length - whole.length - Number(exponent);
}

/** A cast would round a number, or cut a time to its date, without a word. */
function fitted(cell: Cell, { name, type }: Column): Cell {
  if (cell === null) return null;
  if (type === 'JSON') return syntaxFault(cell) ? JSON.stringify(cell) : cell;
  const scale = capacityOf(type)?.scale;
  const isCut = scale === undefined ? type === 'DATE' && /[T ].*[1-9]/.test(cell) : placesIn(cell) > scale;
  if (isCut) throw new DataError(`${cell} does not fit the column ${name}, which is ${typeLabel(type)}`);
  return cell;
}
