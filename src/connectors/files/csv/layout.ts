import { DataError } from '../../../support/errors.js';
import { excerpt } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';
import type { ReadOptions } from '../options.js';
import { CsvGrammar, type CsvRecord, isBlank, linesIn } from './grammar.js';

/** Where a file's table is, found from its first records. */
export interface CsvLayout {
  grammar: CsvGrammar;
  /** The header's cells, trimmed; '' where one is blank. */
  header: string[];
  firstDataLine: number;
  lineEnd: string;
  /** Whether the only thing above the rows is a plain header. */
  hasPlainTop: boolean;
  /** Whether any other file with the same first line has this layout too. */
  isSettledByHeader: boolean;
}

type Sampled = CsvRecord & { line: number };

const DELIMITERS = [',', ';', '\t', '|'];
const SAMPLE_RECORDS = 100;

const filled = (record: CsvRecord): number => record.cells.filter((cell) => cell?.trim()).length;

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
  const readsAsNames = header.cells.every((cell) => !/^\s*-?\d[\d.,:/ -]*$/.test(cell ?? ''));
  const matching = rows.filter((row) => row.cells.length === header.cells.length).length;
  return readsAsNames && matching > 0 && matching * 2 >= rows.length ? index : 0;
}

/** Returns undefined for a file with no records. `text` is its start, or all of it if `isFinal`. */
export function findLayout(text: string, isFinal: boolean, options: ReadOptions, file: string): CsvLayout | undefined {
  const announced = /^sep=(.)\r?\n/i.exec(text)?.[1];
  const given = options.delimiter ?? announced;
  const hasHeader = options.header === undefined || options.header === true;
  const [best, second] = (given ? [given] : DELIMITERS)
    .map((delimiter) => {
      const grammar = new CsvGrammar(delimiter);
      const records = sample(text, isFinal, grammar, options.headerRow ?? (announced ? 2 : 1));
      const titles = hasHeader && !options.headerRow ? titleCount(records) : 0;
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
  const place = { file, line: first.line };
  if (second && best.agreeing > 0 && second.agreeing === best.agreeing && second.width === best.width) {
    const choices = [best, second].map(({ grammar }) => JSON.stringify(grammar.delimiter)).join(' or ');
    throw new DataError(`the delimiter could be ${choices}`, { place, hint: 'Set the delimiter option.' });
  }
  if (first.fault && hasHeader) throw new DataError(`in the header, ${first.fault}`, { place });
  if (best.titles > 0) {
    const title = excerpt(best.records[0]?.cells.find((cell) => cell?.trim()) ?? '');
    warn(
      `${file}: line ${first.line} is taken as the header and ${title} as a title; set header_row to confirm or change that`,
    );
  } else if (hasHeader && !options.headerRow) {
    // A header of years or dates cannot be told from data. One unnamed column is common, as an index.
    const full = best.records[firstFull(best.records)];
    if (full?.cells.length === best.width && filled(full) - filled(first) >= 2)
      warn(
        `${file}: line ${place.line} is taken as the header, but may be a title above line ${full.line}; set header_row to confirm or change that`,
      );
  }
  const names =
    typeof options.header === 'object' ? options.header : first.cells.map((cell) => (hasHeader ? cell : ''));
  const isSpaced = hasHeader && best.width > 1 && first.cells.slice(1).every((cell) => cell?.startsWith(' '));
  const header = names.map((name) => name?.trim() ?? '');
  const hasPlainTop = hasHeader && first.line === 1 && first.isStrict && linesIn(first) === 1;
  const hasOneDelimiter = best.width > 1 && DELIMITERS.filter((mark) => first.text.includes(mark)).length <= 1;
  return {
    grammar: new CsvGrammar(best.grammar.delimiter, isSpaced),
    header,
    firstDataLine: first.line + (hasHeader ? linesIn(first) : 0),
    lineEnd: first.lineEnd || '\n',
    hasPlainTop,
    isSettledByHeader: hasPlainTop && first.lineEnd.endsWith('\n') && hasOneDelimiter && filled(first) * 2 > best.width,
  };
}
