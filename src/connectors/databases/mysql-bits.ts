import type { FieldPacket } from 'mysql2';
import { engine } from '../../engine/duckdb/session.js';
import { DataError } from '../../support/errors.js';

/** The server's own word for the highest number in one of the query's columns. */
export type Highest = (column: string) => Promise<string | null>;

/** The flag that a BIT has when it is computed, and not read from a table. */
const BINARY = 128;

/**
 * SQL for a BIT column's numbers, from the `hex` of its bytes. The server sends a computed BIT as bits or as decimal
 * digits, by how it ran the query, and describes both alike. The same bytes are always a higher number as bits.
 */
export async function bitValue(field: FieldPacket, hex: string, source: string, highest: Highest): Promise<string> {
  const [bits, digits] = [`'0x' || ${hex}`, `decode(unhex(${hex}))`];
  if ((Number(field.flags) & BINARY) === 0) return bits;
  const [{ longest = null } = {}] = await engine.rows<{ longest?: string | null }>(`
    select if(bool_and(regexp_full_match(${hex}, '(3\\d)+')), max_by(${hex}, (length(${hex}), ${hex})), null) as longest
    from ${source}
    where ${hex} is not null`);
  if (longest === null) return bits;
  const [asBits, asDigits] = [BigInt(`0x${longest}`), Buffer.from(longest, 'hex').toString()];
  if (asBits >= 2n ** BigInt(field.columnLength ?? 64)) return digits;
  const answer = await highest(field.name);
  if (answer === String(asBits)) return bits;
  if (answer === asDigits) return digits;
  throw new DataError(`column "${field.name}" is a computed BIT, whose bytes can be read as two numbers`, {
    hint: 'Select it as cast(… as unsigned).',
  });
}
