import type { Column } from '../engine/frame/relation.js';
import type { Lexis } from '../engine/sql/lexer.js';
import type { Names } from '../sql/bind/scope.js';
import type { ParsedSql } from '../sql/syntax.js';

/** What is known of a warehouse's SQL without connecting to it. */
export interface Dialect extends Names {
  lexis: Lexis;
  /** Where a name without a schema is looked up. */
  defaultSchema: string;
  /** Parses one SELECT with the database's own grammar. */
  parse(sql: string): Promise<ParsedSql>;
  /** Parses many texts at once for `parse` to find, where that is quicker. */
  parseAhead?(texts: readonly string[]): Promise<void>;
  /** The warehouse's name for the type that a load would give a column. */
  loadedType(column: Column): string;
}
