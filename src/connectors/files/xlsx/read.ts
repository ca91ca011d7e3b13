import type { Relation } from '../../../engine/frame/relation.js';
import { someOf } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';
import { CsvGrammar } from '../csv/grammar.js';
import { type CsvSource, readCsv } from '../csv/read.js';
import type { ReadRequest } from '../options.js';
import { type SourceFile, spool } from '../source.js';
import type { CellRange } from './sheet.js';
import { type Cell, readSheet, type Sheet } from './workbook.js';

/** A sheet is read as the CSV file that holds its values, so headers, titles and types follow one set of rules. */
export async function readXlsx(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const files: CsvSource[] = [];
  for (const source of sources)
    files.push({ ...(await asCsv(await readSheet(source, request), source.label, request)), name: source.name });
  return readCsv(files, { ...request, emptyRows: request.emptyRows ?? 'skip', delimiter: ',', encoding: 'utf-8' });
}

const RECORDS_PER_WRITE = 4096;

const textIn = (cell: Cell): string | null => (cell === null || typeof cell === 'string' ? cell : cell.value);

async function asCsv({ rows, merges }: Sheet, label: string, { nullValues = [] }: ReadRequest): Promise<CsvSource> {
  for (const { top, left, bottom } of merges) {
    for (const row of rows.slice(top + 1, bottom + 1)) if (left < row.length) row[left] ??= rows[top]?.[left] ?? null;
  }
  const grammar = new CsvGrammar(',');
  const records: string[] = [];
  const startLines: number[] = [];
  // For each column, the last line on which it has a text cell, and any other value.
  const last = (rows[0] ?? []).map(() => ({ text: 0, value: 0 }));
  let line = 1;
  for (const row of rows) {
    const texts = row.map(textIn);
    for (const [index, lines] of last.entries()) {
      const text = texts[index]?.trim();
      if (text && !nullValues.includes(text)) lines[typeof row[index] === 'string' ? 'text' : 'value'] = line;
    }
    const record = `${grammar.format(texts)}\n`;
    records.push(record);
    startLines.push(line);
    line += record.match(/\r\n|\r|\n/g)?.length ?? 1;
  }
  return {
    ...(await spool(joined(records), label)),
    cellKinds(firstDataLine) {
      // Merged cells in a title are harmless.
      const inTable = merges.filter(({ top }) => (startLines[top + 1] ?? line) >= firstDataLine);
      warnOfMerges(inTable, rows, label);
      return last.map(({ text, value }) => ({
        hasTextCells: text >= firstDataLine,
        hasValueCells: value >= firstDataLine,
      }));
    },
  };
}

/** A write for each record would take longer than parsing the sheet. */
async function* joined(records: readonly string[]): AsyncGenerator<string> {
  for (let at = 0; at < records.length; at += RECORDS_PER_WRITE)
    yield records.slice(at, at + RECORDS_PER_WRITE).join('');
}

/** A label that is merged downwards belongs to each row. Other merges are ambiguous, and get a warning. */
function warnOfMerges(merges: readonly CellRange[], rows: Sheet['rows'], label: string): void {
  const [across, numbers]: [string[], string[]] = [[], []];
  for (const { name, top, left, bottom, right } of merges) {
    const cell = rows[top]?.[left] ?? null;
    if (cell !== null && right > left) across.push(name);
    if (bottom > top && typeof cell === 'object' && /^-?[\d.,]+$/.test(cell?.value ?? '')) numbers.push(name);
  }
  if (across.length > 0)
    warn(`${label} has cells merged across columns (${someOf(across)}); only the first column gets the value`);
  if (numbers.length > 0)
    warn(`${label} has numbers merged over rows (${someOf(numbers)}); each row gets the number, so a sum repeats it`);
}
