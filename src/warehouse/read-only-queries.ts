import { parameter } from '../engine/duckdb/session.js';
import { type Row, rowsFromLines } from '../engine/frame/rows.js';
import { withFractionsTyped } from '../engine/frame/typed-fractions.js';
import { ExactNumber } from '../engine/json/text.js';
import { openFraction } from '../sql/fraction-vars.js';
import { codeOnly, replaceInCode, withoutComments } from '../sql/lexer.js';
import { ident } from '../sql/quote.js';
import { tableReferences } from '../sql/syntax.js';
import { refuseConfusedWords, type Twin } from '../sql/twins.js';
import { QueryError } from '../support/errors.js';
import { suggest } from '../support/messages.js';
import { type Scalar, withScope } from '../support/scope.js';
import type { Dialect } from './dialect.js';
import type { QuerySite } from './model-site.js';
import { dialectOf, isUrl, openWarehouse } from './open.js';

/** Queries in the warehouse's own SQL, whose `$name`s are bound and whose rows go straight to JavaScript. */

/** What a `$name` in a query can stand for. */
export type QueryValue = Scalar | Date | ExactNumber;

export interface ReadOnlyQueries {
  rows(sql: string, vars: Readonly<Record<string, QueryValue>>): Promise<Row[]>;
  close(): Promise<void>;
}

const VAR = /(?<![\w$])\$[A-Za-z_]\w*/g;
const MAX_REMEMBERED = 1000;

/** A query with `$1`, `$2` and so on, and the names that those had. */
interface Numbered {
  text: string;
  names: string[];
  /** SQL for the tables that it reads, once it has been parsed. */
  tables?: Set<string>;
}

function numbered(sql: string, { lexis }: Dialect): Numbered {
  const query = withoutComments(sql, lexis)
    .trim()
    .replace(/[;\s]+$/, '');
  const code = codeOnly(query, lexis);
  if (!/^[(\s]*(select|with|values|table|from|pivot|unpivot)\b/i.test(code) || code.includes(';'))
    throw new QueryError('query takes one SELECT, and changes nothing', {
      hint: 'Write to the database with its own driver.',
    });
  const names: string[] = [];
  const numberOf = (match: string): string => {
    if (!names.includes(match.slice(1))) names.push(match.slice(1));
    return `$${names.indexOf(match.slice(1)) + 1}`;
  };
  return { text: replaceInCode(query, VAR, numberOf, lexis), names };
}

function boundValue(name: string, vars: Readonly<Record<string, QueryValue>>): Scalar {
  const value = Object.hasOwn(vars, name) ? vars[name] : undefined;
  if (value === undefined)
    throw new QueryError(`there is no var "${name}"`, {
      hint: suggest(name, Object.keys(vars)) ?? `Pass it after the query, as { ${name}: … }.`,
    });
  if (value instanceof Date) return value.toISOString();
  if (value instanceof ExactNumber) return value.text;
  if (value === null || ['string', 'number', 'bigint', 'boolean'].includes(typeof value)) return value;
  throw new QueryError(`the var "${name}" is not one value`, {
    hint: 'Give text, a number, a boolean, a Date or null. Pass a list as JSON text.',
  });
}

async function refuseConfusedTwins(site: QuerySite, query: Numbered): Promise<void> {
  if (!query.tables) {
    const parsed = await site.dialect.parse(query.text).catch(() => undefined);
    query.tables = new Set(parsed && tableReferences(parsed.syntax).map(({ path }) => ident(...path)));
  }
  for (const table of query.tables) {
    // Nothing can change a table while the file is attached for reading.
    const key = `columns of ${table}`;
    const columns = (site.memo?.get(key) as Twin[] | undefined) ?? (await site.describe(`from ${table}`));
    site.memo?.set(key, columns);
    refuseConfusedWords(query.text, [columns]);
  }
}

export async function openQueries(location: string, timeZone: string | undefined): Promise<ReadOnlyQueries> {
  const dialect = dialectOf(location);
  const remembered = new Map<string, Numbered>();
  const bind = (sql: string, vars: Readonly<Record<string, QueryValue>>): [Numbered, Scalar[]] => {
    if (remembered.size === MAX_REMEMBERED) remembered.clear();
    if (!remembered.has(sql)) remembered.set(sql, numbered(sql, dialect));
    const query = remembered.get(sql) as Numbered;
    return [query, query.names.map((name) => boundValue(name, vars))];
  };
  if (isUrl(location)) {
    const { PostgresQueries } = await import('./adapters/postgres/read-only-queries.js');
    const pool = new PostgresQueries(location, timeZone ?? 'UTC');
    return {
      async rows(sql, vars) {
        const [{ text }, values] = bind(sql, vars);
        return pool.rows(
          text,
          values.map((value) => (value === null ? null : String(value))),
        );
      },
      close: () => pool.close(),
    };
  }
  const warehouse = openWarehouse(location);
  return {
    rows: (sql, vars) =>
      withScope({ timeZone }, async () => {
        const [query, values] = bind(sql, vars);
        const bound = replaceInCode(query.text, /\$\d+/g, (mark) => {
          const index = Number(mark.slice(1)) - 1;
          return openFraction(`${query.names[index]}`, values[index]) ?? parameter(values[index] ?? null);
        });
        // The file is attached for reading only.
        return warehouse.rehearse(async (site) => {
          await refuseConfusedTwins(site, query);
          const typed = await withFractionsTyped(bound, undefined, site);
          return rowsFromLines(await site.lines(typed), await site.describe(typed));
        });
      }),
    close: () => warehouse.release(),
  };
}
