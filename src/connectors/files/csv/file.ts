import type { SourceFile } from '../source.js';
import type { CsvColumn } from './columns.js';
import type { CsvLayout } from './layout.js';
import type { CsvTable } from './tables.js';

/** A file, or a sheet that was saved as one. */
export interface CsvSource extends SourceFile {
  /** Whether it is known to be a header and rows, with no title, units or totals. */
  isPlainTable?: boolean;
  /** The line on which a sheet's row starts. */
  lineOfRow?(row: number): number;
  /** How a sheet stores each column's cells, from the first line of data on. `leftOut` are lines of no data. */
  cellKinds?(firstDataLine: number, leftOut: readonly number[]): Pick<CsvColumn, 'hasTextCells' | 'hasValueCells'>[];
}

/** A file in UTF-8, and its place among the others. */
export interface CsvFile {
  source: CsvSource;
  /** All of a small file. */
  content?: Buffer;
  /** Its first bytes, and its last unless it is large and compressed. */
  start: Buffer;
  end?: Buffer;
  /** Whether the original starts with a byte order mark. */
  isMarked: boolean;
  layout: CsvLayout;
  table: CsvTable;
}
