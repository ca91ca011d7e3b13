import { scratchPath } from '../../../engine/duckdb/scratch.js';
import { engine, scratchTable } from '../../../engine/duckdb/session.js';
import { checkRowCount, NOTHING, type Relation } from '../../../engine/frame/relation.js';
import { AS_JSON_LINES, withJsonColumns } from '../../../engine/json/output.js';
import { isNested } from '../../../engine/types/rules.js';
import { literal } from '../../../sql/quote.js';
import { DataError } from '../../../support/errors.js';
import { counted } from '../../../support/messages.js';
import { hasNoValue, warnOfEmptyRows } from '../csv/write.js';
import { writeZip, type ZipMember } from '../zip.js';
import { MAX_CELL_LENGTH, MAX_COLUMNS, MAX_ROWS } from './limits.js';
import { type CellWriter, cellWriter, textCell } from './write-cells.js';
import { DECLARATION, HEADER_STYLE, listingParts, MAIN, Styles, sheetPath } from './write-parts.js';

/** Writes a workbook. Rows go from DuckDB through a temporary file into the archive, and never enter JavaScript. */

export type Sheet = readonly [name: string, rows: Relation];

/** In characters. */
const [NARROWEST, WIDEST, MARGIN] = [8, 60, 2];
const FROZEN_HEADER = '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>';
const HINT = 'Write it as CSV or Parquet instead';

/** Returns the number of rows in all the sheets. */
export async function writeWorkbook(given: readonly Sheet[], path: string): Promise<number> {
  const sheets: readonly Sheet[] = given.length > 0 ? given : [['', NOTHING]];
  const styles = new Styles();
  const members: ZipMember[] = [];
  let total = 0;
  for (const [index, sheet] of sheets.entries()) {
    const { rows, content } = await sheetPart(sheet, styles);
    members.push({ name: sheetPath(index), content });
    total += rows;
  }
  const names = sheets.map(([name]) => name);
  await writeZip(path, [...listingParts(names, styles).map(([name, xml]) => ({ name, content: [xml] })), ...members]);
  return total;
}

function columnLetters(index: number): string {
  return (index >= 26 ? columnLetters(Math.floor(index / 26) - 1) : '') + String.fromCharCode(65 + (index % 26));
}

async function sheetPart([name, given]: Sheet, styles: Styles): Promise<{ rows: number } & Pick<ZipMember, 'content'>> {
  const tooMany = (most: string): DataError =>
    new DataError(`"${name}" has more than the ${most} that a sheet holds`, { hint: `${HINT}, or split it.` });
  const { sql, columns } = await withJsonColumns(given, ({ type }) => isNested(type));
  if (columns.length === 0)
    return { rows: 0, content: [`${DECLARATION}<worksheet xmlns="${MAIN}"><sheetData/></worksheet>`] };
  if (columns.length > MAX_COLUMNS) throw tooMany(counted(MAX_COLUMNS, 'column'));
  // Widths come before the rows, so those are read twice. Numbered names keep `rowid` free.
  const numbered = columns.map((column, index) => ({ ...column, name: `c${index}` }));
  const { table, rows } = await scratchTable(
    `select * from (${sql}) as source(${numbered.map((column) => column.name)}) limit ${MAX_ROWS}`,
  );
  if (rows >= MAX_ROWS) throw tooMany(`${counted(MAX_ROWS - 1, 'row')} below the header`);
  checkRowCount(given, rows);

  const writers = numbered.map(cellWriter);
  const { lengths, formats, emptyRows } = await measure(table, writers, hasNoValue(numbered));
  warnOfEmptyRows(`the sheet "${name}"`, emptyRows);
  const widths = columns.map((column, index) => {
    const length = Math.max(lengths[index] ?? 0, column.name.length);
    if (length <= MAX_CELL_LENGTH) return Math.min(Math.max(length, NARROWEST), WIDEST) + MARGIN;
    throw new DataError(
      `column "${column.name}" of "${name}" has a value of ${counted(length, 'character')}, and a cell holds ${counted(MAX_CELL_LENGTH, 'character')}`,
      { hint: `${HINT}, or shorten the value in SQL.` },
    );
  });

  const header = columns.map((column) => [HEADER_STYLE, textCell(literal(column.name))] as const);
  const [top] = await engine.rows<{ xml: string }>(`select ${rowXml("'1'", header)} as xml`);
  const cells = writers.map(({ format, xml }, index) => [styles.of(formats[index] ?? format), xml] as const);
  const body = scratchPath('.xml');
  await engine.run(`
    copy (select ${rowXml('place', cells)} from (select *, cast(rowid + 2 as varchar) as place from ${table}) as source)
    to ${literal(body)} (${AS_JSON_LINES})`);
  await engine.run(`drop table ${table}`);
  const start = [
    `${DECLARATION}<worksheet xmlns="${MAIN}"><dimension ref="A1:${columnLetters(columns.length - 1)}${rows + 1}"/>`,
    `<sheetViews><sheetView workbookViewId="0">${FROZEN_HEADER}</sheetView></sheetViews><cols>`,
    ...widths.map((width, index) => `<col min="${index + 1}" max="${index + 1}" width="${width}" customWidth="1"/>`),
    `</cols><sheetData>${top?.xml}`,
  ];
  return { rows, content: [start.join(''), { path: body }, '</sheetData></worksheet>'] };
}

/** `concat` leaves out the cells that are null. */
function rowXml(place: string, cells: readonly (readonly [style: number, xml: string])[]): string {
  const items = cells.map(
    ([style, xml], index) => `'<c r="${columnLetters(index)}' || ${place} || '" s="${style}"' || ${xml}`,
  );
  return `concat('<row r="', ${place}, '">', ${items.join(', ')}, '</row>')`;
}

/** The longest text and the format of each column, and the number of rows without a value. */
async function measure(
  table: string,
  writers: readonly CellWriter[],
  isEmpty: string,
): Promise<{ lengths: number[]; formats: string[]; emptyRows: number }> {
  const longest = writers.map(({ text, format }) => {
    if (format.includes('hh')) return 0;
    const pairs = `length(regexp_replace(${text}, '[^\\x{10000}-\\x{10ffff}]', '', 'g'))`;
    return `max(length(${text}) + if(strlen(${text}) > ${MAX_CELL_LENGTH}, ${pairs}, 0))`;
  });
  const fractions = writers.map(({ hasFraction }) => (hasFraction ? `bool_or(${hasFraction})` : 'false'));
  const [found] = await engine.rows<{ lengths: (string | null)[]; fractions: (boolean | null)[]; empty: string }>(`
    select [${longest.join(', ')}] as lengths, [${fractions.join(', ')}] as fractions,
      count(*) filter (${isEmpty}) as empty
    from ${table} as source`);
  const formats = writers.map(({ format }, index) =>
    found?.fractions[index] ? format.replace('ss', 'ss.000') : format,
  );
  const lengths = formats.map((format, index) =>
    format.includes('hh') ? format.length : Number(found?.lengths[index]),
  );
  return { lengths, formats, emptyRows: Number(found?.empty) };
}
