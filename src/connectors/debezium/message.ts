import { DataError } from '../../engine/errors.js';
import { syntaxFault } from '../../engine/json/survey.js';
import { parseJson } from '../../engine/json/text.js';
import { type Codec, codecFor, type FieldSchema, UNDECLARED } from './types.js';

/** One line of a file of Debezium messages, checked and taken apart. A fault is a `DataError` without a place. */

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

type Json = Record<string, unknown>;

const OPERATIONS: Record<string, Change['op']> = { c: 'upsert', r: 'upsert', u: 'upsert', d: 'delete', t: 'truncate' };
const PLACEHOLDER = '__debezium_unavailable_value';
const PLACEHOLDER_BYTES = Buffer.from(PLACEHOLDER).toString('base64');
/** The last millisecond before the end of an open version. */
const LATEST = Date.UTC(9999, 11, 31) - 1;

const isObject = (value: unknown): value is Json =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
const objectOf = (value: unknown): Json => (isObject(value) ? value : {});

function isPlaceholder(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 1 && isPlaceholder(value[0]);
  return value === PLACEHOLDER || value === PLACEHOLDER_BYTES;
}

function parse(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    throw new DataError(syntaxFault(text) ?? 'the message is nested too deeply');
  }
}

/** A key or a value, with or without its schema block. Tools such as kcat write each as a string of JSON. */
function opened(part: unknown): { payload: unknown; fields?: FieldSchema[] } {
  const given = typeof part === 'string' && part.startsWith('{') ? parse(part) : part;
  if (!isObject(given) || !('payload' in given && 'schema' in given)) return { payload: given };
  return { payload: given.payload, fields: fieldsOf(given.schema) };
}

function fieldsOf(schema: unknown): FieldSchema[] | undefined {
  const { fields } = objectOf(schema);
  if (!Array.isArray(fields)) return undefined;
  if (fields.every((field) => typeof objectOf(field).field === 'string')) return fields as FieldSchema[];
  throw new DataError('a field of the schema has no name');
}

function cellsOf(row: Json, fields: readonly FieldSchema[] = [], only?: readonly string[]): Cell[] {
  const declared = new Map(fields.map((field) => [field.field as string, field]));
  return (only ?? [...new Set([...declared.keys(), ...Object.keys(row)])]).map((name) => {
    const field = declared.get(name);
    const codec = field ? codecFor(field) : UNDECLARED;
    const value = Object.hasOwn(row, name) ? row[name] : null;
    if (value === null) return { name, codec };
    if (isPlaceholder(value)) return { name, codec, isUnavailable: true };
    const json = codec.encode(value);
    if (json === undefined) throw new DataError(`column "${name}" does not hold a valid ${codec.label}`);
    return { name, codec, json };
  });
}

/** Undefined for a tombstone. `givenKey` names the key's columns, in place of the message's own key. */
export function changeOf(line: string, givenKey: readonly string[] | undefined): Change | undefined {
  const message = parse(line);
  const isPair = isObject(message) && 'value' in message && !('op' in message);
  const { payload, fields } = opened(isPair ? message.value : message);
  if (payload === null || payload === '') return undefined;
  if (!isObject(payload) || typeof payload.op !== 'string')
    throw new DataError('not a Debezium change event, since it has no op');
  if (!Object.hasOwn(OPERATIONS, payload.op)) throw new DataError('its op is not one of c, r, u, d and t');
  const op = OPERATIONS[payload.op] as Change['op'];

  const source = objectOf(payload.source);
  const [schema, table, at] = [source.schema ?? source.db, source.table, source.ts_ms ?? payload.ts_ms];
  if (typeof schema !== 'string' || typeof table !== 'string' || !schema || !table)
    throw new DataError('its source names no schema and table');
  if (typeof at !== 'number' || !Number.isInteger(at) || at < 0 || at > LATEST)
    throw new DataError('its source has no valid ts_ms');
  if (op === 'truncate') return { op, schema, table, at, key: [], cells: [] };

  const own = opened(isPair ? message.key : undefined);
  const key = givenKey ?? own.fields?.map(({ field }) => field as string) ?? Object.keys(objectOf(own.payload));
  if (key.length === 0)
    throw new DataError(`a change to ${schema}.${table} has no key; name its columns with key (--key)`);
  const rowFields = fieldsOf(
    fields?.find(({ field }) => field === 'after') ?? fields?.find(({ field }) => field === 'before'),
  );
  if (op === 'upsert' && !isObject(payload.after)) throw new DataError('it has no row in after');
  const cells =
    op === 'upsert'
      ? cellsOf(objectOf(payload.after), rowFields)
      : cellsOf(
          { ...objectOf(payload.before), ...objectOf(own.payload) },
          [...(own.fields ?? []), ...(rowFields ?? [])],
          key,
        );
  const lacking = key.find((name) => cells.find((cell) => cell.name === name)?.json === undefined);
  if (lacking !== undefined) throw new DataError(`the key column "${lacking}" has no value`);
  return { op, schema, table, at, key, cells };
}
