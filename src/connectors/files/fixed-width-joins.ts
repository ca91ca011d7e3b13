/** Tells a fixed-width line that holds several records from one whose fields name only a part of it. */

/** What each field holds if a record starts at `offset`. */
export type ShapeAt = (offset: number) => Shape;
type Shape = ('number' | 'text' | 'indented' | undefined)[];

/** Mainframes allow no longer record. */
const MAX_RECORD_LENGTH = 32_760;
const COMPARED_RECORDS = 12;
/** A header and a trailer may stand around a block of records. */
const MAX_LINES_OF_A_BLOCK = 3;

export function shapeOf(cells: readonly string[]): Shape {
  return cells.map((cell) => {
    if (!cell.trim()) return undefined;
    return /^ *[-+]?\d[\d.,:/-]* *$/.test(cell) ? 'number' : cell.startsWith(' ') ? 'indented' : 'text';
  });
}

function isAlike(a: Shape, b: Shape): boolean {
  const shared = a.flatMap((kind, index) => (kind && b[index] ? [kind === b[index]] : []));
  return 2 * shared.length >= a.length && shared.every(Boolean);
}

const range = (first: number, last: number): number[] =>
  Array.from({ length: Math.max(0, last - first + 1) }, (_, index) => first + index);

const classOf = (place = ' '): number => (place === ' ' ? 0 : place >= '0' && place <= '9' ? 1 : 2);

/** Whether digits and letters hardly ever stand where the record before has the other, in unnamed parts too. */
function linesUp(places: ArrayLike<string>, offset: number, size: number): boolean {
  const clashes = range(offset, offset + size - 1).filter(
    (at) => classOf(places[at]) * classOf(places[at - size]) === 2,
  );
  return clashes.length <= size / 10;
}

export class JoinedRecords {
  readonly #width: number;
  readonly #lines: number;
  readonly #shortest: number;
  readonly #longest: number;
  readonly #median: number;
  /** No ordinary line is longer. */
  readonly #usual: number;
  readonly #longerLines: number;
  readonly #hasOnlyMultiples: boolean;

  /** `counts` has the number of lines of each length, and `width` is where the last field ends. */
  constructor(counts: ReadonlyMap<number, number>, width: number) {
    const lengths = [...counts.keys()].sort((a, b) => a - b);
    const linesOf = (some: readonly number[]): number => some.reduce((sum, one) => sum + (counts.get(one) ?? 0), 0);
    this.#width = width;
    this.#lines = linesOf(lengths);
    [this.#shortest, this.#longest] = [lengths[0] ?? 0, lengths.at(-1) ?? 0];
    let passed = 0;
    this.#median =
      lengths.find((length) => {
        passed += linesOf([length]);
        return 2 * passed >= this.#lines;
      }) ?? 0;
    this.#usual = Math.max(width, this.#median);
    this.#longerLines = linesOf(lengths.filter((length) => length > this.#usual));
    this.#hasOnlyMultiples = this.#median >= width && lengths.every((length) => length % this.#median === 0);
  }

  /** The length of a line's first record, if others seem to follow it. */
  recordLength(places: ArrayLike<string>, shapeAt: ShapeAt): number | undefined {
    const { length } = places;
    const mayBeBlock =
      this.#lines === 1 ||
      (this.#lines <= MAX_LINES_OF_A_BLOCK && length === this.#longest && length > 2 * this.#usual);
    return this.#amongOthers(length, shapeAt) ?? (mayBeBlock ? this.#inBlock(places, shapeAt) : undefined);
  }

  #amongOthers(length: number, shapeAt: ShapeAt): number | undefined {
    const [shortest, median, usual] = [this.#shortest, this.#median, this.#usual];
    if (length <= usual) return undefined;
    if (this.#hasOnlyMultiples && shapeAt(usual).some(Boolean)) return usual;
    const first = shapeAt(0);
    // Where lengths vary freely, some are a multiple by chance.
    if (this.#longerLines > Math.max(2, this.#lines / 10)) return undefined;
    if (median === usual && length % usual === 0 && isAlike(first, shapeAt(usual))) return usual;
    // Lines that drop their last blanks end anywhere, and only a number shows where the next record starts.
    return range(Math.max(shortest, length - usual), Math.min(usual, length - shortest)).find((offset) => {
      const next = shapeAt(offset);
      return next.includes('number') && isAlike(first, next);
    });
  }

  /** Records may have a mark between them. If the last is cut short, it takes more of them to tell. */
  #inBlock(places: ArrayLike<string>, shapeAt: ShapeAt): number | undefined {
    const { length } = places;
    return range(this.#width, Math.min(MAX_RECORD_LENGTH, (length + 1) >> 1)).find((size) => {
      const isWhole = (length + 1) % size <= 1;
      const count = Math.min(Math.floor((length + 1) / size), COMPARED_RECORDS);
      if (!isWhole && count < 4) return false;
      const repeats = (record: number): boolean =>
        isAlike(shapeAt((record - 1) * size), shapeAt(record * size)) && linesUp(places, record * size, size);
      const later = range(1, count - 1);
      return isWhole ? 2 * later.filter(repeats).length >= later.length : later.every(repeats);
    });
  }
}
