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
import { attributeOf, formatsIn, formattedText, isDisputedDate, shortIso, tagsIn } from './xlsx-formats.js';

/** A cell's tag, its attributes, all from there to its value, and the value. */
const CELL =
  /(<(?:\w+:)?c)((?:\s[^>]*)?)(?<!\/)(>\s*(?:<(?:\w+:)?f\b[^>]*>(?:[^<]*<\/(?:\w+:)?f>)?\s*)?<(?:\w+:)?v(?:\s[^>]*)?(?<!\/)>)([^<]+)/g;
const CELL_TYPE = /\st=["'](\w+)["']/;
const CELL_STYLE = /\ss=["'](\d+)/;
const UNWORKED_FORMULA = /<c\s(?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*<\/f>)?(?:<v ?\/>|<v><\/v>)?<\/c>/;

/** A sheet is read as the CSV file that holds its values, so headers, titles and types follow one set of rules. */
export async function readXlsx(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const grammar = new CsvGrammar(',');
  const files: SourceFile[] = [];
  for (const source of sources) {
    const rows = await readSheet(source, request);
    const lines = rows.map(
      (row) => `${grammar.format(row.map((cell) => (cell === null || cell === undefined ? null : String(cell))))}\n`,
    );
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
    readWorkbook(await withCellsAsText(source), { parseNumber, trim: false });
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

/**
 * The workbook reader would make nulls of `#DIV/0!` and of formulas that were never worked out, and misreads many
 * dates and times. So it gets a copy in which those are text, and no number has a format.
 */
async function withCellsAsText(source: SourceFile): Promise<Buffer> {
  const { unzipSync, zipSync } = await import('fflate');
  const parts = unzipSync(await buffer(bytesOf(source)));
  const xmlOf = (name: string): string => Buffer.from(parts[name] ?? []).toString('latin1');
  const partsOf = (type: string): string[] =>
    tagsIn(xmlOf('xl/_rels/workbook.xml.rels'), 'Relationship')
      .filter((tag) => attributeOf(tag, 'Type')?.endsWith(`/${type}`))
      .map((tag) => attributeOf(tag, 'Target') ?? '')
      .map((target) => (target.startsWith('/') ? target.slice(1) : `xl/${target}`))
      .filter((name) => name in parts);
  const [styles = ''] = partsOf('styles');
  const formats = formatsIn(xmlOf(styles));
  if (styles)
    parts[styles] = Buffer.from(
      xmlOf(styles).replace(/(\snumFmtId=["'])\d+/g, (_, start) => `${start}0`),
      'latin1',
    );
  const [properties = ''] = tagsIn(xmlOf('xl/workbook.xml'), 'workbookPr');
  const isFrom1904 = ['1', 'true'].includes(attributeOf(properties, 'date1904') ?? '');
  let hasDisputedDates = false;
  const asText = (cell: string, tag: string, attributes: string, middle: string, stored: string): string => {
    const type = CELL_TYPE.exec(attributes)?.[1] ?? 'n';
    const format = formats[Number(CELL_STYLE.exec(attributes)?.[1] ?? 0)];
    let text = type === 'e' ? stored : type === 'd' ? shortIso(stored) : undefined;
    if (type === 'n' && format) {
      text = formattedText(stored, format, isFrom1904);
      hasDisputedDates ||= isDisputedDate(stored, format, isFrom1904);
    }
    return text === undefined ? cell : `${tag} t="str"${attributes.replace(CELL_TYPE, '')}${middle}${text}`;
  };
  for (const name of partsOf('worksheet')) {
    const xml = xmlOf(name);
    if (UNWORKED_FORMULA.test(xml))
      warn(`${source.label} has formulas without a result, which are null; open and save it in a spreadsheet`);
    parts[name] = Buffer.from(xml.replace(CELL, asText), 'latin1');
  }
  if (hasDisputedDates)
    warn(`${source.label} has dates before March 1900, which may be a day off, as spreadsheets count them differently`);
  return Buffer.from(zipSync(parts, { level: 0 }));
}
