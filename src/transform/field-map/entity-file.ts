import { EVERY_ROW } from '../../connectors/files/options.js';
import { readSources } from '../../connectors/files/read.js';
import { sourceFile } from '../../connectors/files/source.js';
import { engine } from '../../engine/duckdb/session.js';
import type { Relation } from '../../engine/frame/relation.js';
import { withJsonColumns } from '../../engine/json/output.js';
import { isNested } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';

/** An entity's CSV file. Importers compare these byte for byte, and DuckDB's own writer would also quote `#`. */

const MARKS = [',', '"', '\r', '\n'];

export const fileNameOf = (entity: string): string => `${entity}.csv`;

/** A cell as the file holds it, before quoting. */
export const cellText = (name: string): string => `coalesce(${ident(name)}::varchar, '')`;

const hasMark = (text: string): string => MARKS.map((mark) => `contains(${text}, ${literal(mark)})`).join(' or ');
const quoted = (text: string): string => `if(${hasMark(text)}, '"' || replace(${text}, '"', '""') || '"', ${text})`;

/** An empty line would be no row at all. */
const lineOf = (cells: readonly string[]): string =>
  cells.length > 1 ? `concat(${cells.join(", ',', ")})` : `coalesce(nullif(${cells[0]}, ''), '""')`;

export async function writeEntityFile(relation: Relation, path: string, hasByteOrderMark: boolean): Promise<void> {
  const { sql, columns } = await withJsonColumns(relation, ({ type }) => isNested(type));
  const header = columns.map(({ name }) =>
    MARKS.some((mark) => name.includes(mark)) ? `"${name.replaceAll('"', '""')}"` : name,
  );
  const cells = columns.map(({ name }) => `${ident(name)}::varchar`);
  // Few rows need quoting, and one search of a row is faster than one of each cell.
  const line = `if(${hasMark(`concat(${cells.join(', ')})`)}, ${lineOf(cells.map(quoted))}, ${lineOf(cells)})`;
  await engine.run(`
    copy (select ${line} from (${sql})) to ${literal(path)} (
      format csv, header false, quote '', escape '', force_quote *, delimiter '\x01', compression none, use_tmp_file false,
      prefix ${literal(`${hasByteOrderMark ? '\uFEFF' : ''}${header.join(',')}\n`)}, suffix '\n'
    )`);
}

export async function readEntityFile(path: string): Promise<Relation> {
  const options = {
    format: 'csv',
    delimiter: ',',
    quote: '"',
    encoding: 'utf-8',
    headerRow: 1,
    inferTypes: false,
    ...EVERY_ROW,
  } as const;
  return readSources([await sourceFile(path)], options);
}
