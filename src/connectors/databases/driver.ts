import type { Relation } from '../../engine/relation.js';
import type { Dialect } from './dialect.js';

/** One read-only connection to a database that Rowsmith knows. */
export interface Driver {
  dialect: Dialect;
  /** Streams one SELECT, with no closing semicolon, into scratch storage. Every value is exact. */
  read(sql: string): Promise<Relation>;
  close(): Promise<void>;
}
