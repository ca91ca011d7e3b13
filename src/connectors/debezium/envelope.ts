import { isUtf8 } from 'node:buffer';
import { syntaxFault } from '../../engine/json/infer.js';
import { parseJson } from '../../engine/json/text.js';
import { DataError } from '../../support/errors.js';
import type { FieldSchema } from './types.js';

/** The ways in which a Debezium message is written as JSON. */

export type Json = Record<string, unknown>;

/** A key or a value, and the fields of its schema block if it has one. */
export interface Part {
  payload: unknown;
  fields?: FieldSchema[];
}

export interface Message {
  key: Part;
  value: Part;
  topic?: string;
  /** When it was sent to Kafka, in milliseconds since 1970. */
  timestamp?: number;
}

export const isObject = (value: unknown): value is Json =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
export const objectOf = (value: unknown): Json => (isObject(value) ? value : {});

/** Whether a value is a change event. A flattened row may have a column named `op` too. */
export const isEnvelope = (payload: Json): boolean =>
  'op' in payload && (isObject(payload.source) || isObject(payload.after) || isObject(payload.before));

/** A number that is not an integer, and that a double might change. */
const LONG_FRACTION = /[:,[]\s*-?(?=[\d.]{16}|[\d.]+[eE])\d+[.eE]/;

const holdsLongInteger = (value: unknown): boolean =>
  typeof value === 'number'
    ? Math.abs(value) > Number.MAX_SAFE_INTEGER
    : typeof value === 'object' && value !== null && Object.values(value).some(holdsLongInteger);

/** Exact parsing is slow, and nearly every message has a long `ts_ns`, so it is used only where a row needs it. */
const needsExactParsing = ({ payload }: Part): boolean =>
  holdsLongInteger(isObject(payload) && isEnvelope(payload) ? [payload.before, payload.after] : payload);

type Parser = (text: string) => unknown;

const checked =
  (parser: Parser): Parser =>
  (text) => {
    try {
      return parser(text);
    } catch {
      throw new DataError(syntaxFault(text) ?? 'the message is nested too deeply');
    }
  };
const exactly = checked(parseJson);
const quickly = checked((text) => (LONG_FRACTION.test(text) ? parseJson(text) : JSON.parse(text)));

export function textOfBytes(bytes: Buffer): string {
  if (!isUtf8(bytes)) throw new DataError('the text is not UTF-8');
  return bytes.toString();
}

function partOf(part: unknown, parse: Parser): Part {
  // Tools such as kcat write each part as a string of JSON.
  const given = typeof part === 'string' && part.startsWith('{') ? parse(part) : part;
  const isWrapped = isObject(given) && 'payload' in given && (given.schema === null || isObject(given.schema));
  return isWrapped ? { payload: given.payload, fields: fieldsOf(given.schema) } : { payload: given };
}

export function openLine(line: string): Message {
  const quick = messageOf(line, quickly);
  return needsExactParsing(quick.key) || needsExactParsing(quick.value) ? messageOf(line, exactly) : quick;
}

function messageOf(line: string, parse: Parser): Message {
  const message = parse(line);
  const holder = objectOf(message);
  const name = 'topic' in holder && 'payload' in holder ? 'payload' : 'value';
  // A flattened row may have columns of these names too.
  const isValueAlone = !(name in holder) || ['op', '__table', '__source_table'].some((mark) => mark in holder);
  if (isValueAlone) return { key: { payload: undefined }, value: partOf(message, parse) };
  const { topic, timestamp = holder.ts } = holder;
  return {
    key: partOf(holder.key, parse),
    value: partOf(holder[name], parse),
    topic: typeof topic === 'string' ? topic : undefined,
    timestamp: typeof timestamp === 'number' ? timestamp : undefined,
  };
}

const SCHEMA_START = '{"schema":';
const PAYLOAD_START = ',"payload":';
const CLOSING_BRACE = 0x7d;

/** Opens one topic's keys, or its values. Most of each is a schema block that repeats, so the last one is kept. */
export class JsonParts {
  #last: { head: Buffer; fields?: FieldSchema[] } | undefined;

  open(bytes: Buffer): Part {
    const last = this.#last;
    const isRepeat = last?.head.equals(bytes.subarray(0, last.head.length)) && bytes.at(-1) === CLOSING_BRACE;
    const text = textOfBytes(last && isRepeat ? bytes.subarray(last.head.length, -1) : bytes);
    const open = (parse: Parser): Part =>
      isRepeat ? { payload: parse(text), fields: last?.fields } : partOf(parse(text), parse);
    const quick = open(quickly);
    if (!isRepeat && quick.fields && text.startsWith(SCHEMA_START)) this.#remember(bytes, quick.fields);
    return needsExactParsing(quick) ? open(exactly) : quick;
  }

  #remember(bytes: Buffer, fields: FieldSchema[]): void {
    const end = bytes.indexOf(PAYLOAD_START);
    // The schema itself may have a member of that name, in a default.
    if (end > 0 && !syntaxFault(bytes.toString('utf8', SCHEMA_START.length, end)))
      this.#last = { head: Buffer.from(bytes.subarray(0, end + PAYLOAD_START.length)), fields };
  }
}

export function fieldsOf(schema: unknown): FieldSchema[] | undefined {
  const { fields } = objectOf(schema);
  if (!Array.isArray(fields)) return undefined;
  if (fields.every((field) => typeof objectOf(field).field === 'string')) return fields as FieldSchema[];
  throw new DataError('a field of the schema has no name');
}
