import { engine } from '../../engine/duckdb/session.js';
import type { Relation } from '../../engine/frame/relation.js';
import { ident } from '../../sql/quote.js';

/**
 * A small summary of a table's keys, from which a later run can tell exactly which have come and gone, if those are few
 * (an invertible Bloom lookup table). Each key's hash and its check are XORed into one cell of each of three parts.
 */

const PARTS = [0n, 21n, 42n];
const CELL_BYTES = 12;
const PRIMES = [4294967291n, 4294967279n, 4294967231n] as const;

/** SQL for a row's `hash`. Should DuckDB's function change, a sketch just cannot be compared, for one run. */
export const keyHash = (key: readonly string[]): string =>
  `hash(${key.map((name) => `${ident(name)}::varchar`).join(', ')})`;

export const hashesOf = ({ sql }: Relation, key: readonly string[]): string =>
  `select ${keyHash(key)} as hash from (${sql})`;

export const listOfHashes = (hashes: readonly (bigint | string)[]): string =>
  `select unnest('[${hashes.join(',')}]'::ubigint[]) as hash`;

const checkOf = (hash: bigint): number => Number(((hash % PRIMES[0]) * (hash % PRIMES[1])) % PRIMES[2]);

/** Room for about 75 differences, or for 1 in 130 rows up to 48,000. */
const widthFor = (rows: number): number => Math.ceil(Math.min(Math.max(rows / 300, 36), 20_000));
/** Few enough keys to a cell that any of them can be told by elimination, for up to about 5 million rows. */
const wideWidthFor = (rows: number): number => Math.ceil(Math.min(Math.max(rows / 48, 36), 100_000));
/** A cell has 96 bits. With more suspects than this, some of them would explain it by chance. */
const MAX_SUSPECTS = 72;

class Cells {
  readonly bytes: Buffer;
  readonly width: number;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.width = bytes.length / CELL_BYTES / PARTS.length;
  }

  at(cell: number): [hash: bigint, check: number] {
    return [this.bytes.readBigUInt64LE(cell * CELL_BYTES), this.bytes.readUInt32LE(cell * CELL_BYTES + 8)];
  }

  toggle(cell: number, hash: bigint, check: number): void {
    const [hashes, checks] = this.at(cell);
    this.bytes.writeBigUInt64LE(hashes ^ hash, cell * CELL_BYTES);
    this.bytes.writeUInt32LE((checks ^ check) >>> 0, cell * CELL_BYTES + 8);
  }

  placesOf(hash: bigint): number[] {
    return PARTS.map((shift, part) => part * this.width + Number((hash >> shift) % BigInt(this.width)));
  }

  /** Toggles each `hash` of a query. */
  async toggleAll(hashes: string): Promise<void> {
    const [a, b, c] = PRIMES.map((prime) => `${prime}::ubigint`);
    const places = PARTS.map(
      (shift, part) => `${part * this.width} + ((hash >> ${shift}) % ${this.width})::integer as cell_${part}`,
    );
    const cells = await engine.rows<{ cell: number; hash: string; checks: string }>(`
      select coalesce(cell_0, cell_1, cell_2) as cell, bit_xor(hash)::varchar as hash, bit_xor(checks)::varchar as checks
      from (select hash, (hash % ${a}) * (hash % ${b}) % ${c} as checks, ${places.join(', ')} from (${hashes}))
      group by grouping sets (cell_0, cell_1, cell_2)`);
    for (const { cell, hash, checks } of cells) this.toggle(cell, BigInt(hash), Number(checks));
  }
}

/** `isWide` if its table cannot just be read whole when the sketch fails. */
export async function sketchOf(hashes: string, rows: number, isWide: boolean): Promise<string> {
  const cells = new Cells(Buffer.alloc((isWide ? wideWidthFor : widthFor)(rows) * PARTS.length * CELL_BYTES));
  await cells.toggleAll(hashes);
  return cells.bytes.toString('base64');
}

const bitsOf = (hash: bigint, check = checkOf(hash)): bigint => (hash << 32n) | BigInt(check);

/** Those of the suspects that add up to a cell's bits, by Gaussian elimination. Undefined if none do. */
function culprits(suspects: readonly bigint[], bits: bigint): bigint[] | undefined {
  // Above its 96 bits, a row has one for each suspect that it is the sum of.
  const rows: [pivot: bigint, row: bigint][] = [];
  const reduced = (given: bigint): bigint => rows.reduce((sum, [pivot, row]) => (sum & pivot ? sum ^ row : sum), given);
  for (const [index, hash] of suspects.entries()) {
    const row = reduced(bitsOf(hash) | (1n << BigInt(96 + index)));
    if (BigInt.asUintN(96, row) === 0n) return undefined;
    rows.push([row & -row, row]);
  }
  const rest = reduced(bits);
  return BigInt.asUintN(96, rest) === 0n ? suspects.filter((_, index) => (rest >> BigInt(96 + index)) & 1n) : undefined;
}

/** Takes out of the cells those of the suspects that are in them. */
function takeOutSuspects(cells: Cells, suspects: readonly bigint[], found: Set<bigint>): void {
  let open = suspects;
  // Those that share a cell with an unknown hash, or with too many others, are settled in another part.
  for (let [turn, idle] = [0, 0]; idle < PARTS.length && open.length > 0; turn++) {
    const byCell = new Map<number, bigint[]>();
    for (const hash of open) {
      const cell = cells.placesOf(hash)[turn % PARTS.length] as number;
      if (!byCell.get(cell)?.push(hash)) byCell.set(cell, [hash]);
    }
    const left = [...byCell].flatMap(([cell, own]) => {
      const guilty = own.length > MAX_SUSPECTS ? undefined : culprits(own, bitsOf(...cells.at(cell)));
      for (const hash of guilty ?? []) {
        found.add(hash);
        for (const place of cells.placesOf(hash)) cells.toggle(place, hash, checkOf(hash));
      }
      return guilty ? [] : own;
    });
    [open, idle] = [left, left.length < open.length ? 0 : idle + 1];
  }
}

/**
 * The hashes that only the sketch or only the query has. Undefined if they are too many to tell. Those that the query
 * `suspects` gives may be any number.
 */
export async function differences(sketch: string, hashes: string, suspects?: string): Promise<bigint[] | undefined> {
  const cells = new Cells(Buffer.from(sketch, 'base64'));
  await cells.toggleAll(hashes);
  const found = new Set<bigint>();
  const listed = suspects ? await engine.rows<{ hash: string }>(`select hash::varchar as hash from (${suspects})`) : [];
  takeOutSuspects(
    cells,
    listed.map(({ hash }) => BigInt(hash)),
    found,
  );
  // Taking out a hash that is alone in its cell may leave others alone in theirs.
  const pending = Array.from({ length: cells.width * PARTS.length }, (_, cell) => cell);
  for (const cell of pending) {
    const [hash, check] = cells.at(cell);
    const places = cells.placesOf(hash);
    if (hash === 0n || check !== checkOf(hash) || !places.includes(cell) || found.has(hash)) continue;
    found.add(hash);
    for (const place of places) cells.toggle(place, hash, check);
    pending.push(...places);
  }
  return cells.bytes.some(Boolean) ? undefined : [...found];
}
