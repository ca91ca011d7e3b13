import type { Queryable } from '../../engine/duckdb/session.js';

export const OUTPUT_FORMATS = ['csv', 'tsv', 'json', 'jsonl', 'parquet', 'xlsx'] as const;
export type OutputFormat = (typeof OUTPUT_FORMATS)[number];

export interface WriteOptions {
  /** From the extension unless set. */
  format?: OutputFormat;
  delimiter?: string;
  /** Puts `'` before text that a spreadsheet would run as a formula; true unless set. */
  escapeFormulas?: boolean;
  /** Told how many cells that was. */
  onEscaped?(cells: number): void;
  /** Lets threads write their rows as they finish, instead of holding them in memory until their turn. */
  anyOrder?: boolean;
}

/** A query, and the settings of the `COPY` that writes it. */
export interface Copy {
  sql: string;
  settings: string;
  /** What to do before and after it, on its connection. */
  around?(connection: Queryable, copy: () => Promise<number>): Promise<number>;
}
