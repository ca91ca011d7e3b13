import { findColumn } from '../../engine/frame/match-columns.js';
import { DataError } from '../../support/errors.js';
import { isObject, type Json, objectOf, type Part } from './envelope.js';
import type { Event } from './event.js';
import { isPlaceholder } from './placeholder.js';
import { type Codec, codecFor, type FieldSchema, UNDECLARED } from './types.js';

/** One Debezium event, checked and taken apart. A fault is a `DataError` without a place. */

interface Cell {
  name: string;
  codec: Codec;
  /** JSON; undefined for a null or an unavailable value. */
  json?: string;
  isUnavailable?: boolean;
}

/** A table as its source names it. */
export interface Address {
  /** The connector's `topic.prefix`. */
  server?: string;
  db?: string;
  schema: string;
  table: string;
}

export interface Change {
  op: 'upsert' | 'delete' | 'truncate';
  /** Milliseconds since 1970. */
  at: number;
  key: readonly string[];
  cells: Cell[];
}

const OPERATIONS: Record<string, Change['op']> = { c: 'upsert', r: 'upsert', u: 'upsert', d: 'delete', t: 'truncate' };
/** The last millisecond before the end of an open version. */
const LATEST = Date.UTC(9999, 11, 31) - 1;

const NO_FIELDS: readonly FieldSchema[] = [];
const CODECS = new WeakMap<readonly FieldSchema[], Map<string, Codec>>();

function codecsOf(fields: readonly FieldSchema[]): Map<string, Codec> {
  if (!CODECS.has(fields)) CODECS.set(fields, new Map(fields.map((field) => [field.field as string, codecFor(field)])));
  return CODECS.get(fields) as Map<string, Codec>;
}

function cellOf(name: string, codec: Codec, value: unknown): Cell {
  if (value === null) return { name, codec };
  const json = codec.encode(value);
  if (isPlaceholder(value, json)) return { name, codec, isUnavailable: true };
  if (json !== undefined) return { name, codec, json };
  const text = codec.otherwise?.encode(value);
  if (!codec.otherwise || text === undefined)
    throw new DataError(`column "${name}" does not hold a valid ${codec.label}`);
  return { name, codec: codec.otherwise, json: text };
}

/** A cell for each column of the schema and of the row. With `only`, the others are null. */
function cellsOf(row: Json, fields = NO_FIELDS, only?: readonly string[]): Cell[] {
  const codecs = codecsOf(fields);
  const read = (name: string): unknown =>
    Object.hasOwn(row, name) && (only?.includes(name) ?? true) ? row[name] : null;
  const cells: Cell[] = [];
  for (const [name, codec] of codecs) cells.push(cellOf(name, codec, read(name)));
  for (const name of Object.keys(row)) if (!codecs.has(name)) cells.push(cellOf(name, UNDECLARED, read(name)));
  return cells;
}

/** A column's name in the letter case that a row has it in. */
function spelledIn(row: Json, name: string): string {
  if (Object.hasOwn(row, name)) return name;
  const columns = Object.keys(row).map((own) => ({ name: own }));
  return findColumn(columns, name)?.name ?? name;
}

const keyValues = (cells: readonly Cell[], key: readonly string[]): (string | undefined)[] =>
  key.map((name) => cells.find((cell) => cell.name === name)?.json);

const textOrNothing = (value: unknown): string | undefined => (typeof value === 'string' && value) || undefined;

export function addressOf({ op, source }: Event): Address {
  if (typeof op !== 'string' || !Object.hasOwn(OPERATIONS, op))
    throw new DataError('its op is not one of c, r, u, d and t');
  const [schema, table] = [textOrNothing(source.schema ?? source.db), textOrNothing(source.table)];
  if (!schema || !table) throw new DataError('its source names no schema and table');
  return { server: textOrNothing(source.name), db: textOrNothing(source.db), schema, table };
}

/** Two for an update that changes the key. `givenKey` names the key's columns, in place of the message's `own` key. */
export function changesOf(event: Event, own: Part, { schema, table }: Address, givenKey?: readonly string[]): Change[] {
  const op = OPERATIONS[event.op as string] as Change['op'];
  const at = event.source.ts_ms;
  if (typeof at !== 'number' || !Number.isInteger(at) || at < 0 || at > LATEST)
    throw new DataError('its source has no valid ts_ms');
  if (op === 'truncate') return [{ op, at, key: [], cells: [] }];

  const key =
    givenKey?.map((name) => spelledIn(objectOf(event.after ?? event.before ?? own.payload), name)) ??
    own.fields?.map(({ field }) => field as string) ??
    Object.keys(objectOf(own.payload));
  if (key.length === 0)
    throw new DataError(`a change to ${schema}.${table} has no key; name its columns with key (--key)`);
  if (op === 'upsert' && !isObject(event.after)) throw new DataError('it has no row in after');
  // A delete has every column too, so that the steps after it meet them in a batch of nothing else.
  const cells =
    op === 'upsert'
      ? cellsOf(objectOf(event.after), event.fields)
      : cellsOf(
          { ...objectOf(event.before), ...objectOf(own.payload) },
          [...(own.fields ?? []), ...(event.fields ?? [])],
          key,
        );
  // The topic router adds a column to the key alone.
  const keyOnly = key.filter((name) => !cells.some((cell) => cell.name === name));
  if (keyOnly.length > 0)
    cells.push(...cellsOf(objectOf(own.payload), own.fields).filter(({ name }) => keyOnly.includes(name)));
  const values = keyValues(cells, key);
  if (values.includes(undefined))
    throw new DataError(`the key column "${key[values.indexOf(undefined)]}" has no value`);
  const change = { op, at, key, cells };

  // Debezium sends a change of its own key as a delete and a create, but knows nothing of a key that is given here.
  if (!givenKey || event.op !== 'u' || !isObject(event.before)) return [change];
  const earlier = cellsOf(event.before, event.fields, key);
  const old = keyValues(earlier, key);
  const hasMoved = !old.includes(undefined) && old.join() !== values.join();
  return hasMoved ? [{ ...change, op: 'delete', cells: earlier }, change] : [change];
}
