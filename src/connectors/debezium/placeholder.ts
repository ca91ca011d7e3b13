import { createHash } from 'node:crypto';
import { isObject } from './envelope.js';

/** Debezium spells a large value that did not change in whatever form the column's type allows. */

const TEXT = '__debezium_unavailable_value';
const BYTES = [...Buffer.from(TEXT)];
const SCALARS: unknown[] = [TEXT, Buffer.from(TEXT).toString('base64'), JSON.stringify({ [TEXT]: TEXT })];

/** The name-based UUID of the text, which stands in for an array of UUIDs. */
function placeholderUuid(): string {
  const bytes = createHash('md5').update(TEXT).digest();
  bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x30, 6);
  bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
  return bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

const ELEMENTS = [...SCALARS, placeholderUuid()];

/** `json` is the value as its codec gives it, in which an array's decimals have become numbers. */
export function isPlaceholder(value: unknown, json: string | undefined): boolean {
  if (isObject(value)) return value[TEXT] === TEXT;
  if (!Array.isArray(value)) return SCALARS.includes(value);
  if (value.length !== BYTES.length) return value.length === 1 && ELEMENTS.includes(value[0]);
  const numbers = json?.replace(/^"?\[|\]"?$/g, '').split(',') ?? [];
  return BYTES.every((byte, index) => Number(numbers[index]) === byte);
}
