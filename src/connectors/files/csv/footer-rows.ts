import { DataError } from '../../../support/errors.js';
import { warn } from '../../../support/scope.js';
import type { ReadOptions } from '../options.js';
import type { CsvFile } from './file.js';
import { type CsvRecord, isBlank } from './grammar.js';
import { END_BYTES, eachRecord, lastRecords } from './search.js';
import { filledOf, isFilled, kindOf } from './top-rows.js';
import { saysLogEntry, saysNote, saysPageNumber, saysStamp } from './wording.js';

/** Finds the notes below a table, such as `Page 1 of 1`, which a spreadsheet pads to look like rows. */

type Cells = CsvRecord['cells'];
type Verdict = 'footer' | 'unclear' | undefined;

const MAX_FOOTER_ROWS = 20;
const SAMPLE_ROWS = 100;

const wordsIn = (text: string): number => text.split(/\s+/).length;
const isValue = (text: string): boolean => kindOf(text) !== undefined || /^\S*\d\S*$/.test(text);

/** Whether a row says little enough to be part of a footer. */
function mayBeNote(cells: Cells, width: number): boolean {
  const texts = filledOf(cells);
  if (texts.length === 1 && width > 1) return true;
  return texts.length <= 3 && saysNote(texts.join(' '));
}

/** A footer is worded as one and cannot be a row. With only one of those signs, it is unclear. */
function judge(cells: Cells, above: readonly Cells[], width: number): Verdict {
  const texts = filledOf(cells);
  const [first = '', text] = [texts[0], texts.join(' ')];
  const column = cells.findIndex(isFilled);
  const peers = filledOf(above.map((row) => row[column] ?? null));
  const isAmongValues = peers.length > 0 && peers.every(isValue) && !isValue(first);
  const isEmptiest = above.length > 0 && above.every((row) => filledOf(row).length > texts.length);
  if (saysNote(text) && !peers.some((peer) => saysNote(peer))) {
    const isSparse = texts.length === 1 || texts.length * 2 <= width;
    const isOdd = isAmongValues || (isEmptiest && !saysLogEntry(text));
    if (saysStamp(text) ? isOdd : isSparse && isEmptiest && isAmongValues) return 'footer';
    if (isEmptiest || isAmongValues || (isSparse && saysStamp(text))) return 'unclear';
  }
  if (texts.length > 1 || !isEmptiest) return undefined;
  // A name or a title of a few words has capitals on most of them.
  const isSentence = wordsIn(text) > 5 || (text.match(/ \p{Ll}{3}/gu)?.length ?? 0) > 1;
  const isProse = isSentence && wordsIn(text) > 2 * Math.max(1, ...peers.map(wordsIn)) + 1;
  const hasOddFigure = (wordsIn(text) > 2 || kindOf(text) === 'date') && /\d/.test(text) && !/\d/.test(peers.join());
  return isAmongValues || isProse || hasOddFigure ? 'unclear' : undefined;
}

/** A verdict for each of a table's last rows. Whatever follows a footer is at least unclear. */
function judgeAll(last: readonly Cells[], sample: readonly Cells[], width: number): Verdict[] {
  const above = sample.filter((cells) => !isPageNumber(cells));
  let hasBegun = false;
  return last.map((cells) => {
    const verdict = judge(cells, above, width) ?? (hasBegun ? 'unclear' : undefined);
    if (verdict) hasBegun = true;
    else above.push(cells);
    return verdict;
  });
}

const isPageNumber = (cells: Cells): boolean => saysPageNumber(filledOf(cells).join(' '));

/** Whether a file's last lines could be a footer. Most often, a look at one line tells. */
function mayEndInFooter({ layout: { grammar, header, firstRows } }: CsvFile, end: Buffer): boolean {
  const last: Cells[] = [];
  let hasRowAbove = false;
  for (const cells of lastRecords(end, grammar)) {
    hasRowAbove = last.length === MAX_FOOTER_ROWS || !mayBeNote(cells, header.length);
    if (hasRowAbove) break;
    last.unshift(cells);
  }
  if (!hasRowAbove && end.length >= END_BYTES) return true;
  if (last.length === 0) return false;
  const sample = firstRows.slice(0, firstRows.findLastIndex((cells) => !mayBeNote(cells, header.length)) + 1);
  return judgeAll(last, sample, header.length).some(Boolean);
}

interface Found {
  line: number;
  verdict: Verdict;
  /** Whether the survey asks about it anyway, as of a row that is too short, does not fit or follows an empty one. */
  isOthersDoubt: boolean;
}

async function search(file: CsvFile, { emptyRows, shortRows }: ReadOptions): Promise<Found[]> {
  const width = file.layout.header.length;
  const sample: Cells[] = [];
  const pages: Found[] = [];
  const last: (Omit<Found, 'verdict'> & { cells: Cells })[] = [];
  let [isAfterGap, hasEnded] = [false, false];
  const keepAsRows = (count: number): void => {
    for (const { cells, line } of last.splice(0, count)) {
      if (isPageNumber(cells)) pages.push({ line, verdict: 'footer', isOthersDoubt: false });
      else if (sample.length < SAMPLE_ROWS) sample.push(cells);
    }
  };
  const onRecord = (record: CsvRecord, line: number): void => {
    if (hasEnded || record.fault) return;
    const { cells } = record;
    if (isBlank(record)) {
      isAfterGap = sample.length + last.length > 0;
      hasEnded = isAfterGap && emptyRows === 'end';
      return;
    }
    const isShort = cells.length < width && shortRows !== 'pad';
    const isNote = mayBeNote(cells, width);
    const isMisfit = isNote && file.table.profiles.some((profile, column) => profile.misfit(cells[column] ?? ''));
    const isOthersDoubt = isShort || isMisfit || (isAfterGap && emptyRows === undefined && width > 1);
    last.push({ cells, line, isOthersDoubt });
    if (isNote) keepAsRows(Math.max(0, last.length - MAX_FOOTER_ROWS));
    else {
      keepAsRows(last.length);
      isAfterGap = false;
    }
  };
  await eachRecord(file, onRecord, () => hasEnded);
  const cells = last.map((row) => row.cells);
  const verdicts = judgeAll(cells, sample, width);
  const found = last.map((row, index) => ({ ...row, verdict: verdicts[index] })).filter(({ verdict }) => verdict);
  // A report that ends in a page number has one below each page.
  return cells.some((row, index) => verdicts[index] && isPageNumber(row)) ? [...pages, ...found] : found;
}

/** The lines on which the rows to leave out start, in order. */
export async function footerLines(file: CsvFile, options: ReadOptions): Promise<number[]> {
  if (options.footerRows === 'keep') return [];
  const isAsked = options.footerRows === 'skip';
  if (file.end ? !mayEndInFooter(file, file.end) : !isAsked) return [];
  const found = await search(file, options);
  if (isAsked) return found.map(({ line }) => line);
  const doubt = found.find(({ verdict }) => verdict === 'unclear');
  if (doubt && !doubt.isOthersDoubt) throw unclear(file, doubt);
  const lines = found.filter(({ verdict }) => verdict === 'footer').map(({ line }) => line);
  const [first] = lines;
  if (first)
    warn(
      `${file.source.label}:${file.source.lineOf?.(first) ?? first}: the footer is left out; set footer_rows to confirm or change that`,
    );
  return lines;
}

/** The end of a compressed file is seen only once it has been surveyed, too late to leave a row out. */
export async function refuseLateFooter(file: CsvFile, end: Buffer, options: ReadOptions): Promise<void> {
  if (options.footerRows || !mayEndInFooter(file, end)) return;
  const first = (await search(file, options)).find(({ isOthersDoubt }) => !isOthersDoubt);
  if (first) throw unclear(file, first);
}

function unclear({ source }: CsvFile, { line }: Found): DataError {
  return new DataError('this line could be a footer, or a row with few values', {
    place: { file: source.label, line: source.lineOf?.(line) ?? line },
    hint: 'Set footer_rows to skip if it is a footer, or to keep if it is data.',
  });
}
