import { ConfigError } from '../../engine/errors.js';
import type { Scalar } from '../../engine/scope.js';
import { ident } from '../../engine/sql.js';

/** How a source reads SQL text: just enough to put a value into a statement without changing the statement. */
export interface Dialect {
  /** Matches strings, quoted names and comments, inside which punctuation means nothing. */
  opaque: string;
  /** Text as it must be spelled between single quotes. */
  escape(text: string): string;
  ident(name: string): string;
}

const PLAIN_STRING = "'(?:[^']|'')*'";
const escaping = (quote: string): string => String.raw`${quote}(?:[^${quote}\\]|\\[\s\S]|${quote}${quote})*${quote}`;
const FLAT_COMMENT = String.raw`/\*[\s\S]*?\*/`;
const NESTING_COMMENT = String.raw`/\*(?:${FLAT_COMMENT}|(?!/\*)[\s\S])*?\*/`;
const DOLLAR_STRING = String.raw`(?<![\w$])\$(?<tag>\w*)\$[\s\S]*?\$\k<tag>\$`;

const doubled = (text: string): string => text.replaceAll("'", "''");

/** PostgreSQL's rules, which DuckDB shares. */
export const STANDARD: Dialect = {
  opaque: [`\\b[eE]${escaping("'")}`, PLAIN_STRING, '"[^"]*"', DOLLAR_STRING, '--.*', NESTING_COMMENT].join('|'),
  escape: doubled,
  ident,
};

export const SQLITE: Dialect = {
  ...STANDARD,
  opaque: [PLAIN_STRING, '"[^"]*"', '`[^`]*`', String.raw`\[[^\]]*\]`, '--.*', FLAT_COMMENT].join('|'),
};

export function mysqlDialect(backslashEscapes: boolean): Dialect {
  const strings = backslashEscapes ? [escaping("'"), escaping('"')] : [PLAIN_STRING, '"[^"]*"'];
  return {
    opaque: [...strings, '`[^`]*`', String.raw`(?:--(?=\s|$)|#).*`, FLAT_COMMENT].join('|'),
    escape: (text) => doubled(backslashEscapes ? text.replaceAll('\\', '\\\\') : text),
    ident: (name) => `\`${name.replaceAll('`', '``')}\``,
  };
}

/** For a source whose rules are not known. It refuses the text whose meaning would depend on them. */
export const UNKNOWN: Dialect = {
  ...STANDARD,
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

/** Rewrites SQL piece by piece: `code` gets what matches `pattern` in open text, and `opaque` each string or comment. */
export function rewrite(
  dialect: Dialect,
  sql: string,
  pattern: RegExp,
  code: (match: string) => string,
  opaque: (token: string) => string = (token) => token,
): string {
  return sql.replace(new RegExp(`(${dialect.opaque})|${pattern.source}`, 'g'), (match, quoted?: string) =>
    quoted === undefined ? code(match) : opaque(match),
  );
}

/** One statement, without its closing semicolon, so that it can be nested in another. */
export function nestable(dialect: Dialect, sql: string): string {
  const bare = rewrite(dialect, sql, /(?!)/, String, (token) => (/^(--|#|\/\*)/.test(token) ? ' ' : 'x'));
  if (/;\s*[^\s;]/.test(bare)) throw new ConfigError('the SQL must be one SELECT statement');
  return rewrite(dialect, sql, /;/, () => ' ');
}
