import type { CsvPlan } from '../../../engine/inference/plan.js';
import { escapeRegExp } from '../../../support/messages.js';
import { shareKinds } from './top-rows.js';

export interface CsvRecord {
  /** An empty cell is null unless it was quoted. */
  cells: (string | null)[];
  /** The record as written, with its line end. */
  text: string;
  lineEnd: string;
  /** Whether it is plain RFC 4180, which DuckDB reads the same way. */
  isStrict: boolean;
  /** Why it could not be cut into cells. */
  fault?: string;
  /** The places of the cells that were marked as text. */
  textCells?: number[];
}

const LINE = /[^\r\n]*(\r\n|\r|\n|$)/y;
/** How Excel is told to keep a code's leading zeros. */
const TEXT_FORMULA = /^="([^"]*(?:""[^"]*)*)"$/;

export interface Dialect {
  /** In a spaced file, as people type one, the spaces after a delimiter are not part of the value. */
  isSpaced?: boolean;
  /** '' if no cell is quoted. Unless set it is `"`, which the file may not mean as a quote. */
  quote?: string;
  /** Whether `="007"` stands for the text 007. */
  hasTextFormulas?: boolean;
}

/** The grammar of one delimiter: as a parser for single records, and as a plan for the fast lane. */
export class CsvGrammar {
  readonly delimiter: string;
  readonly isSpaced: boolean;
  readonly quote: string;
  readonly #doubtsQuotes: boolean;
  readonly #hasTextFormulas: boolean;
  readonly #cell: RegExp;
  readonly #unclosed: RegExp;

  constructor(delimiter: string, { isSpaced = false, quote, hasTextFormulas = false }: Dialect = {}) {
    this.isSpaced = isSpaced;
    this.delimiter = delimiter;
    this.quote = quote ?? '"';
    this.#doubtsQuotes = quote === undefined;
    this.#hasTextFormulas = hasTextFormulas;
    const [mark, q] = [delimiter, this.quote].map((text) => escapeRegExp(text).replace('-', '\\-'));
    const opening = `${delimiter === ' ' ? '' : ' *'}${q || '(?!)'}`;
    const inside = q ? `[^${q}]*(?:${q}${q}[^${q}]*)*` : '';
    const quoted = `${opening}(${inside})${q}${delimiter === ' ' ? '' : ' *'}`;
    this.#cell = new RegExp(`(?:${quoted}|(?!${opening})([^${mark}\\r\\n]*))(${mark}|\\r\\n|\\r|\\n|$)`, 'y');
    this.#unclosed = new RegExp(`${opening}${inside}$`, 'y');
  }

  /** The record at `start`; undefined if more text is needed to tell where it ends. */
  parse(text: string, start: number, isFinal: boolean): CsvRecord | undefined {
    const { quote } = this;
    const cells: (string | null)[] = [];
    let isStrict = !this.isSpaced;
    for (let at = start; ; at = this.#cell.lastIndex) {
      this.#cell.lastIndex = at;
      const match = this.#cell.exec(text);
      if (!match) return this.#broken(text, start, at, isFinal);
      const [all, quoted, bare = '', after = ''] = match;
      if (quoted === undefined) {
        cells.push((this.isSpaced ? bare.trimStart() : bare) || null);
        isStrict &&= !quote || !bare.includes(quote);
      } else {
        cells.push(quoted.replaceAll(quote + quote, () => quote));
        isStrict &&= all.length === quoted.length + 2 + after.length;
      }
      if (after === this.delimiter) continue;
      const end = this.#cell.lastIndex;
      if (!isFinal && end === text.length && !after.endsWith('\n')) return undefined;
      return this.#checked({ cells, text: text.slice(start, end), lineEnd: after, isStrict });
    }
  }

  /** Undefined if no record can be strict. */
  plan(cells: CsvPlan['cells'], lineEnd: string): CsvPlan | undefined {
    return this.isSpaced ? undefined : { format: 'csv', delimiter: this.delimiter, quote: this.quote, lineEnd, cells };
  }

  /** A record in the quotes of RFC 4180, whatever this grammar's own are. */
  format(cells: readonly (string | null)[]): string {
    return cells.map((cell) => (cell === null ? '' : `"${cell.replaceAll('"', '""')}"`)).join(this.delimiter);
  }

  /** Whether a record shows that its file may have no quoting: among tabs or bars, a quote inside an unquoted cell. */
  hasBareQuote({ cells, text, isStrict }: CsvRecord): boolean {
    if (isStrict || !this.#doubtsQuotes || !'\t|'.includes(this.delimiter)) return false;
    const written = text.replace(/[\r\n]+$/, '').split(this.delimiter);
    return cells.some((cell) => cell !== null && /^ *[^ "].*"/.test(cell) && written.includes(cell));
  }

  /** Finds a cell in quotes that it could do without. */
  get needlessQuotes(): RegExp {
    const mark = escapeRegExp(this.delimiter);
    return new RegExp(`(?<![^${mark}\\r\\n])"[^"${mark}\\r\\n]+"(?![^${mark}\\r\\n])`);
  }

  #checked(record: CsvRecord): CsvRecord {
    const { cells, text } = record;
    const joined = this.#doubtsQuotes && cells.length > 1 ? this.#rowsJoinedIn(record) : 0;
    if (joined > 1) return { ...record, fault: `a quote joins ${joined} lines that each look like a whole row` };
    if (!this.#hasTextFormulas || !this.quote || !text.includes('="')) return record;
    const texts = cells.map((cell) => TEXT_FORMULA.exec(cell ?? '')?.[1]?.replaceAll('""', '"'));
    const textCells = texts.flatMap((found, index) => (found ? [index] : []));
    if (texts.every((found) => found === undefined)) return record;
    return { ...record, cells: cells.map((cell, index) => texts[index] ?? cell), isStrict: false, textCells };
  }

  /** Tabs and bars are rare in a value. Commas are not, so there the lines must also have the same kinds of values, and no space after one. */
  #rowsJoinedIn({ cells, text }: CsvRecord): number {
    const lines = text.split(/[\r\n]+/).filter(Boolean);
    const rows = lines.length > 1 ? lines.map((line) => line.split(this.delimiter)) : [];
    if (rows.length === 0 || rows.some((row) => row.length !== cells.length)) return 0;
    const unquoted = rows.map((row) => row.map((cell) => (cell.includes(this.quote) ? null : cell)));
    const isProse = !this.isSpaced && text.includes(`${this.delimiter} `);
    return '\t|'.includes(this.delimiter) || (!isProse && shareKinds(unquoted)) ? rows.length : 0;
  }

  #broken(text: string, start: number, cellStart: number, isFinal: boolean): CsvRecord | undefined {
    this.#unclosed.lastIndex = cellStart;
    const isUnclosed = this.#unclosed.test(text);
    LINE.lastIndex = cellStart;
    const lineEnd = LINE.exec(text)?.[1] ?? '';
    if (!isFinal && (isUnclosed || LINE.lastIndex === text.length)) return undefined;
    const fault = isUnclosed
      ? 'a quote is never closed'
      : 'a quoted value is followed by more text, or a quote inside it is not doubled';
    return { cells: [], text: text.slice(start, LINE.lastIndex), lineEnd, isStrict: false, fault };
  }
}

export function linesIn({ text }: CsvRecord): number {
  return text.match(/\r\n|\r|\n/g)?.length ?? 1;
}

export function isBlank({ cells, fault, text, lineEnd }: CsvRecord): boolean {
  // Some older exporters end a file with Ctrl-Z.
  if (text === `\x1a${lineEnd}`) return true;
  const isOneQuotedValue = cells.length === 1 && text.trim() !== '';
  return !fault && !isOneQuotedValue && cells.every((cell) => !cell?.trim());
}
