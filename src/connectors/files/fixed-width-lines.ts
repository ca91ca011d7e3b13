import { byteLength } from '../../support/decode.js';
import { JoinedRecords, type ShapeAt, shapeOf } from './fixed-width-joins.js';

/** Cuts fixed-width lines into cells. All of a file's lines are surveyed first, since one alone does not show its form. */

export interface Field {
  name: string;
  /** From 0, with `end` left out. */
  start: number;
  end: number;
}

const UNITS = ['characters', 'bytes'] as const;
type Unit = (typeof UNITS)[number];

export interface CutLine {
  cells: (string | null)[];
  fault?: string;
  /** How to mend the fault, where no option does. */
  remedy?: string;
  /** Set if the line seems to have lost its end. */
  shortfall?: string;
}

/** A line's text, or one item for each of its places, which is '' for the later bytes of a letter. */
type Places = string | string[];

const textAt = (places: Places, start: number, end?: number): string =>
  typeof places === 'string' ? places.slice(start, end) : places.slice(start, end).join('');

/** What some lines have in common when they are measured in one unit. */
class Evidence {
  lines = 0;
  shortest = Infinity;
  longest = 0;
  /** How values sit in their fields: each first and last place, with whether it is blank. */
  readonly edges = new Set<number>();

  add(places: Places, fields: readonly Field[]): void {
    this.lines++;
    this.shortest = Math.min(this.shortest, places.length);
    this.longest = Math.max(this.longest, places.length);
    for (const { start, end } of fields) {
      if (!textAt(places, start, end).trim()) continue;
      for (const edge of [start, end - 1]) this.edges.add(2 * edge + Number((places[edge] ?? ' ') === ' '));
    }
  }
}

export class LineLayout {
  readonly #fields: readonly Field[];
  readonly #encoding: string;
  readonly #coversLine: boolean;
  readonly #width: number;
  /** The lines in which both units agree, and the others in each unit. */
  readonly #plain = new Evidence();
  readonly #others = { characters: new Evidence(), bytes: new Evidence() };
  /** How many lines have each length. */
  readonly #lengths = { characters: new Map<number, number>(), bytes: new Map<number, number>() };
  readonly #joined: Partial<Record<Unit, JoinedRecords>> = {};
  #fullLines = 0;
  /** How many have text after the last field. */
  #longLines = 0;
  /** Whether the file keeps the blanks at the end of a line. */
  #isPadded = false;

  constructor(fields: readonly Field[], encoding: string, coversLine: boolean) {
    [this.#fields, this.#encoding, this.#coversLine] = [fields, encoding, coversLine];
    this.#width = Math.max(...fields.map(({ end }) => end));
  }

  survey(text: string): void {
    const [characters, bytes] = [this.#places(text, 'characters'), this.#places(text, 'bytes')];
    for (const unit of UNITS) {
      const { length } = unit === 'bytes' ? bytes : characters;
      this.#lengths[unit].set(length, (this.#lengths[unit].get(length) ?? 0) + 1);
    }
    if (characters.length === bytes.length) this.#plain.add(characters, this.#fields);
    else {
      this.#others.characters.add(characters, this.#fields);
      this.#others.bytes.add(bytes, this.#fields);
    }
    if (bytes.length < this.#width) return;
    this.#fullLines++;
    if (textAt(characters, this.#width).trim()) this.#longLines++;
    this.#isPadded ||= text.endsWith(' ');
  }

  /** What the widths count; undefined if the lines do not tell. */
  get unit(): Unit | undefined {
    const [plain, { characters, bytes }] = [this.#plain, this.#others];
    if (bytes.lines === 0) return 'characters';
    const full = this.#coversLine ? this.#width : Math.max(this.#width, plain.longest);
    const isEven = ({ shortest, longest }: Evidence): boolean => shortest === full && longest === full;
    if (isEven(characters) || (this.#coversLine && bytes.longest > full)) return 'characters';
    if (isEven(bytes) && plain.shortest >= full) return 'bytes';
    // The lines differ in length, so only the way that values line up with their fields can speak for bytes.
    const strays = ({ edges }: Evidence): number => [...edges].filter((at) => !plain.edges.has(at)).length;
    return (plain.lines > 0 && strays(bytes) < strays(characters)) ||
      (bytes.longest === full && strays(bytes) === strays(characters))
      ? undefined
      : 'characters';
  }

  cut(text: string, unit: Unit): CutLine {
    const places = this.#places(text, unit);
    const cells = this.#fields.map(({ start, end }) => textAt(places, start, end).trim() || null);
    const size = places.length > this.#width && !this.#coversLine ? this.#recordLength(text) : undefined;
    if (!size) return { cells, fault: this.#faultOf(places), shortfall: this.#shortfallOf(places) };
    return {
      cells,
      fault: `the line seems to hold several records, the first of length ${size}`,
      remedy: `Give each record its own line. If this is one record, add a field that ends at ${places.length}`,
    };
  }

  /** In either unit, since lines that are joined do not show which one counts. */
  #recordLength(text: string): number | undefined {
    for (const unit of this.#others.bytes.lines > 0 ? UNITS : UNITS.slice(0, 1)) {
      const places = this.#places(text, unit);
      const shapeAt: ShapeAt = (offset) =>
        shapeOf(this.#fields.map(({ start, end }) => textAt(places, offset + start, offset + end)));
      this.#joined[unit] ??= new JoinedRecords(this.#lengths[unit], this.#width);
      const size = this.#joined[unit].recordLength(places, shapeAt);
      if (size) return size;
    }
    return undefined;
  }

  #faultOf(places: Places): string | undefined {
    const width = this.#width;
    if (textAt(places, 0, width).includes('\t')) return 'the line has a tab, so the places of its fields are unknown';
    // Where most lines end with the last field, a digit after its last one belongs to the same number.
    const overruns = /^\d\d$/.test(textAt(places, width - 1, width + 1)) && 2 * this.#longLines <= this.#fullLines;
    if (overruns || (this.#coversLine && textAt(places, width).trim()))
      return `the line goes on after the last field, which ends at ${width}`;
    const split = this.#fields.find(({ start }) => places[start] === '');
    return split && `the field "${split.name}" starts inside a letter's bytes`;
  }

  /** Many files drop a line's last blanks, so a short line is malformed only if more than blanks seems to be missing. */
  #shortfallOf(places: Places): string | undefined {
    const { length } = places;
    if (length >= this.#width) return undefined;
    const lines = this.#plain.lines + this.#others.bytes.lines;
    const field = this.#fields.find(({ start, end }) => start < length && length < end);
    const rest = field ? textAt(places, field.start) : '';
    const endsInNumber = /^ *[-+]?\d[\d.,/-]*$/.test(rest) && (rest.startsWith(' ') || 2 * this.#fullLines >= lines);
    if (!endsInNumber && !this.#isPadded) return undefined;
    return `the line is cut short: it ends at ${length}, and its last field at ${this.#width}`;
  }

  #places(text: string, unit: Unit): Places {
    if (!/[^\0-\x7f]/.test(text)) return text;
    if (unit === 'characters' || /^utf-?(16|32)/i.test(this.#encoding)) return [...text];
    return [...text].flatMap((letter) =>
      letter < '\x80' ? letter : [letter, ...Array<string>(byteLength(letter, this.#encoding) - 1).fill('')],
    );
  }
}
