import { writeFile } from 'node:fs/promises';
import { ident, literal } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { currentScope, warn } from '../../support/scope.js';
import { startEngine } from '../duckdb/instance.js';
import { ROW_GROUP_ROWS } from '../duckdb/row-groups.js';
import { scratchPath } from '../duckdb/scratch.js';
import { countRows, hasRows } from '../duckdb/session.js';
import { ISO_INSTANT, ISO_LOCAL } from '../inference/interpretations.js';
import { jsonRelation } from '../json/columns.js';
import type { Shape } from '../json/shape.js';
import { changesValue, convert, INSTANT, isNested, isNumeric, TEXT } from '../types/rules.js';
import { type Column, materialize, namesOf, type Relation } from './relation.js';
import { RowLines, type RowRules } from './row-lines.js';
import { type Row, readAllRows } from './rows.js';

/** Stores rows that come from JavaScript. They travel as exact JSON, so files and code see the same values. */

export type RowSource<T = object> = Iterable<T> | AsyncIterable<T>;

/**
 * Stores rows and infers their types. A column that is named in `like` keeps that type if its values allow it, so a
 * date that passed through JavaScript as a string stays a date.
 */
export function writeEachRow(rows: RowSource, like: readonly Column[] = [], rules: RowRules = {}): Promise<Relation> {
  return writeBlocks((lines) => blocksOf(rows, lines), like, rules);
}

/** As `writeEachRow`, for rows that come many at a time. */
export function writeRows(
  batches: RowSource<readonly object[]>,
  like: readonly Column[] = [],
  rules: RowRules = {},
): Promise<Relation> {
  async function* blocks(lines: RowLines): AsyncGenerator<Buffer> {
    for await (const rows of batches) {
      currentScope().signal.throwIfAborted();
      for (const row of rows) if (lines.add(row)) yield lines.take();
    }
    yield lines.take();
  }
  return writeBlocks(blocks, like, rules);
}

/** What a function makes of a row: one row, several, or null for none. */
type Mapped = object | readonly object[] | null;

export const isThenable = <T>(value: T | PromiseLike<T>): value is PromiseLike<T> =>
  typeof (value as PromiseLike<T> | undefined)?.then === 'function';

/** Stores what `map` makes of each of a relation's rows, before it is called again and may change that. */
export function writeMappedRows(
  relation: Relation,
  map: (row: Row) => Mapped | PromiseLike<Mapped>,
): Promise<Relation> {
  async function* blocks(lines: RowLines): AsyncGenerator<Buffer> {
    const { signal } = currentScope();
    for await (const rows of readAllRows(relation)) {
      for (const row of rows) {
        signal.throwIfAborted();
        const pending = map(row);
        const made = isThenable(pending) ? await pending : pending;
        if (made === null) continue;
        for (const one of Array.isArray(made) ? made : [made]) if (lines.add(one)) yield lines.take();
      }
    }
    yield lines.take();
  }
  return writeBlocks(blocks, relation.columns, {});
}

/** Once the scope is cancelled, the source is closed at its next row. */
async function* blocksOf(rows: RowSource, lines: RowLines): AsyncGenerator<Buffer> {
  const { signal } = currentScope();
  const isFilledBy = (row: object): boolean => {
    signal.throwIfAborted();
    return lines.add(row);
  };
  // Awaiting each row of a plain iterable would take longer than all else that is done with it.
  if (isAsync(rows)) {
    for await (const row of rows) if (isFilledBy(row)) yield lines.take();
  } else {
    for (const row of rows) if (isFilledBy(isThenable(row) ? await row : row)) yield lines.take();
  }
  yield lines.take();
}

async function writeBlocks(
  blocks: (lines: RowLines) => AsyncIterable<Buffer>,
  like: readonly Column[],
  { declared, doubles = [], onInvalid }: RowRules,
): Promise<Relation> {
  startEngine();
  const path = scratchPath('.jsonl');
  const given = [...like, ...[...(declared ?? [])].map(([name, profile]) => ({ name, type: profile.declared ?? '' }))];
  const floats = [...doubles, ...namesOf(given.filter(({ type }) => /DOUBLE|FLOAT/.test(type)))];
  const lines = new RowLines({ declared, doubles: floats, onInvalid });
  await writeFile(path, blocks(lines));

  const { survey, hidden } = lines;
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
  for (const [name, count] of lines.bytesValues) await refuseMixedBytes(relation, name, count);
  return keepTypes({ ...relation, columns }, wanted);
}

/** Text beside bytes would pass for base64. */
async function refuseMixedBytes({ sql, columns }: Relation, key: string, bytesValues: number): Promise<void> {
  const column = columns.find(({ name, spelling = name }) => spelling === key);
  if (column && (await countRows(`from (${sql}) where ${ident(column.name)} is not null`)) > bytesValues)
    throw new DataError(`column "${key}" holds both bytes and other values`, { hint: 'Give them all as one kind.' });
}

const needsChecks = ({ columns }: Relation, wanted: ReadonlyMap<string, string>): boolean =>
  columns.some(({ name, type }) => (wanted.get(name) ?? type) !== type);

function readingType(shape: Shape, hidden: string | undefined, wanted: string | undefined): string | undefined {
  if (wanted === 'JSON') return wanted;
  if (shape.isNested) return undefined;
  const time = shape.strings.size > 0 && shape.scalarType();
  if (time && time === (hidden ?? wanted)) return time;
  // A long fraction from JavaScript is the result of floating-point arithmetic, not a decimal.
  const { numbers } = shape;
  const isFloating = shape.scalarKinds === 1 && numbers?.fitsDouble && numbers.scale > 0 && !numbers.survivesParsing;
  return isFloating ? 'DOUBLE' : undefined;
}

/** Gives each column its wanted type, unless that would change one of its values. */
export async function keepTypes(relation: Relation, wanted: Map<string, string>): Promise<Relation> {
  const columns: Column[] = [];
  const items: string[] = [];
  for (const column of relation.columns) {
    const [value, type = column.type] = [ident(column.name), wanted.get(column.name)];
    const change = column.untyped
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
  // A cast would take the base64 of nested bytes for the bytes themselves.
  if (isNested(to) && /\bBLOB\b/.test(to)) return undefined;
  const related = isNumeric(to) ? isNumeric(from) : isNested(to) ? from === 'JSON' : from === TEXT && to !== 'BOOLEAN';
  return related ? changesValue(value, from, to) : undefined;
}

const isAsync = <T>(rows: RowSource<T>): rows is AsyncIterable<T> => Symbol.asyncIterator in Object(rows);
