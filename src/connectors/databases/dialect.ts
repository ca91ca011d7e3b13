import {
  codeOnly,
  DUCKDB_LEXIS,
  type Lexis,
  mysqlLexis,
  POSTGRES_LEXIS,
  replaceInCode,
  SQLITE_LEXIS,
} from '../../sql/lexer.js';
import { ident } from '../../sql/quote.js';
import { ConfigError } from '../../support/errors.js';
import type { Scalar } from '../../support/scope.js';

/** How a source reads SQL text: just enough to put a value into a statement without changing the statement. */
export interface Dialect {
  lexis: Lexis;
  /** Text as it must be spelled between single quotes. */
  escape(text: string): string;
  ident(name: string): string;
}

const doubled = (text: string): string => text.replaceAll("'", "''");

export const POSTGRES: Dialect = { lexis: POSTGRES_LEXIS, escape: doubled, ident };
export const DUCKDB: Dialect = { ...POSTGRES, lexis: DUCKDB_LEXIS };
export const SQLITE: Dialect = { ...POSTGRES, lexis: SQLITE_LEXIS };

export function mysqlDialect(backslashEscapes: boolean): Dialect {
  return {
    lexis: mysqlLexis(backslashEscapes),
    escape: (text) => doubled(backslashEscapes ? text.replaceAll('\\', '\\\\') : text),
    ident: (name) => `\`${name.replaceAll('`', '``')}\``,
  };
}

/** For a source whose rules are not known. It refuses the text whose meaning would depend on them. */
export const UNKNOWN: Dialect = {
  ...POSTGRES,
  escape(text) {
    if (!/'|\\$/.test(text)) return text;
    throw new ConfigError('a value with a quote or a closing backslash cannot be sent safely to this source', {
      hint: "Give the client an escape(text) method that follows the source's rules for strings.",
    });
  },
};

export function escaped(dialect: Dialect, text: string): string {
  if (text.includes('\0')) throw new ConfigError('a value in SQL cannot hold a NUL character');
  return dialect.escape(text);
}

export function sourceLiteral(dialect: Dialect, value: Scalar): string {
  if (typeof value === 'string') return `'${escaped(dialect, value)}'`;
  // After a minus sign, a negative number would start a comment.
  return String(value).startsWith('-') ? `(${value})` : String(value);
}

/** One statement, without its closing semicolon, so that it can be nested in another. */
export function nestable({ lexis }: Dialect, sql: string): string {
  if (/;\s*[^\s;]/.test(codeOnly(sql, lexis))) throw new ConfigError('the SQL must be one SELECT statement');
  return replaceInCode(sql, /;/g, () => ' ', lexis);
}
