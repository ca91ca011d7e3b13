import type { Relation } from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import type { Dialect } from './dialect.js';

/** One read-only connection to a database that Rowsmith knows. */
export interface Driver {
  dialect: Dialect;
  /** Streams one SELECT, with no closing semicolon, into scratch storage. Every value is exact. */
  read(sql: string): Promise<Relation>;
  close(): Promise<void>;
}

/** A source would lose one of the two, or rename it without a word. */
export function refuseRepeats(names: readonly string[]): void {
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice !== undefined)
    throw new DataError(`the query has two columns named "${twice}"`, { hint: 'Give one another name with AS.' });
}
