import type { Column } from '../engine/frame/relation.js';
import type { Lexis } from '../engine/sql/lexer.js';
import type { ParsedSql } from '../engine/sql/parse.js';

/** What is known of a warehouse's SQL without connecting to it. */
export interface Dialect {
  /** As in `macros/NAME.duckdb.sql`. */
  name: string;
  lexis: Lexis;
  /** Where a name without a schema is looked up. */
  defaultSchema: string;
  /** Parses one SELECT with the database's own grammar. */
  parse(sql: string): Promise<ParsedSql>;
  /** Parses many texts at once for `parse` to find, where that is quicker. */
  parseAhead?(texts: readonly string[]): Promise<void>;
  /** The same text for any two spellings of one name. */
  nameKey(name: string): string;
  /** The warehouse's name for the type that a load would give a column. */
  loadedType(column: Column): string;
}
