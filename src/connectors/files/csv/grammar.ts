import type { CsvPlan } from '../../../engine/inference/plan.js';
import { escapeRegExp } from '../../../support/messages.js';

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
}

const LINE = /[^\r\n]*(\r\n|\r|\n|$)/y;
const QUOTED = '"([^"]*(?:""[^"]*)*)"';

/** The grammar of one delimiter: as a parser for single records, and as a plan for the fast lane. */
export class CsvGrammar {
  readonly delimiter: string;
  readonly isSpaced: boolean;
  readonly #cell: RegExp;
  readonly #unclosed = / *"[^"]*(?:""[^"]*)*$/y;

  /** In a `spaced` file, as people type one, the spaces after a delimiter are not part of the value. */
  constructor(delimiter: string, spaced = false) {
    this.isSpaced = spaced;
    this.delimiter = delimiter;
    const mark = escapeRegExp(delimiter).replace('-', '\\-');
    const pad = delimiter === ' ' ? '' : ' *';
    this.#cell = new RegExp(`(?:${pad}${QUOTED}${pad}|(?!${pad}")([^${mark}\\r\\n]*))(${mark}|\\r\\n|\\r|\\n|$)`, 'y');
  }

  /** The record at `start`; undefined if more text is needed to tell where it ends. */
  parse(text: string, start: number, isFinal: boolean): CsvRecord | undefined {
    const cells: (string | null)[] = [];
    let isStrict = !this.isSpaced;
    for (let at = start; ; at = this.#cell.lastIndex) {
      this.#cell.lastIndex = at;
      const match = this.#cell.exec(text);
      if (!match) return this.#broken(text, start, at, isFinal);
      const [all, quoted, bare = '', after = ''] = match;
      cells.push(
        quoted === undefined ? (this.isSpaced ? bare.trimStart() : bare) || null : quoted.replaceAll('""', '"'),
      );
      isStrict &&= quoted === undefined ? !bare.includes('"') : all.length === quoted.length + 2 + after.length;
      if (after === this.delimiter) continue;
      const end = this.#cell.lastIndex;
      if (!isFinal && end === text.length && !after.endsWith('\n')) return undefined;
      return { cells, text: text.slice(start, end), lineEnd: after, isStrict };
    }
  }

  /** Undefined if no record can be strict. */
  plan(cells: CsvPlan['cells'], lineEnd: string): CsvPlan | undefined {
    return this.isSpaced ? undefined : { format: 'csv', delimiter: this.delimiter, lineEnd, cells };
  }

  format(cells: readonly (string | null)[]): string {
    return cells.map((cell) => (cell === null ? '' : `"${cell.replaceAll('"', '""')}"`)).join(this.delimiter);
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
  const isQuotedEmptyValue = cells.length === 1 && cells[0] === '';
  return !fault && !isQuotedEmptyValue && cells.every((cell) => !cell?.trim());
}
