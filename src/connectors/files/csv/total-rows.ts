import { DataError } from '../../../support/errors.js';
import { escapeRegExp, excerpt } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';
import type { ReadOptions } from '../options.js';
import type { CsvFile } from './file.js';
import { type CsvGrammar, type CsvRecord, isBlank } from './grammar.js';
import { END_BYTES, eachRecord, lastRecords } from './search.js';
import { filledOf, isFilled } from './top-rows.js';

/** Finds the rows that hold the sums of others, and would be counted twice if they were read as data. */

const WORD =
  'totals?|totaal|totale|totalt|totaux|sum|summe|summa|suma|somme|gesamt|gesamtsumme|gesamtergebnis|insgesamt|zwischensumme|razem|celkem|итого|всего|合計|合计|总计|小計|합계';
const LABEL = `(?:grand |overall |sub[- ]?|sous-)?(?:${WORD})(?: général| general| geral)?`;
const PLAIN_LABEL = new RegExp(`^[\\s*]*${LABEL}[\\s:*]*$`, 'iu');
/** Such as `East total` and `Total for May`, but also `Total Recall`. */
const ANY_LABEL = new RegExp(`^[\\s*]*(?:${LABEL}(?:[\\s:(].{0,40})?|.{1,40}\\s${LABEL}[\\s:*]*)$`, 'iu');
/** One word, which may also be a name. */
const BARE_LABEL = new RegExp(`^\\s*(?:${WORD})\\s*$`, 'iu');
/** What pandas calls a margin. It is too common a value to count anywhere but at the start of the last row. */
const MARGIN = /^\s*all\s*$/i;
const ANY_WORD = new RegExp(WORD, 'gi');
const START_BYTES = 2 ** 16;
/** How many of the last rows with numbers are looked at for a label, and how many rows in all. */
const [LAST_FIGURE_ROWS, LAST_ROWS] = [5, 30];

/** Most files have none of the words, and are spared the milliseconds that the longer pattern takes to compile. */
const isLabel = (cell: string | null): boolean =>
  cell !== null && cell.length < 80 && cell.search(ANY_WORD) >= 0 && ANY_LABEL.test(cell);

/** Whether some text of a file's rows has a cell that could be a label. */
function mayHoldTotals(text: string, { delimiter, quote }: CsvGrammar): boolean {
  const separator = new RegExp(`[\r\n${escapeRegExp(quote + delimiter).replace('-', '\\-')}]`);
  for (const { index } of text.matchAll(ANY_WORD)) {
    const before = text.slice(Math.max(0, index - 60), index).split(separator);
    if (ANY_LABEL.test(`${before.at(-1)}${text.slice(index, index + 60).split(separator, 1)}`)) return true;
  }
  return false;
}

/** As `mayHoldTotals`, for a file's last rows with numbers. The very last may also lack its label. */
function mayEndInTotals(end: Buffer, grammar: CsvGrammar): boolean {
  let [rows, figureRows, isOddOneOut] = [0, 0, false];
  for (const cells of lastRecords(end, grammar)) {
    if (cells.some((cell) => /\d/.test(cell ?? ''))) {
      if (figureRows < LAST_FIGURE_ROWS && cells.some(isLabel)) return true;
      if (figureRows === 0 && MARGIN.test(cells[0] ?? '')) return true;
      if (!cells[0]?.trim()) isOddOneOut = figureRows === 0;
      figureRows++;
    }
    if (++rows === LAST_ROWS || (figureRows >= LAST_FIGURE_ROWS && !isOddOneOut)) return isOddOneOut;
  }
  // Too few rows were in sight, among empty or very long ones.
  return isOddOneOut || end.length >= END_BYTES;
}

const belowHeader = (bytes: Buffer): string => bytes.toString().replace(/^[^\r\n]*/, '');

/** A search parses every cell, so a large file gets one only if it shows totals near its start or end. */
async function showsSigns(file: CsvFile): Promise<boolean> {
  const { content, end } = file;
  const { grammar } = file.layout;
  if (content) return mayHoldTotals(belowHeader(content), grammar) || mayEndInTotals(content, grammar);
  const first = file.start.subarray(0, START_BYTES);
  const start = first.subarray(0, first.lastIndexOf('\n') + 1);
  if (mayHoldTotals(belowHeader(start), grammar)) {
    const { labelled, sums } = await search({ ...file, content: start }, false);
    if (sums.length > 0 || labelled[0]?.line === file.layout.firstDataLine) return true;
  }
  return end !== undefined && mayEndInTotals(end, grammar);
}

/** The lines on which the rows to leave out start, in order. */
export async function totalLines(file: CsvFile, { totalRows }: ReadOptions): Promise<number[]> {
  if (totalRows === 'keep' || file.layout.header.length < 2) return [];
  if (totalRows === undefined && !(await showsSigns(file))) return [];
  const { labelled, sums } = await search(file, totalRows === 'skip');
  if (totalRows === 'skip') return [...new Set([...labelled, ...sums].map(({ line }) => line))].sort((a, b) => a - b);
  const [first, second] = sums;
  if (!first) return [];
  const isPlain = [PLAIN_LABEL, MARGIN].some((label) => label.test(first.label ?? ''));
  if (second || !first.isOuter || first.match !== 'all' || first.hasOwnValue || !isPlain) throw unclear(file, first);
  const line = file.source.lineOf?.(first.line) ?? first.line;
  warn(
    `${file.source.label}:${line}: ${candidateLabel(first)} holds the sum of the others, and is left out; set total_rows to confirm or change that`,
  );
  return [first.line];
}

/** The end of a compressed file is seen only once it has been surveyed, too late to leave a row out. */
export async function refuseLateTotals(file: CsvFile, end: Buffer, { totalRows }: ReadOptions): Promise<void> {
  if (totalRows || !mayEndInTotals(end, file.layout.grammar)) return;
  const [first] = (await search(file, false)).sums;
  if (first) throw unclear(file, first);
}

const candidateLabel = ({ label }: Candidate): string => (label ? `the row ${excerpt(label.trim())}` : 'the last row');

function unclear({ source }: CsvFile, row: Candidate): DataError {
  return new DataError(`${candidateLabel(row)} looks like a total of other rows, which a sum would count twice`, {
    place: { file: source.label, line: source.lineOf?.(row.line) ?? row.line },
    hint: 'Set total_rows to skip or keep.',
  });
}

/** How many of a row's figures are the sums of their columns. An average, or a rank, leaves it at `some`. */
type Match = 'all' | 'some' | undefined;

interface Candidate {
  line: number;
  label?: string;
  /** Whether it is the first or the last of the rows that hold numbers. */
  isOuter?: boolean;
  match?: Match;
  /** Whether it has an id or a date that the row above lacks, as the row of a company named Total would. */
  hasOwnValue?: boolean;
}

/** Two for each cell, as read with a decimal point and with a decimal comma. */
type Figures = ({ value: number; step: number } | undefined)[];

/** With any sign of a currency or a unit. */
const FIGURE = /^(?:[A-Z]{3} )?[-−(\s\p{Sc}]*\d[\d.,'’\s]*[-)\s\p{Sc}%]*(?:\p{L}{1,3}\s*)?$/u;
const DURATION = /^\s*(\d+):([0-5]\d)(?::([0-5]\d))?\s*$/;

function figuresOf(cells: CsvRecord['cells']): Figures {
  const figures: Figures = [];
  for (const [column, cell] of cells.entries()) {
    const [, hours, minutes, seconds = 0] = DURATION.exec(cell ?? '') ?? [];
    if (hours) figures[2 * column] = { value: 3600 * Number(hours) + 60 * Number(minutes) + Number(seconds), step: 0 };
    if (!cell || !FIGURE.test(cell)) continue;
    for (const [reading, others] of [/[^\d.]/g, /[^\d,]/g].entries()) {
      const [whole, fraction = ''] = cell.replace(others, '').split(/[.,]/);
      const value = Number(`${/[-−(]/.test(cell) ? '-' : ''}${whole}.${fraction}`);
      figures[2 * column + reading] = { value, step: fraction ? 10 ** -fraction.length : 0 };
    }
  }
  return figures;
}

class Sums {
  rows = 0;
  readonly #values: number[] = [];

  add(figures: Figures): void {
    this.rows++;
    figures.forEach((figure, index) => {
      this.#values[index] = (this.#values[index] ?? 0) + (figure?.value ?? 0);
    });
  }

  /** One row above may share a year or a flag by chance, so then only a match of all counts. */
  match(figures: Figures): Match {
    const columns = new Set(figures.flatMap((figure, index) => (figure?.value ? index >> 1 : [])));
    const summed = [...columns].filter(
      (column) => this.#isSum(figures, 2 * column) || this.#isSum(figures, 2 * column + 1),
    );
    if (summed.length === 0) return undefined;
    return summed.length === columns.size ? 'all' : this.rows > 1 ? 'some' : undefined;
  }

  /** A figure that is off by no more than rounding each row may cause, as 100 is from 33 + 33 + 33, leaves a doubt. */
  nearMatch(figures: Figures): Match {
    const isNear = figures.some((figure, index) => {
      const sum = this.#values[index];
      if (!figure || !sum || this.rows < 2) return false;
      return Math.abs(sum - figure.value) <= Math.min(((figure.step || 1) * (this.rows + 1)) / 2, Math.abs(sum) / 25);
    });
    return isNear ? 'some' : undefined;
  }

  /** Give or take the rounding of what a spreadsheet shows. */
  #isSum(figures: Figures, index: number): boolean {
    const [figure, sum] = [figures[index], this.#values[index]];
    if (!figure || !sum) return false;
    const rounding = Math.min(figure.step * Math.sqrt(this.rows), Math.abs(sum) / 500);
    return Math.abs(sum - figure.value) <= rounding + Math.abs(sum) * 1e-11;
  }
}

/** Whether a row has words, an id or a date beside its label, and lacks none that the row above has. */
function readsAsRecord(cells: CsvRecord['cells'], label: number, figures: Figures, above: CsvRecord['cells']): boolean {
  const others = (row: CsvRecord['cells']): CsvRecord['cells'] =>
    row.filter((_, column) => column !== label && !figures[2 * column]);
  const words = others(above).filter((cell) => isFilled(cell) && !FIGURE.test(cell));
  return filledOf(others(cells)).length >= Math.max(1, words.length);
}

/** The rows with a label, and those that hold sums or end the table as a total does. Unless `wantsAll`, it may stop at two of the latter. */
async function search(file: CsvFile, wantsAll: boolean): Promise<Record<'labelled' | 'sums', Candidate[]>> {
  const [labelled, sums]: [Candidate[], Candidate[]] = [[], []];
  const all = new Sums();
  /** The rows since the last label. */
  let group = new Sums();
  let top: [Candidate, Figures] | undefined;
  let last: Candidate | undefined;
  let above: CsvRecord['cells'] = [];
  /** The latest row with figures, if it counts as a total should it be the last. */
  let closing: Candidate | undefined;
  let hasUnnamedRows = false;
  const onRecord = (record: CsvRecord, line: number): void => {
    if (isBlank(record)) return;
    const { cells } = record;
    const at = cells.findIndex(isLabel);
    // A sum stands to the right of its label.
    const figures = figuresOf(cells).fill(undefined, 0, 2 * (at + 1));
    const row: Candidate = { line, label: cells[at] ?? undefined };
    if (at >= 0)
      row.hasOwnValue = cells.some(
        (cell, column) => /\d/.test(cell ?? '') && !figures[2 * column] && cell !== above[column],
      );
    const hasFigures = figures.some(Boolean);
    const isMargin = at < 0 && MARGIN.test(cells[0] ?? '');
    const isRecord = (at >= 0 || isMargin) && readsAsRecord(cells, Math.max(at, 0), figures, above);
    above = cells;
    if (hasFigures) [last, closing] = [row, undefined];
    if (isMargin && !isRecord && all.rows > 1) {
      const match = all.match(figures);
      if (match) closing = { line, label: cells[0] ?? undefined, match, isOuter: true };
    }
    if (row.label !== undefined && hasFigures) {
      if (PLAIN_LABEL.test(row.label)) labelled.push(row);
      // Without a plain label, equalling one other row is no sign.
      if (all.rows > 1 || PLAIN_LABEL.test(row.label))
        row.match = all.match(figures) ?? group.match(figures) ?? all.nearMatch(figures);
      if (row.match) sums.push(row);
      else if (all.rows === 0) top ??= [row, figures];
      // It may hold averages or distinct counts, or leave out hidden rows.
      else if (all.rows > 1 && PLAIN_LABEL.test(row.label) && !(isRecord && BARE_LABEL.test(row.label))) closing = row;
      if (row.match || PLAIN_LABEL.test(row.label) || top?.[0] === row) {
        group = new Sums();
        return;
      }
    }
    const isUnnamed = !cells[0]?.trim();
    // A row with words may equal the sum of a few others by chance.
    const isTelling = (): boolean =>
      all.rows > (cells.every((cell, column) => !cell?.trim() || figures[2 * column]) ? 1 : 3);
    if (isUnnamed && !hasUnnamedRows && isTelling() && all.match(figures)) closing = row;
    hasUnnamedRows ||= isUnnamed;
    for (const sum of [all, group]) sum.add(figures);
  };
  if (!(await eachRecord(file, onRecord, () => sums.length > 1 && !wantsAll))) return { labelled, sums };
  if (last) last.isOuter = true;
  const match = top && (all.match(top[1]) ?? all.nearMatch(top[1]));
  if (top && match) sums.unshift({ ...top[0], isOuter: true, match });
  return { labelled, sums: closing ? [...sums, closing] : sums };
}
