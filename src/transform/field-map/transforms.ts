import { isoDate, shortened } from './cells.js';

/** A transform that runs inside the query. Each function is given the SQL of a cell of text. */
export interface SqlTransform {
  sql(cell: string): string;
  /** A condition for the cells to count as data errors. */
  failsOn?(cell: string): string;
}

/**
 * What `transform:` may name. A function is called once for each distinct value, with null for a blank; if it throws,
 * those cells are blank and are counted as data errors.
 */
export type Transform = SqlTransform | ((value: string | null) => string | number | boolean | null | undefined);

export const BUILT_IN: Record<string, SqlTransform> = {
  normalize_iso_date: { sql: isoDate },
  truncate_name: { sql: shortened, failsOn: (cell) => `nullif(${cell}, '') is null` },
};
