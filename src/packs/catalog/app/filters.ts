import { type Dialect, escaped, sourceLiteral } from '../../../connectors/databases/dialect.js';
import { tokensOf } from '../../../sql/lexer.js';
import { ConfigError, messageOf } from '../../../support/errors.js';
import { escapeRegExp } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';

/** Filters, and how they enter a source's SQL. */

/** A regular expression for `database.schema`; a list of schemas; schemas by database; or one of those as JSON. */
export type Filter = string | readonly string[] | Readonly<Record<string, unknown>> | null;

export interface Filters {
  includeFilter?: Filter;
  excludeFilter?: Filter;
  tempTableRegex?: string;
  excludeEmptyTables?: boolean;
  excludeViews?: boolean;
}

/** Patterns for a database and for its schemas. No schemas means all of them. */
type Pair = readonly [database: string, schemas: readonly string[]];

const PLACEHOLDER = /\{\w+\}/g;
const FRAGMENT = '{temp_table_regex_sql}';
const QUOTED_LIST = /^"[^"]*"(\s*,\s*"[^"]*")*$/;

/** A name is a pattern, anchored at both ends whether or not it says so. */
function unanchored(name: unknown): string {
  if (typeof name !== 'string') throw new ConfigError(`a filter holds ${JSON.stringify(name)} where a name belongs`);
  const anchors = /^\^+|(?<!\\)\$+$/g;
  const pattern = name === '*' ? '.*' : name.replace(anchors, '');
  return pattern.includes('|') ? `(${pattern.replace(/(?<!\\)\$\|\^?|\|\^/g, '|')})` : pattern;
}

function fromText(text: string): Exclude<Filter, null> {
  if (QUOTED_LIST.test(text))
    return text
      .slice(1, -1)
      .split(/"\s*,\s*"/)
      .join('|');
  if (!/^(\{|\[\s*("|\]$))/.test(text.trim())) return text;
  try {
    return JSON.parse(text) as Record<string, unknown>;
  } catch (error) {
    throw new ConfigError(`the filter ${text} is not valid JSON: ${messageOf(error)}`, {
      hint: 'Write it like {"^shop$": ["^sales$"]}.',
    });
  }
}

function parse(filter: Filter | undefined): string | Pair[] {
  const value = typeof filter === 'string' ? fromText(filter) : (filter ?? {});
  if (typeof value === 'string') return value || [];
  if (Array.isArray(value)) return value.length > 0 ? [['.*', value.map(unanchored)]] : [];
  return Object.entries(value).map(([database, schemas]) => {
    const isMap = typeof schemas === 'object' && !Array.isArray(schemas);
    const names = (isMap ? Object.keys(schemas ?? {}) : [schemas].flat()).map(unanchored);
    return [unanchored(database), names.includes('.*') ? [] : names];
  });
}

/** A filter as one regular expression for `database.schema`; undefined if it is empty. */
export function filterRegex(filter: Filter | undefined): string | undefined {
  const pairs = parse(filter);
  if (typeof pairs === 'string') return pairs;
  const anchored = pairs.flatMap(([database, schemas]) =>
    (schemas.length > 0 ? schemas : ['.*']).map((schema) => `^${database}\\.${schema}$`),
  );
  return anchored.join('|') || undefined;
}

/**
 * Warns of each part of a filter that matches none of a source's schemas. It throws if that part is a schema's very name,
 * which as a pattern means something else.
 */
export function checkFiltersMatch(filters: Filters, schemas: readonly { database: string; schema: string }[]): void {
  for (const key of ['includeFilter', 'excludeFilter'] as const) {
    const pairs = parse(filters[key]);
    const parts =
      typeof pairs === 'string'
        ? [{ name: pairs, pattern: pairs }]
        : pairs.flatMap(([database, names]) =>
            (names.length > 0 ? names : ['.*']).map((name) => ({
              name: names.length > 0 ? name : database,
              pattern: `^${database}\\.${name}$`,
            })),
          );
    for (const { name, pattern } of parts) {
      if (schemas.some(({ database, schema }) => mayMatch(pattern, `${database}.${schema}`))) continue;
      const finding = `"${name}" in the ${key === 'includeFilter' ? 'include' : 'exclude'} filter matches no schema`;
      const meant = schemas
        .flatMap(({ database, schema }) => [schema, database, `${database}.${schema}`])
        .find((own) => own.toLowerCase() === name.toLowerCase() && !mayMatch(`^${name}$`, own));
      if (meant === undefined) warn(finding);
      else
        throw new ConfigError(`${finding}, since it is read as a regular expression`, {
          hint: `For the name itself, write ${JSON.stringify(escapeRegExp(meant))}.`,
        });
    }
  }
}

/** The source has the last word on a pattern that JavaScript reads otherwise. */
function mayMatch(pattern: string, text: string): boolean {
  try {
    return /\[:|\\[mMyYAZ]/.test(pattern) || new RegExp(pattern).test(text);
  } catch {
    return true;
  }
}

function databaseRegex(filter: Filter | undefined, wholeOnly: boolean): string | undefined {
  const pairs = parse(filter);
  const named = typeof pairs === 'string' ? [] : pairs.filter(([, schemas]) => !wholeOnly || schemas.length === 0);
  return named.length > 0
    ? `^(${named
        .map(([database]) => database)
        .sort()
        .join('|')})$`
    : undefined;
}

/** What each placeholder stands for. It throws if a filter is malformed. */
export function filterValues(filters: Filters): Record<string, string | boolean> {
  const { includeFilter, excludeFilter, tempTableRegex = '' } = filters;
  return {
    '{normalized_include_regex}': filterRegex(includeFilter) ?? '.*',
    '{normalized_exclude_regex}': filterRegex(excludeFilter) ?? '^$',
    '{exclude_table_regex}':
      (QUOTED_LIST.test(tempTableRegex) ? `${fromText(tempTableRegex)}` : tempTableRegex) || '^$',
    '{include_databases}': databaseRegex(includeFilter, false) ?? '.*',
    '{exclude_databases}': databaseRegex(excludeFilter, true) ?? '^$',
    '{exclude_empty_tables}': filters.excludeEmptyTables ?? false,
    '{exclude_views}': filters.excludeViews ?? false,
  };
}

/**
 * Fills a query's placeholders in one pass. A value only ever becomes the content of a string: it is escaped inside
 * quotes, quoted outside them, and left out of comments. `fragment` is the app's own SQL for temporary tables.
 */
export function fillFilters(dialect: Dialect, sql: string, filters: Filters, fragment?: string): string {
  const values = filterValues(filters);
  const spelled = (value: string | boolean): string => (typeof value === 'string' ? value : value ? 'True' : 'False');
  const inCode = (name: string): string => {
    const value = values[name];
    if (value !== undefined) return typeof value === 'string' ? sourceLiteral(dialect, value) : spelled(value);
    if (name !== FRAGMENT) return name;
    if (!filters.tempTableRegex) return '';
    if (fragment) return `${fillFilters(dialect, fragment.replaceAll(FRAGMENT, ''), filters)}\n`;
    warn('the temp-table regex has no effect, because the app sets no extractTempTableRegexTableSql');
    return '';
  };
  const inQuotes = (token: string): string =>
    token.replace(PLACEHOLDER, (name, offset: number) => {
      const value = values[name];
      if (value === undefined) return name;
      if (token.startsWith("'") && token[offset - 1] !== '\\') return escaped(dialect, spelled(value));
      throw new ConfigError(`${name} must stand in plain single quotes, or in none`);
    });
  return tokensOf(sql, dialect.lexis)
    .map(({ kind, text }) => {
      if (kind === 'code') return text.replace(PLACEHOLDER, inCode);
      return kind === 'quoted' ? inQuotes(text) : text;
    })
    .join('');
}
