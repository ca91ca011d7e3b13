import { DataError } from '../../../support/errors.js';
import { excerpt } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';
import type { ReadOptions } from '../options.js';
import type { SourceFile } from '../source.js';
import { CsvGrammar, type CsvRecord, isBlank, linesIn } from './grammar.js';
import {
  headsLists,
  hintsAtData,
  isYear,
  mayBeTitle,
  nameShare,
  namesMore,
  namesValues,
  readsAsData,
  unitsIn,
} from './top-rows.js';

/** Where a file's table is, found from its first records. */
export interface CsvLayout {
  grammar: CsvGrammar;
  /** The header's cells, trimmed; '' where one is blank. */
  header: string[];
  firstDataLine: number;
  /** Some rows from the top, down to the first empty one. */
  firstRows: CsvRecord['cells'][];
  lineEnd: string;
  /** Whether the only thing above the rows is a plain header. */
  hasPlainTop: boolean;
  /** Whether any other file with the same first line has this layout too. */
  isSettledByHeader: boolean;
}

type Sampled = CsvRecord & { line: number };

const DELIMITERS = [',', ';', '\t', '|'];
const SAMPLE_RECORDS = 100;
const MAX_WIDE_TITLES = 4;

const filled = (record: CsvRecord): number => record.cells.filter((cell) => cell?.trim()).length;

/** The rows that can be compared with a header. */
const cellsOf = (records: readonly CsvRecord[]): CsvRecord['cells'][] =>
  records.filter(({ fault }) => !fault).map(({ cells }) => cells);

function sample(text: string, isFinal: boolean, grammar: CsvGrammar, firstLine: number): Sampled[] {
  const records: Sampled[] = [];
  for (let at = 0, line = 1; at < text.length && records.length < SAMPLE_RECORDS; ) {
    const record = grammar.parse(text, at, isFinal);
    if (!record) break;
    if (line >= firstLine && !isBlank(record)) records.push({ ...record, line });
    at += record.text.length;
    line += linesIn(record);
  }
  return records;
}

/** The place of the first record that is about as full as the table's rows, or -1. */
function firstFull(records: readonly Sampled[]): number {
  const typical = records.map(filled).sort((a, b) => a - b)[Math.floor(records.length * 0.75)] ?? 0;
  return records.findIndex((record) => filled(record) >= 2 && filled(record) * 2 > typical);
}

/** How many records stand above the header: they are much emptier than the table, whose first row reads as names. */
function titleCount(records: readonly Sampled[]): number {
  const index = firstFull(records);
  const [header, ...rows] = records.slice(index);
  if (index <= 0 || !header) return 0;
  const readsAsNames =
    header.cells.every((cell) => !/^\s*-?\d[\d.,:/ -]*$/.test(cell ?? '') || isYear(cell ?? '')) &&
    !readsAsData(header.cells, cellsOf(rows));
  const matching = rows.filter((row) => row.cells.length === header.cells.length).length;
  return readsAsNames && matching > 0 && matching * 2 >= rows.length ? index : 0;
}

/** The place of the first record that follows an empty line, or -1. */
function firstAfterGap(records: readonly Sampled[]): number {
  return records.findIndex(({ line }, at) => {
    const above = records[at - 1];
    return above && line > above.line + linesIn(above);
  });
}

/** Whether the first record heads one column, whose values hold the delimiter. A comma in them would have been quoted. */
function isOneColumn(records: readonly Sampled[], titles: number): boolean {
  const [first = [], ...rows] = [records[0], ...records.slice(titles)].map((record) => record?.cells ?? []);
  const isValid = records.every(({ cells, text }) => cells.length === 1 || !text.includes(','));
  return titles > 0 && isValid && firstAfterGap(records.slice(0, titles + 1)) < 0 && headsLists(first, rows);
}

/** The row after the first empty line, if it names the values below it. Above it may be notes as wide as the table. */
function headerAfterGap(first: Sampled, below: readonly Sampled[]): Sampled | undefined {
  const index = firstAfterGap([first, ...below]) - 1;
  const row = below[index];
  if (index < 1 || !row || filled(row) < filled(first) || row.cells.join() === first.cells.join()) return undefined;
  return unitsIn(row.cells, cellsOf(below.slice(index + 1))) === 'unclear' ? row : undefined;
}

/** The row that may be the header, if `first` and the rows between are titles as wide as the table. */
function headerBelowTitle(first: Sampled, below: readonly Sampled[]): Sampled | undefined {
  if (namesValues(first.cells, cellsOf(below))) return undefined;
  const isSetApart = firstAfterGap([first, ...below]) === 1 && firstAfterGap(below) < 0;
  return below.slice(0, MAX_WIDE_TITLES).find(({ cells }, index) => {
    // Further down, only its names mark a header.
    if (index > 0 && nameShare(cells) <= 0.5) return false;
    return mayBeTitle(first.cells, cells, cellsOf(below.slice(index + 1)), isSetApart);
  });
}

/** Returns undefined for a file with no records. `text` is its start, or all of it if `isFinal`. */
export function findLayout(
  text: string,
  isFinal: boolean,
  options: ReadOptions,
  source: SourceFile,
): CsvLayout | undefined {
  const { label: file, lineOf = (line: number) => line } = source;
  const dialect = { quote: options.quote?.replace('none', ''), hasTextFormulas: /sv$/.test(options.format ?? '') };
  const announced = /^sep=(.)\r?\n/i.exec(text)?.[1];
  const given = options.delimiter ?? announced;
  const hasHeader = options.header === undefined || options.header === true;
  const [best, second] = (given ? [given] : DELIMITERS)
    .map((delimiter) => {
      const grammar = new CsvGrammar(delimiter, dialect);
      const records = sample(text, isFinal, grammar, options.headerRow ?? (announced ? 2 : 1));
      const above = hasHeader && !options.headerRow ? titleCount(records) : 0;
      const titles = !given && isOneColumn(records, above) ? 0 : above;
      const width = records[titles]?.cells.length ?? 0;
      const agreeing = width > 1 ? records.filter((record) => record.cells.length === width).length : 0;
      return { grammar, records, titles, width, agreeing };
    })
    .sort((a, b) => b.agreeing - a.agreeing || b.width - a.width);
  const first = best?.records[best.titles];
  if (!best || !first) {
    if (isFinal) return undefined;
    throw new DataError('no complete record in the first megabytes', { place: { file }, hint: 'Is this a CSV file?' });
  }
  const place = { file, line: lineOf(first.line) };
  if (second && best.agreeing > 0 && second.agreeing === best.agreeing && second.width === best.width) {
    const choices = [best, second].map(({ grammar }) => JSON.stringify(grammar.delimiter)).join(' or ');
    throw new DataError(`the delimiter could be ${choices}`, { place, hint: 'Set the delimiter option.' });
  }
  if (first.fault && hasHeader)
    throw new DataError(`in the header, ${first.fault}`, {
      place,
      hint: 'If the file has no quoting, set quote to none.',
    });
  const titleOrHeader = (upper: Sampled, lower: Sampled): DataError =>
    new DataError(`this line could be the header, or a title above line ${lineOf(lower.line)}`, {
      place: { file, line: lineOf(upper.line) },
      hint: 'Set header_row to the line that holds the header.',
    });
  const below = best.records.slice(best.titles + 1);
  if (best.titles > 0) {
    // Among nothing but text, it may be the header of one column whose values hold a comma.
    const above = best.records[0] as Sampled;
    const isSetApart = best.titles > 1 || above.cells.length === best.width || above.line + 1 < first.line;
    // Or it may be a header that names only some columns.
    const isDoubtful = !isSetApart || (nameShare(above.cells) === 1 && nameShare(first.cells) === 0);
    if (isDoubtful && !namesValues(first.cells, cellsOf(below)) && !first.cells.some((cell) => isYear(cell ?? '')))
      throw titleOrHeader(above, first);
    const lower = headerBelowTitle(first, below);
    if (lower) throw titleOrHeader(first, lower);
    const title = excerpt(best.records[0]?.cells.find((cell) => cell?.trim()) ?? '');
    warn(
      `${file}: line ${place.line} is taken as the header and ${title} as a title; set header_row to confirm or change that`,
    );
  } else if (hasHeader && !options.headerRow) {
    // A header of dates cannot be told from data. One unnamed column is common, as an index.
    const full = best.records[firstFull(best.records)];
    if (full?.cells.length === best.width && filled(full) - filled(first) >= 2 && filled(first) * 2 <= filled(full))
      throw titleOrHeader(first, full);
    const lower = options.emptyRows === 'end' ? undefined : headerAfterGap(first, below);
    if (lower) throw titleOrHeader(first, lower);
    const looksLikeData = (): DataError =>
      new DataError('the first line looks like data, not like a header', {
        place,
        hint: `Name the columns with header (--names), or number them with header: false (--no-header). If it is the header, set header_row to ${place.line}.`,
      });
    if (readsAsData(first.cells, cellsOf(below))) throw looksLikeData();
    const [next] = below;
    const other = next && namesMore(first.cells, next.cells) ? next : headerBelowTitle(first, below);
    if (other) throw titleOrHeader(first, other);
    if (hintsAtData(first.cells, cellsOf(below))) throw looksLikeData();
  }
  const units = hasHeader ? unitsRow(below, options, source) : undefined;
  const names =
    typeof options.header === 'object' ? options.header : first.cells.map((cell) => (hasHeader ? cell : ''));
  const isSpaced = hasHeader && best.width > 1 && first.cells.slice(1).every((cell) => cell?.startsWith(' '));
  const header = names.map((name) => name?.trim() ?? '');
  const hasPlainTop = hasHeader && !units && first.line === 1 && first.isStrict && linesIn(first) === 1;
  const hasOneDelimiter = best.width > 1 && DELIMITERS.filter((mark) => first.text.includes(mark)).length <= 1;
  const rows = hasHeader ? below.slice(units ? 1 : 0) : best.records;
  const gap = firstAfterGap(rows);
  return {
    grammar: new CsvGrammar(best.grammar.delimiter, { ...dialect, isSpaced }),
    header,
    firstDataLine: hasHeader ? (units ?? first).line + linesIn(units ?? first) : first.line,
    firstRows: cellsOf(gap < 0 ? rows : rows.slice(0, gap)),
    lineEnd: first.lineEnd || '\n',
    hasPlainTop,
    isSettledByHeader: hasPlainTop && first.lineEnd.endsWith('\n') && hasOneDelimiter && filled(first) * 2 > best.width,
  };
}

/** The first row below the header, if it is to be left out as a row of units. */
function unitsRow([first, ...rows]: readonly Sampled[], options: ReadOptions, source: SourceFile): Sampled | undefined {
  if (!first || options.unitsRow) return options.unitsRow === 'skip' ? first : undefined;
  const { nullValues = [] } = options;
  const cells = first.cells.map((cell) => (nullValues.includes(cell?.trim() ?? '') ? null : cell));
  const found = unitsIn(cells, cellsOf(rows));
  if (!found) return undefined;
  const place = { file: source.label, line: source.lineOf?.(first.line) ?? first.line };
  if (found === 'unclear')
    throw new DataError('the row below the header has words where the others have values', {
      place,
      hint: 'If it holds units or more of the header, set units_row to skip; if it is data, to keep. If it is the header, set header_row.',
    });
  warn(`${place.file}:${place.line}: the row of units is left out; set units_row to confirm or change that`);
  return first;
}
