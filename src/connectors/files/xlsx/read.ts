import type { FileEntry } from '@zip.js/zip.js';
import type { Relation } from '../../../engine/frame/relation.js';
import { codeOf, DataError, messageOf, RowsmithError } from '../../../support/errors.js';
import { suggest } from '../../../support/messages.js';
import { currentScope, warn } from '../../../support/scope.js';
import type { CsvSource } from '../csv/file.js';
import { readCsv } from '../csv/read.js';
import { asRead } from '../glob.js';
import type { ReadRequest } from '../options.js';
import { bytesOf, type SourceFile, spool } from '../source.js';
import { refuseTooLarge } from '../unpack.js';
import { withZip } from '../zip.js';
import { SheetAsCsv } from './as-csv.js';
import { SheetReader } from './sheet.js';
import { openWorkbook, type Workbook } from './workbook.js';

/** What `null_values` calls a formula that was never calculated. */
const NO_RESULT = '#NO_RESULT';
/** Sheets are compared by no more of their cells than this. */
const COUNTED_CELLS = 1000;
/** Notes seldom have more lines. */
const MAX_NOTE_LINES = 20;

interface SheetSize {
  /** The most cells that one of its first rows fills. */
  width: number;
  cells: number;
}

/** A sheet is read as the CSV file that holds its values, so headers, titles and types follow one set of rules. */
export async function readXlsx(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const files: CsvSource[] = [];
  for (const source of sources) files.push({ ...(await sheetOf(source, request)), name: source.name });
  return readCsv(files, {
    ...request,
    delimiter: ',',
    quote: '"',
    encoding: 'utf-8',
  });
}

async function sheetOf(source: SourceFile, request: ReadRequest): Promise<CsvSource> {
  const { label } = source;
  try {
    const archive = source.gzip ? await spool(bytesOf(source), label) : source;
    return await withZip(archive, async (entries) => {
      await refuseTooLarge(entries, archive);
      const workbook = await openWorkbook(entries);
      return asCsv(workbook, await chooseSheet(workbook, label, request), label, request);
    });
  } catch (error) {
    currentScope().signal.throwIfAborted();
    if (error instanceof RowsmithError || codeOf(error) === 'ENOSPC') throw error;
    throw new DataError(`not an xlsx workbook (${messageOf(error)})`, {
      place: { file: label },
      hint: 'Save it as .xlsx or CSV.',
    });
  }
}

async function chooseSheet(workbook: Workbook, label: string, { sheet }: ReadRequest): Promise<FileEntry | undefined> {
  const { sheets } = workbook;
  const names = sheets.map(({ name }) => name);
  if (sheet !== undefined) {
    const chosen =
      sheets[names.indexOf(String(sheet))] ??
      sheets.find(({ name }) => asRead(name.trim()) === asRead(String(sheet).trim())) ??
      sheets[Number(sheet) - 1];
    if (chosen) return chosen.part;
    throw new DataError(`there is no sheet "${sheet}"`, {
      place: { file: label },
      hint: suggest(String(sheet), names),
    });
  }
  const filled: (Workbook['sheets'][number] & SheetSize)[] = [];
  for (const one of sheets) {
    const size = await sizeOf(workbook, one.part);
    if (size.width > 0) filled.push({ ...one, ...size });
  }
  const [first, ...others] = filled.filter(({ isHidden }) => !isHidden);
  const refuse = (finding: string): never => {
    throw new DataError(finding, { place: { file: label }, hint: 'Name one with sheet, in a step for each.' });
  };
  if (!first) return filled[0] && refuse(`only the hidden sheet "${filled[0].name}" has data`);
  // A single column beside a wider table is notes, or a list of choices, unless that is so small as to be its cover.
  const rival = others.find(
    ({ width, cells }) => width > 1 || first.width === 1 || cells > Math.max(MAX_NOTE_LINES, 3 * first.cells),
  );
  if (rival) refuse(`the sheets "${first.name}" and "${rival.name}" may each hold the table, or a part of it`);
  if (others.length > 0)
    warn(
      `${label} has the sheets ${[first, ...others].map(({ name }) => name).join(', ')}; only the first is read unless the sheet option names another`,
    );
  return first.part;
}

async function sizeOf(workbook: Workbook, part: FileEntry | undefined): Promise<SheetSize> {
  let [width, cells] = [0, 0];
  for await (const rows of new SheetReader(workbook).rows(part)) {
    for (const row of rows) {
      const count = row.cells.filter(Boolean).length;
      [width, cells] = [Math.max(width, count, 1), Math.min(cells + count, COUNTED_CELLS)];
    }
    if (cells === COUNTED_CELLS) break;
  }
  return { width, cells };
}

async function asCsv(
  workbook: Workbook,
  part: FileEntry | undefined,
  label: string,
  request: ReadRequest,
): Promise<CsvSource> {
  const { decimal, nullValues } = request;
  const reader = new SheetReader(workbook, decimal);
  let csv = new SheetAsCsv(request);
  let file = await spool(csv.text(reader.rows(part)), label);
  const { missing } = reader.results;
  const zero = request.formulaZeros === 'keep' ? undefined : reader.results.doubtfulZero;
  if ((missing || zero) && !nullValues?.includes(NO_RESULT)) {
    const remedy = `Open it in a spreadsheet and save it, or list "${NO_RESULT}" under null_values to read such cells as null.`;
    throw new DataError(
      missing
        ? 'a formula has no result, since the workbook was never calculated'
        : 'a formula has 0 as its result, which may stand for none, since the workbook asks to be calculated',
      {
        place: { file: label, line: missing ?? zero },
        hint: missing ? remedy : `${remedy} If the zeros are right, set formula_zeros to keep.`,
      },
    );
  }
  // These show only at the sheet's end, and change how earlier rows are written.
  if (csv.isRagged || reader.merges.length > 0 || zero) {
    csv = new SheetAsCsv(request, csv.width, reader.merges);
    file = await spool(csv.text(new SheetReader(workbook, decimal, zero !== undefined).rows(part)), label);
  }
  return {
    ...file,
    isPlainTable: workbook.isOwn,
    lineOf: (line) => csv.rowAt(line),
    lineOfRow: (row) => csv.lineOf(row),
    cellKinds: (firstDataLine, leftOut) => csv.cellKinds(firstDataLine, leftOut, label),
  };
}
