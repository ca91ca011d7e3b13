import { findColumn } from '../../engine/frame/match-columns.js';
import { DataError } from '../../support/errors.js';
import { fieldsOf, isObject, type Json, objectOf, openMessage } from './envelope.js';
import { isPlaceholder } from './placeholder.js';
import { type Codec, codecFor, type FieldSchema, UNDECLARED } from './types.js';

/** One Debezium message, checked and taken apart. A fault is a `DataError` without a place. */

export interface Cell {
  name: string;
  codec: Codec;
  /** JSON; undefined for a null or an unavailable value. */
  json?: string;
  isUnavailable?: boolean;
}

export interface Change {
  op: 'upsert' | 'delete' | 'truncate';
  schema: string;
  table: string;
  /** Milliseconds since 1970. */
  at: number;
  key: readonly string[];
  cells: Cell[];
}

export interface Choice {
  /** The key's columns, in place of the message's own key. */
  key?: readonly string[];
  /** Whether to take a table, given the names that it has at its source. All are taken unless set. */
  wanted?(schema: string, table: string): boolean;
}

const OPERATIONS: Record<string, Change['op']> = { c: 'upsert', r: 'upsert', u: 'upsert', d: 'delete', t: 'truncate' };
/** The last millisecond before the end of an open version. */
const LATEST = Date.UTC(9999, 11, 31) - 1;

/** A heartbeat, a transaction's boundary, a change of schema or a message from `pg_logical_emit_message`. */
function isNotice(payload: Json): boolean {
  if ('op' in payload) return payload.op === 'm';
  return 'ddl' in payload || 'event_count' in payload || Object.keys(payload).join() === 'ts_ms';
}

/** A cell for each column of the schema and of the row. With `only`, the others are null. */
function cellsOf(row: Json, fields: readonly FieldSchema[] = [], only?: readonly string[]): Cell[] {
  const codecs = new Map(fields.map((field) => [field.field as string, codecFor(field)]));
  for (const name of Object.keys(row)) if (!codecs.has(name)) codecs.set(name, UNDECLARED);
  return [...codecs].map(([name, codec]) => {
    const value = Object.hasOwn(row, name) && (only?.includes(name) ?? true) ? row[name] : null;
    if (value === null) return { name, codec };
    const json = codec.encode(value);
    if (isPlaceholder(value, json)) return { name, codec, isUnavailable: true };
    if (json === undefined) throw new DataError(`column "${name}" does not hold a valid ${codec.label}`);
    return { name, codec, json };
  });
}

/** A column's name in the letter case that a row has it in. */
function spelledIn(row: Json, name: string): string {
  if (Object.hasOwn(row, name)) return name;
  const columns = Object.keys(row).map((own) => ({ name: own }));
  return findColumn(columns, name)?.name ?? name;
}

const keyValues = (cells: readonly Cell[], key: readonly string[]): (string | undefined)[] =>
  key.map((name) => cells.find((cell) => cell.name === name)?.json);

/** None for a tombstone or a notice, and two for an update that changes the key. */
export function changesOf(line: string, { key: givenKey, wanted }: Choice): Change[] {
  const { key: own, value } = openMessage(line);
  const { payload, fields } = value;
  if (payload === null || payload === '' || isNotice(objectOf(payload))) return [];
  if (!isObject(payload) || typeof payload.op !== 'string')
    throw new DataError('not a Debezium change event, since it has no op');
  if (!Object.hasOwn(OPERATIONS, payload.op)) throw new DataError('its op is not one of c, r, u, d and t');
  const op = OPERATIONS[payload.op] as Change['op'];

  const source = objectOf(payload.source);
  const [schema, table, at] = [source.schema ?? source.db, source.table, source.ts_ms ?? payload.ts_ms];
  if (typeof schema !== 'string' || typeof table !== 'string' || !schema || !table)
    throw new DataError('its source names no schema and table');
  if (wanted?.(schema, table) === false) return [];
  if (typeof at !== 'number' || !Number.isInteger(at) || at < 0 || at > LATEST)
    throw new DataError('its source has no valid ts_ms');
  if (op === 'truncate') return [{ op, schema, table, at, key: [], cells: [] }];

  const key =
    givenKey?.map((name) => spelledIn(objectOf(payload.after ?? payload.before ?? own.payload), name)) ??
    own.fields?.map(({ field }) => field as string) ??
    Object.keys(objectOf(own.payload));
  if (key.length === 0)
    throw new DataError(`a change to ${schema}.${table} has no key; name its columns with key (--key)`);
  const rowFields = fieldsOf(
    fields?.find(({ field }) => field === 'after') ?? fields?.find(({ field }) => field === 'before'),
  );
  if (op === 'upsert' && !isObject(payload.after)) throw new DataError('it has no row in after');
  // A delete has every column too, so that the steps after it meet them in a batch of nothing else.
  const cells =
    op === 'upsert'
      ? cellsOf(objectOf(payload.after), rowFields)
      : cellsOf(
          { ...objectOf(payload.before), ...objectOf(own.payload) },
          [...(own.fields ?? []), ...(rowFields ?? [])],
          key,
        );
  const values = keyValues(cells, key);
  if (values.includes(undefined))
    throw new DataError(`the key column "${key[values.indexOf(undefined)]}" has no value`);
  const change = { op, schema, table, at, key, cells };

  // Debezium sends a change of its own key as a delete and a create, but knows nothing of a key that is given here.
  if (!givenKey || payload.op !== 'u' || !isObject(payload.before)) return [change];
  const earlier = cellsOf(payload.before, rowFields, key);
  const old = keyValues(earlier, key);
  const hasMoved = !old.includes(undefined) && old.join() !== values.join();
  return hasMoved ? [{ ...change, op: 'delete', cells: earlier }, change] : [change];
}
