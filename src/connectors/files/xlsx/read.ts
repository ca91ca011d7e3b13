import type { FileEntry } from '@zip.js/zip.js';
import type { Relation } from '../../../engine/frame/relation.js';
import { codeOf, DataError, messageOf, RowsmithError } from '../../../support/errors.js';
import { suggest } from '../../../support/messages.js';
import { currentScope, warn } from '../../../support/scope.js';
import { type CsvSource, readCsv } from '../csv/read.js';
import type { ReadRequest } from '../options.js';
import { bytesOf, type SourceFile, spool } from '../source.js';
import { refuseTooLarge } from '../unpack.js';
import { withZip } from '../zip.js';
import { SheetAsCsv } from './as-csv.js';
import { SheetReader } from './sheet.js';
import { openWorkbook, type Workbook } from './workbook.js';

/** A sheet is read as the CSV file that holds its values, so headers, titles and types follow one set of rules. */
export async function readXlsx(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const files: CsvSource[] = [];
  for (const source of sources) files.push({ ...(await sheetOf(source, request)), name: source.name });
  return readCsv(files, { ...request, emptyRows: request.emptyRows ?? 'skip', delimiter: ',', encoding: 'utf-8' });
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
    const chosen = sheets[names.indexOf(String(sheet))] ?? sheets[Number(sheet) - 1];
    if (chosen) return chosen.part;
    throw new DataError(`there is no sheet "${sheet}"`, {
      place: { file: label },
      hint: suggest(String(sheet), names),
    });
  }
  let first: FileEntry | undefined;
  for (const { part } of sheets) {
    if (!(await hasData(workbook, part))) continue;
    if (first) {
      warn(
        `${label} has the sheets ${names.join(', ')}; only the first with data is read unless the sheet option names another`,
      );
      break;
    }
    first = part;
  }
  return first ?? sheets[0]?.part;
}

async function hasData(workbook: Workbook, part: FileEntry | undefined): Promise<boolean> {
  for await (const _ of new SheetReader(workbook).rows(part)) return true;
  return false;
}

async function asCsv(
  workbook: Workbook,
  part: FileEntry | undefined,
  label: string,
  { decimal, nullValues }: ReadRequest,
): Promise<CsvSource> {
  const reader = new SheetReader(workbook, decimal);
  let csv = new SheetAsCsv(nullValues);
  let file = await spool(csv.text(reader.rows(part)), label);
  const { hasMissing, hasDoubtfulZero, hasOther } = reader.results;
  const hasOnlyZeros = hasDoubtfulZero && !hasOther;
  // These show only at the sheet's end, and change how earlier rows are written.
  if (csv.isRagged || reader.merges.length > 0 || hasOnlyZeros) {
    csv = new SheetAsCsv(nullValues, csv.width, reader.merges);
    file = await spool(csv.text(new SheetReader(workbook, decimal, hasOnlyZeros).rows(part)), label);
  }
  const remedy = 'open and save it in a spreadsheet';
  if (hasDoubtfulZero && hasOther)
    warn(`${label} has formulas whose result of 0 may never have been worked out; ${remedy}`);
  if (hasOnlyZeros || hasMissing) warn(`${label} has formulas without a result, which are null; ${remedy}`);
  if (reader.hasDisputedDates)
    warn(`${label} has dates before March 1900, which may be a day off, as spreadsheets count them differently`);
  return { ...file, cellKinds: (firstDataLine) => csv.cellKinds(firstDataLine, label) };
}
