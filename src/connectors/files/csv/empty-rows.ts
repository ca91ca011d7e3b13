import type { ReadOptions } from '../options.js';
import { type CsvRecord, isBlank } from './grammar.js';

/**
 * Decides which records without a value are rows. In a file of one column, an empty line is how databases write a
 * null, but at the end it is as likely a slip. So it is held back until another record follows.
 */
export class EmptyRows {
  readonly #width: number;
  readonly #rule: ReadOptions['emptyRows'];
  /** Whether an empty line stands for a null. */
  readonly mayBeNulls: boolean;
  #held = 0;

  constructor(width: number, { emptyRows, format }: ReadOptions) {
    this.#width = width;
    this.#rule = emptyRows;
    this.mayBeNulls = emptyRows === undefined && width === 1 && format !== 'xlsx';
  }

  /** Whether the record is left out, at least for now. */
  passesOver(record: CsvRecord): boolean {
    if (!isBlank(record)) return false;
    if (this.#rule === 'keep') return record.cells.length !== this.#width;
    if (this.mayBeNulls && record.text.trim() === '') this.#held++;
    return true;
  }

  /** How many empty lines were held back since the last call. */
  release(): number {
    const held = this.#held;
    this.#held = 0;
    return held;
  }
}
