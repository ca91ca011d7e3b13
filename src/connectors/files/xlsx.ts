import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { DataError, messageOf } from '../../engine/errors.js';
import type { Relation } from '../../engine/relation.js';
import { warn } from '../../engine/scope.js';
import { suggest } from '../../engine/words.js';
import { readCsv } from './csv.js';
import { CsvGrammar } from './csv-records.js';
import type { ReadRequest } from './options.js';
import { bytesOf, type SourceFile, spool } from './source.js';

const ERROR_CELL = /(<(?:\w+:)?c\s[^>]*?\bt=)"e"/g;
const UNWORKED_FORMULA = /<c\s(?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*<\/f>)?(?:<v ?\/>|<v><\/v>)?<\/c>/;

/** A sheet is read as the CSV file that holds its values, so headers, titles and types follow one set of rules. */
export async function readXlsx(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const grammar = new CsvGrammar(',');
  const files: SourceFile[] = [];
  for (const source of sources) {
    const rows = await readSheet(source, request);
    const lines = rows.map((row) => `${grammar.format(row.map(cellText))}\n`);
    files.push(await spool(Readable.from(lines), source.label));
  }
  return readCsv(files, { ...request, delimiter: ',', encoding: 'utf-8' });
}

async function readSheet(source: SourceFile, { sheet, decimal = '.' }: ReadRequest): Promise<unknown[][]> {
  const { default: readWorkbook } = await import('read-excel-file/node');
  // A spreadsheet holds doubles, and may save 1.1 as 1.1000000000000001.
  const parseNumber = (text: string): string =>
    /^-?\d+$/.test(text) ? text : String(Number(text)).replace('.', decimal);
  const place = { file: source.label };
  const read = async (): ReturnType<typeof readWorkbook<string>> =>
    readWorkbook(await withErrorsAsText(source), { parseNumber, trim: false });
  const sheets = await read().catch((error: unknown) => {
    throw new DataError(`not an xlsx workbook (${messageOf(error)})`, { place, hint: 'Save it as .xlsx or CSV.' });
  });
  const names = sheets.map((candidate) => candidate.sheet);
  const filled = sheets.filter(({ data }) => data.length > 0);
  if (sheet === undefined) {
    if (filled.length > 1)
      warn(
        `${source.label} has the sheets ${names.join(', ')}; only the first with data is read unless the sheet option names another`,
      );
    return filled[0]?.data ?? [];
  }
  const chosen = sheets[names.indexOf(String(sheet))] ?? sheets[Number(sheet) - 1];
  if (!chosen) throw new DataError(`there is no sheet "${sheet}"`, { place, hint: suggest(String(sheet), names) });
  return chosen.data;
}

/** The workbook reader would make nulls of `#DIV/0!` and of formulas that were never worked out. */
async function withErrorsAsText(source: SourceFile): Promise<Buffer> {
  const { unzipSync, zipSync } = await import('fflate');
  const parts = unzipSync(await buffer(bytesOf(source)));
  for (const [name, bytes] of Object.entries(parts)) {
    if (!/worksheets\/[^/]+\.xml$/.test(name)) continue;
    const xml = Buffer.from(bytes).toString('latin1');
    if (UNWORKED_FORMULA.test(xml))
      warn(`${source.label} has formulas without a result, which are null; open and save it in a spreadsheet`);
    parts[name] = Buffer.from(xml.replace(ERROR_CELL, '$1"str"'), 'latin1');
  }
  return Buffer.from(zipSync(parts, { level: 0 }));
}

function cellText(cell: unknown): string | null {
  if (!(cell instanceof Date)) return cell === null || cell === undefined ? null : String(cell);
  // A serial date is a fraction of a day, so 10:30:00 can come out a millisecond early.
  const second = Math.round(cell.getTime() / 1000) * 1000;
  const iso = new Date(Math.abs(second - cell.getTime()) <= 1 ? second : cell).toISOString();
  return iso.replace(/(T00:00:00)?(\.000)?Z$/, '').replace(/^1899-12-3[01]T/, '');
}
