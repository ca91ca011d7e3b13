import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { inspect } from 'node:util';
import { ident, literal } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { currentScope, warn } from '../../support/scope.js';
import { startEngine } from '../duckdb/instance.js';
import { ROW_GROUP_ROWS } from '../duckdb/row-groups.js';
import { scratchPath } from '../duckdb/scratch.js';
import { Connection, hasRows } from '../duckdb/session.js';
import { ISO_INSTANT, ISO_LOCAL } from '../inference/interpretations.js';
import type { TextProfile } from '../inference/text-profile.js';
import { jsonRelation } from '../json/columns.js';
import { type InvalidRecord, JsonSurvey, MAX_RECORD_BYTES } from '../json/infer.js';
import { jsonLinesSql } from '../json/output.js';
import type { Shape } from '../json/shape.js';
import { isPlainJson, parseJsonLines, stringifyJson } from '../json/text.js';
import { changesValue, convert, INSTANT, isFloat, isNested, isNumeric, TEXT } from '../types/rules.js';
import { type Column, materialize, namesOf, type Relation } from './relation.js';
import { spooledLines } from './spooled-lines.js';

/** Moves rows between DuckDB and JavaScript. They travel as exact JSON, so files and code see the same values. */

export type Row = Record<string, unknown>;
export type RowSource<T = object> = Iterable<T> | AsyncIterable<T>;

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
  yield* parsedRows(readTexts(await jsonLinesSql(relation.sql)), relation);
}

/** As `readRows`, for a caller that will take every row. It is faster, but the query never waits for the caller. */
export async function* readAllRows(relation: Relation): AsyncGenerator<Row[]> {
  yield* parsedRows(spooledLines(await jsonLinesSql(relation.sql), BATCH_ROWS), relation);
}

async function* parsedRows(batches: AsyncIterable<string[]>, { columns }: Relation): AsyncGenerator<Row[]> {
  for await (const lines of batches) yield rowsFromLines(lines, columns);
}

/** The rows that lines of `jsonLinesSql` stand for. */
export function rowsFromLines(lines: readonly string[], columns: readonly Column[]): Row[] {
  const rows = parseJsonLines(lines) as Row[];
  for (const { name, type } of columns.filter(({ type }) => isFloat(type) || type === 'BLOB')) {
    for (const row of rows) {
      if (row[name] !== null)
        row[name] = type === 'BLOB' ? Buffer.from(row[name] as string, 'base64') : Number(row[name]);
    }
  }
  return rows;
}

/** The column type of a JavaScript value whose JSON would not show it. */
function hiddenType(value: unknown): string | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : 'DOUBLE';
  if (value instanceof Date) return INSTANT;
  return value instanceof Uint8Array ? 'BLOB' : undefined;
}

export interface RowRules {
  /** The columns whose type is declared, which every value must fit. */
  declared?: ReadonlyMap<string, TextProfile>;
  /** The columns whose numbers were doubles at their source, and so are no rounded ids. */
  doubles?: readonly string[];
  /** Called for each invalid row, with its number as `line`. If it does not throw, the row is left out. */
  onInvalid?: (misfit: InvalidRecord) => void;
}

function refuse({ line, cause }: InvalidRecord): never {
  throw new DataError(`row ${line}: ${cause}`);
}

/** One row as a line of JSON. `hidden` gains the types that the line does not show. */
function lineOf(row: object, hidden: Map<string, string>, floats: Set<string>): string {
  if (typeof row !== 'object' || row === null || Array.isArray(row)) throw new DataError('a row must be an object');
  const isPlain = isPlainJson(row);
  const line = `${isPlain ? JSON.stringify(row) : stringifyJson(row)}\n`;
  if (line.length > MAX_RECORD_BYTES) throw new DataError('the record is larger than the limit of 64 MiB');
  if (isPlain) return line;
  if (/[:,[]-?\d{16}/.test(line)) refuseRounded(row, floats);
  for (const [name, value] of Object.entries(row)) {
    const type = hiddenType(value);
    if (type) hidden.set(name, type);
  }
  return line;
}

const isPastExact = (value: unknown): boolean =>
  typeof value === 'number'
    ? Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21
    : typeof value === 'object' && value !== null && Object.values(value).some(isPastExact);

/** Numbers from 1e21 up are measurements rather than ids, as are those of the `floats`. */
function refuseRounded(row: object, floats: ReadonlySet<string>): void {
  const [name] = Object.entries(row).find(([key, value]) => !floats.has(key) && isPastExact(value)) ?? [];
  if (name !== undefined)
    throw new DataError(
      `column "${name}" has a whole number beyond 2^53, which JavaScript may have rounded; give it as a bigint, as parseJson from rowsmith does, or declare the column double`,
    );
}

/** The JSON lines of the rows that can be used, surveyed as they pass. */
async function* surveyedLines(
  batches: RowSource<readonly object[]>,
  survey: JsonSurvey,
  hidden: Map<string, string>,
  onInvalid: RowRules['onInvalid'],
  floats: Set<string>,
): AsyncGenerator<Buffer> {
  let before = 0;
  for await (const rows of batches) {
    currentScope().signal.throwIfAborted();
    const lines = rows.map((row, index) => {
      try {
        return lineOf(row, hidden, floats);
      } catch (error) {
        if (!onInvalid || !(error instanceof DataError)) throw error;
        onInvalid({ line: before + index + 1, cause: error.message, record: inspect(row, { breakLength: Infinity }) });
        // A blank line is not a record, and keeps the later rows' line numbers right.
        return '\n';
      }
    });
    const bytes = Buffer.from(lines.join(''));
    const counted = survey.records;
    survey.line = 1;
    survey.scanLines(bytes, (misfit) => {
      (onInvalid ?? refuse)({ ...misfit, line: before + misfit.line });
      lines[misfit.line - 1] = '\n';
    });
    yield survey.records - counted === rows.length
      ? bytes
      : Buffer.from(lines.filter((line) => line !== '\n').join(''));
    before += rows.length;
  }
}

/**
 * Stores rows and infers their types. A column that is named in `like` keeps that type if its values allow it, so a
 * date that passed through JavaScript as a string stays a date.
 */
export async function writeRows(
  batches: RowSource<readonly object[]>,
  like: readonly Column[] = [],
  { declared, doubles = [], onInvalid }: RowRules = {},
): Promise<Relation> {
  startEngine();
  const path = scratchPath('.jsonl');
  const hidden = new Map<string, string>();
  const survey = new JsonSurvey({ declared });
  const given = [...like, ...[...(declared ?? [])].map(([name, profile]) => ({ name, type: profile.declared ?? '' }))];
  const floats = new Set([...doubles, ...namesOf(given.filter(({ type }) => /DOUBLE|FLOAT/.test(type)))]);
  await pipeline(
    surveyedLines(batches, survey, hidden, onInvalid, floats),
    createWriteStream(path, { highWaterMark: 2 ** 22 }),
  );

  const wanted = new Map(like.filter((column) => !column.untyped).map(({ name, type }) => [name, type]));
  const types = new Map(
    survey.records === 0 ? like.map(({ name, type }) => [name, type === 'BLOB' ? TEXT : type]) : [],
  );
  for (const [name, shape] of survey.shape.members ?? []) {
    const type = readingType(shape, hidden.get(name), wanted.get(name));
    if (type) types.set(name, type);
    if (hidden.has(name)) wanted.set(name, hidden.get(name) as string);
  }
  for (const name of survey.declared.keys()) {
    wanted.delete(name);
    const keys = survey.shape.members;
    if (keys && !keys.has(name))
      warn(`no row has the declared column "${name}", so it is null. ${suggest(name, keys.keys())}`);
  }
  const parsed = jsonRelation([{ path }], survey, { times: false, types });
  // Many rows are mostly read once, into a checkpoint, and a copy on the way would cost as much again.
  const isReadOnce = survey.records > ROW_GROUP_ROWS && !needsChecks(parsed, wanted);
  const relation = isReadOnce ? parsed : await materialize(parsed);
  const columns = relation.columns.map(({ origins, ...column }) => column);
  return keepTypes({ ...relation, columns }, wanted, hidden);
}

const needsChecks = ({ columns }: Relation, wanted: ReadonlyMap<string, string>): boolean =>
  columns.some(({ name, type }) => (wanted.get(name) ?? type) !== type);

function readingType(shape: Shape, hidden: string | undefined, wanted: string | undefined): string | undefined {
  if (wanted === 'JSON') return wanted;
  if (shape.isNested) return undefined;
  if (hidden === 'DOUBLE') return TEXT;
  const time = shape.strings.size > 0 && shape.scalarType();
  if (time && time === (hidden ?? wanted)) return time;
  // A long fraction from JavaScript is the result of floating-point arithmetic, not a decimal.
  const { numbers } = shape;
  const isFloating = shape.scalarKinds === 1 && numbers?.fitsDouble && numbers.scale > 0 && !numbers.survivesParsing;
  return isFloating ? 'DOUBLE' : undefined;
}

/** Gives each column its wanted type, unless that would change one of its values. */
export async function keepTypes(
  relation: Relation,
  wanted: Map<string, string>,
  hidden = new Map<string, string>(),
): Promise<Relation> {
  const columns: Column[] = [];
  const items: string[] = [];
  for (const column of relation.columns) {
    const [value, type = column.type] = [ident(column.name), wanted.get(column.name)];
    const change =
      column.untyped || (hidden.has(column.name) && type === 'DOUBLE')
        ? `try_cast(${value} as ${type}) is null and ${value} is not null`
        : changeTest(value, column.type, type);
    const keeps =
      wanted.has(column.name) && change !== undefined && !(await hasRows(`from (${relation.sql}) where ${change}`));
    columns.push(keeps ? { name: column.name, type, origins: column.origins } : column);
    const converted = type === 'BLOB' ? `from_base64(${value})` : convert(value, column.type, type);
    items.push(keeps ? `${converted} as ${value}` : value);
  }
  if (items.every((item, index) => item === ident(columns[index]?.name ?? ''))) return { ...relation, columns };
  return { ...relation, sql: `select ${items.join(', ')} from (${relation.sql})`, columns, table: undefined };
}

/** SQL that is true where a conversion would change the value; undefined for types that do not convert. */
function changeTest(value: string, from: string, to: string): string | undefined {
  if (from === to) return undefined;
  if (from === TEXT && to === INSTANT) return `not regexp_full_match(${value}, ${literal(ISO_INSTANT.pattern())})`;
  if (from === TEXT && to === 'TIMESTAMP') return `not regexp_full_match(${value}, ${literal(ISO_LOCAL.pattern())})`;
  if (from === TEXT && to === 'BLOB') return `try(to_base64(from_base64(${value}))) is distinct from ${value}`;
  const related = isNumeric(to) ? isNumeric(from) : isNested(to) ? from === 'JSON' : from === TEXT && to !== 'BOOLEAN';
  return related ? changesValue(value, from, to) : undefined;
}

const isAsync = <T>(rows: RowSource<T>): rows is AsyncIterable<T> => Symbol.asyncIterator in Object(rows);

/** Groups single rows into batches. Once the scope is cancelled, the source is closed at its next row. */
export async function* inBatches<T>(rows: RowSource<T>, size = BATCH_ROWS): AsyncGenerator<T[]> {
  const { signal } = currentScope();
  const batch: T[] = [];
  const isFilledBy = (row: T): boolean => {
    signal.throwIfAborted();
    return batch.push(row) >= size;
  };
  // Awaiting each row of a plain iterable would take longer than all else that is done with it.
  if (isAsync(rows)) {
    for await (const row of rows) if (isFilledBy(row)) yield batch.splice(0);
  } else {
    for (const row of rows) if (isFilledBy(row instanceof Promise ? await row : row)) yield batch.splice(0);
  }
  if (batch.length > 0) yield batch;
}
