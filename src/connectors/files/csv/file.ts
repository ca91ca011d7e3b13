import type { SourceFile } from '../source.js';
import type { CsvLayout } from './layout.js';
import type { CsvTable } from './tables.js';

/** A file in UTF-8, and its place among the others. */
export interface CsvFile {
  source: SourceFile;
  /** All of a small file. */
  content?: Buffer;
  layout: CsvLayout;
  table: CsvTable;
}
