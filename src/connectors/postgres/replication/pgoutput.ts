import type { PostgresField } from '../types.js';

/** The messages of PostgreSQL's pgoutput plugin, protocol 1. */

/** A value's text as UTF-8 bytes in a Latin-1 string; undefined for a large value that did not change. */
export type Tuple = (string | null | undefined)[];

export type Message =
  | { tag: 'begin'; commitLsn: bigint; microseconds: bigint }
  | { tag: 'commit'; endLsn: bigint }
  | { tag: 'relation'; oid: number; name: string; fields: PostgresField[] }
  | { tag: 'row'; oid: number; before?: Tuple; after?: Tuple }
  | { tag: 'truncate'; oids: number[] };

/** PostgreSQL counts time from the year 2000. */
const EPOCH_MICROSECONDS = 946_684_800_000_000n;

export const parseLsn = (text: string): bigint =>
  BigInt(
    `0x${text
      .split('/')
      .map((half) => half.padStart(8, '0'))
      .join('')}`,
  );
export const formatLsn = (lsn: bigint): string =>
  `${(lsn >> 32n).toString(16)}/${(lsn & 0xffffffffn).toString(16)}`.toUpperCase();

class Cursor {
  readonly #bytes: Buffer;
  #at: number;

  constructor(bytes: Buffer, start: number) {
    this.#bytes = bytes;
    this.#at = start;
  }

  get isDone(): boolean {
    return this.#at >= this.#bytes.length;
  }

  /** Moves on, and returns where it was. */
  skip(length: number): number {
    this.#at += length;
    return this.#at - length;
  }

  letter(): string {
    return String.fromCharCode(this.#bytes[this.skip(1)] ?? 0);
  }

  int16(): number {
    return this.#bytes.readInt16BE(this.skip(2));
  }

  int32(): number {
    return this.#bytes.readInt32BE(this.skip(4));
  }

  oid(): number {
    return this.int32() >>> 0;
  }

  int64(): bigint {
    return this.#bytes.readBigInt64BE(this.skip(8));
  }

  name(): string {
    const end = this.#bytes.indexOf(0, this.#at);
    return this.#bytes.toString('utf8', this.skip(end + 1 - this.#at), end);
  }

  tuple(): Tuple {
    const values: Tuple = [];
    for (let left = this.int16(); left > 0; left--) {
      const kind = this.letter();
      if (kind === 't') values.push(this.#bytes.toString('latin1', this.skip(this.int32()), this.#at));
      else values.push(kind === 'n' ? null : undefined);
    }
    return values;
  }
}

/** Undefined for the messages that carry no change, such as an origin or a type's name. */
export function parseMessage(bytes: Buffer, start: number): Message | undefined {
  const cursor = new Cursor(bytes, start);
  switch (cursor.letter()) {
    case 'B':
      return { tag: 'begin', commitLsn: cursor.int64(), microseconds: cursor.int64() + EPOCH_MICROSECONDS };
    case 'C':
      cursor.skip(9);
      return { tag: 'commit', endLsn: cursor.int64() };
    case 'R':
      return parseRelation(cursor);
    case 'I':
    case 'U':
    case 'D':
      return parseRow(cursor);
    case 'T': {
      const length = cursor.int32();
      cursor.skip(1);
      return { tag: 'truncate', oids: Array.from({ length }, () => cursor.oid()) };
    }
    default:
      return undefined;
  }
}

function parseRelation(cursor: Cursor): Message {
  const oid = cursor.oid();
  // The schema and the replica identity are not needed.
  cursor.name();
  const name = cursor.name();
  cursor.skip(1);
  const fields = Array.from({ length: cursor.int16() }, () => {
    cursor.skip(1);
    return { name: cursor.name(), oid: cursor.oid(), modifier: cursor.int32() };
  });
  return { tag: 'relation', oid, name, fields };
}

function parseRow(cursor: Cursor): Message {
  const row: Message = { tag: 'row', oid: cursor.oid(), before: undefined, after: undefined };
  while (!cursor.isDone) row[cursor.letter() === 'N' ? 'after' : 'before'] = cursor.tuple();
  return row;
}
