import { buffer } from 'node:stream/consumers';
import { NUMBER_MARK } from '../../../engine/json/text.js';
import { DataError, messageOf } from '../../../support/errors.js';
import { suggest } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';
import type { ReadRequest } from '../options.js';
import { bytesOf, type SourceFile } from '../source.js';
import { attributeOf, formatsIn, formattedText, isDisputedDate, shortIso, tagsIn } from './cell-formats.js';
import { type CellRange, checkFormulas, mergedRanges, withAddresses } from './sheet.js';

/** A string is a cell that the sheet stores as text. A number, date, boolean or error is a `value`, spelled out. */
export type Cell = string | { value: string } | null;

export interface Sheet {
  rows: Cell[][];
  merges: readonly CellRange[];
}

interface SheetNotes {
  merges: CellRange[];
  warnings: string[];
}

/** A cell's tag, its attributes, all from there to its value, and the value. */
const CELL =
  /(<(?:\w+:)?c)((?:\s[^>]*)?)(?<!\/)(>\s*(?:<(?:\w+:)?f\b[^>]*>(?:[^<]*<\/(?:\w+:)?f>)?\s*)?<(?:\w+:)?v(?:\s[^>]*)?(?<!\/)>)([^<]+)/g;
const CELL_TYPE = /\st=["'](\w+)["']/;
const CELL_STYLE = /\ss=["'](\d+)/;

export async function readSheet(source: SourceFile, { sheet, decimal = '.' }: ReadRequest): Promise<Sheet> {
  const { default: readWorkbook } = await import('read-excel-file/node');
  // A spreadsheet holds doubles, and may save 1.1 as 1.1000000000000001.
  const parseNumber = (text: string): Cell => ({
    value: /^-?\d+$/.test(text) ? text : String(Number(text)).replace('.', decimal),
  });
  const place = { file: source.label };
  const read = async (): Promise<({ sheet: string; data: unknown[][] } & Partial<SheetNotes>)[]> => {
    const { copy, notes } = await prepared(source);
    const found = await readWorkbook(copy, { parseNumber, trim: false });
    // A chart on a sheet of its own has no data.
    return found.map(({ sheet: name, data = [] }, index) => ({ sheet: name, data, ...notes[index] }));
  };
  const sheets = await read().catch((error: unknown) => {
    throw new DataError(`not an xlsx workbook (${messageOf(error)})`, { place, hint: 'Save it as .xlsx or CSV.' });
  });
  const names = sheets.map((candidate) => candidate.sheet);
  const filled = sheets.filter(({ data }) => data.length > 0);
  if (sheet === undefined && filled.length > 1)
    warn(
      `${source.label} has the sheets ${names.join(', ')}; only the first with data is read unless the sheet option names another`,
    );
  const chosen =
    sheet === undefined
      ? (filled[0] ?? sheets[0])
      : (sheets[names.indexOf(String(sheet))] ?? sheets[Number(sheet) - 1]);
  if (!chosen && sheet !== undefined)
    throw new DataError(`there is no sheet "${sheet}"`, { place, hint: suggest(String(sheet), names) });
  for (const warning of chosen?.warnings ?? []) warn(`${source.label} has ${warning}`);
  return { rows: chosen?.data.map((row) => row.map(cellOf)) ?? [], merges: chosen?.merges ?? [] };
}

function cellOf(read: unknown): Cell {
  if (typeof read === 'boolean') return { value: String(read) };
  if (typeof read === 'string' && read.startsWith(NUMBER_MARK)) return { value: read.slice(NUMBER_MARK.length) };
  return (read ?? null) as Cell;
}

/**
 * The workbook reader would make nulls of `#DIV/0!`, and misreads many dates and times. So it gets a copy in which
 * those are marked text, and no number has a format. The notes are in the order of the sheets.
 */
async function prepared(source: SourceFile): Promise<{ copy: Buffer; notes: (SheetNotes | undefined)[] }> {
  const { unzipSync, zipSync } = await import('fflate');
  const parts = unzipSync(await buffer(bytesOf(source)));
  const xmlOf = (name: string): string => Buffer.from(parts[name] ?? []).toString('latin1');
  const partsOf = (type: string): { id?: string; name: string }[] =>
    tagsIn(xmlOf('xl/_rels/workbook.xml.rels'), 'Relationship')
      .filter((tag) => attributeOf(tag, 'Type')?.endsWith(`/${type}`))
      .map((tag) => ({ id: attributeOf(tag, 'Id'), target: attributeOf(tag, 'Target') ?? '' }))
      .map(({ id, target }) => ({ id, name: target.startsWith('/') ? target.slice(1) : `xl/${target}` }))
      .filter(({ name }) => name in parts);
  const styles = partsOf('styles')[0]?.name ?? '';
  const formats = formatsIn(xmlOf(styles));
  if (styles)
    parts[styles] = Buffer.from(
      xmlOf(styles).replace(/(\snumFmtId=["'])\d+/g, (_, start) => `${start}0`),
      'latin1',
    );
  const workbook = xmlOf('xl/workbook.xml');
  const isSet = (tag: string, name: string): boolean =>
    ['1', 'true'].includes(attributeOf(tagsIn(workbook, tag)[0] ?? '', name) ?? '');
  const isFrom1904 = isSet('workbookPr', 'date1904');

  const prepareSheet = (name: string): SheetNotes => {
    let hasDisputedDates = false;
    const asText = (cell: string, tag: string, attributes: string, middle: string, stored: string): string => {
      const type = CELL_TYPE.exec(attributes)?.[1] ?? 'n';
      const format = formats[Number(CELL_STYLE.exec(attributes)?.[1] ?? 0)];
      let text = type === 'e' ? stored : type === 'd' ? shortIso(stored) : undefined;
      if (type === 'n' && format) {
        text = formattedText(stored, format, isFrom1904);
        hasDisputedDates ||= isDisputedDate(stored, format, isFrom1904);
      }
      if (text === undefined) return cell;
      return `${tag} t="str"${attributes.replace(CELL_TYPE, '')}${middle}${NUMBER_MARK}${text}`;
    };
    const { xml, problem } = checkFormulas(withAddresses(xmlOf(name)), isSet('calcPr', 'fullCalcOnLoad'));
    parts[name] = Buffer.from(xml.replace(CELL, asText), 'latin1');
    const warnings = problem ? [`${problem}; open and save it in a spreadsheet`] : [];
    if (hasDisputedDates)
      warnings.push('dates before March 1900, which may be a day off, as spreadsheets count them differently');
    return { merges: xml.includes('mergeCell') ? mergedRanges(xml) : [], warnings };
  };
  const worksheets = partsOf('worksheet');
  const notes = tagsIn(workbook, 'sheet')
    .map((tag) => worksheets.find(({ id }) => id === /\s\w+:id\s*=\s*["']([^"']*)/.exec(tag)?.[1]))
    .map((part) => part && prepareSheet(part.name));
  return { copy: Buffer.from(zipSync(parts, { level: 0 })), notes };
}
