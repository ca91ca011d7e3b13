import { syntaxFault } from '../../engine/json/infer.js';
import { parseJson } from '../../engine/json/text.js';
import { DataError } from '../../support/errors.js';
import type { FieldSchema } from './types.js';

/** The ways in which a Debezium message is written on a line. */

export type Json = Record<string, unknown>;

/** A key or a value, and the fields of its schema block if it has one. */
export interface Part {
  payload: unknown;
  fields?: FieldSchema[];
}

export const isObject = (value: unknown): value is Json =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
export const objectOf = (value: unknown): Json => (isObject(value) ? value : {});

/** A number that is not an integer, and that a double might change. */
const LONG_FRACTION = /[:,[]\s*-?(?=[\d.]{16}|[\d.]+[eE])\d+[.eE]/;

const holdsLongInteger = (value: unknown): boolean =>
  typeof value === 'number'
    ? Math.abs(value) > Number.MAX_SAFE_INTEGER
    : typeof value === 'object' && value !== null && Object.values(value).some(holdsLongInteger);

/** Exact parsing is slow, and nearly every message has a long `ts_ns`, so it is used only where the row needs it. */
export function openMessage(line: string): { key: Part; value: Part } {
  const quick = partsOf(line, (text) => (LONG_FRACTION.test(text) ? parseJson(text) : JSON.parse(text)));
  const { before, after } = objectOf(quick.value.payload);
  return holdsLongInteger([quick.key.payload, before, after]) ? partsOf(line, parseJson) : quick;
}

function partsOf(line: string, parser: (text: string) => unknown): { key: Part; value: Part } {
  const parse = (text: string): unknown => {
    try {
      return parser(text);
    } catch {
      throw new DataError(syntaxFault(text) ?? 'the message is nested too deeply');
    }
  };
  // Tools such as kcat write each part as a string of JSON.
  const opened = (part: unknown): Part => {
    const given = typeof part === 'string' && part.startsWith('{') ? parse(part) : part;
    if (!isObject(given) || !('payload' in given && 'schema' in given)) return { payload: given };
    return { payload: given.payload, fields: fieldsOf(given.schema) };
  };
  const message = parse(line);
  const holder = objectOf(message);
  const name = 'topic' in holder && 'payload' in holder ? 'payload' : 'value';
  const isPair = name in holder && !('op' in holder);
  return { key: opened(isPair ? holder.key : undefined), value: opened(isPair ? holder[name] : message) };
}

export function fieldsOf(schema: unknown): FieldSchema[] | undefined {
  const { fields } = objectOf(schema);
  if (!Array.isArray(fields)) return undefined;
  if (fields.every((field) => typeof objectOf(field).field === 'string')) return fields as FieldSchema[];
  throw new DataError('a field of the schema has no name');
}
