import { withFractionsTyped } from '../engine/frame/typed-fractions.js';
import { SqlSyntaxError } from '../sql/errors.js';
import { fractionAt } from '../sql/fraction-vars.js';
import { codeOnly } from '../sql/lexer.js';
import { literal } from '../sql/quote.js';
import type { ParsedSql } from '../sql/syntax.js';
import { tableReferences } from '../sql/syntax.js';
import type { Place } from '../support/errors.js';
import { QueryError } from '../support/errors.js';
import { escapeRegExp, suggest } from '../support/messages.js';
import type { Scalar } from '../support/scope.js';
import type { Dialect } from '../warehouse/dialect.js';
import type { Grants } from '../warehouse/grant-statements.js';
import type { TableName } from '../warehouse/interface.js';
import type { ModelState } from '../warehouse/metadata/model-states.js';
import type { QuerySite } from '../warehouse/model-site.js';
import type { Macro } from './macros.js';

/** One SELECT over stored tables, and the table or view that is kept equal to it. */
export interface Model {
  table: TableName;
  /** With its vars in place. */
  query: ParsedSql;
  /** Its text as the project alone gives it, if the warehouse's types have since made a var a number. */
  written?: string;
  /** Where a name without a schema is looked up. */
  searchSchema: string;
  materialize: 'table' | 'view';
  refresh: 'auto' | 'full' | 'incremental';
  description?: string;
  /** A type here is a contract. */
  columns: Readonly<Record<string, { description?: string; type?: string }>>;
  indexes: readonly { columns: readonly string[]; unique?: boolean }[];
  /** The project's macros. */
  macros: readonly Macro[];
  project: string;
  /** The tables that the project's steps fill, as `schema.table` in lower case. */
  projectTables?: ReadonlySet<string>;
  /** The tables that the project says another program fills. */
  externals?: readonly ExternalTables[];
  grants?: Grants;
  /** It may take the place of a table that has no owner on record. */
  replacesUnowned?: boolean;
  /** It takes a table's place only if it gives each of its rows: by these columns, or whole if there are none. */
  inherits?: readonly string[];
  /** Set on an environment's copy of the model that builds `production`. `key` is what a diff matches rows by. */
  environment?: ModelState['environment'];
  /** Statements that run when a new table is published, such as those that make its policies. */
  afterBuild?: readonly string[];
}

/** What one step declares. */
export interface ExternalTables {
  step: string;
  /** A `*` in either part stands for any text. */
  patterns: readonly TableName[];
  isTracked: boolean;
}

const fits = (pattern: string, name: string): boolean =>
  new RegExp(`^${pattern.split('*').map(escapeRegExp).join('.*')}$`, 'is').test(name);

export const isDeclared = ({ patterns }: Pick<ExternalTables, 'patterns'>, { schema, name }: TableName): boolean =>
  patterns.some((pattern) => fits(pattern.schema, schema) && fits(pattern.name, name));

/** The declaration that covers a table. One that declines tracking comes first. */
export function declarationOf(
  { externals = [] }: Pick<Model, 'externals'>,
  table: TableName,
): ExternalTables | undefined {
  const declaring = externals.filter((one) => isDeclared(one, table));
  return declaring.find(({ isTracked }) => !isTracked) ?? declaring[0];
}

export const tableAt = (path: readonly string[], searchSchema: string): TableName => ({
  schema: path.at(-2) ?? searchSchema,
  name: path.at(-1) ?? '',
});

export const tablesIn = ({ syntax }: ParsedSql, searchSchema: string): TableName[] =>
  tableReferences(syntax).map(({ path }) => tableAt(path, searchSchema));

const VAR = /(?<![\w$])\$[A-Za-z_]\w*/g;

/** A view can take no parameters, so each `$name` becomes a literal. */
export function withVarsAsLiterals(sql: string, vars: Readonly<Record<string, Scalar>>, { lexis }: Dialect): string {
  const code = codeOnly(sql, lexis);
  const places = new Set(Array.from(code.matchAll(VAR), ({ index }) => index));
  return sql.replace(VAR, (match, at: number) => {
    const name = match.slice(1);
    if (!places.has(at)) return match;
    if (Object.hasOwn(vars, name))
      return fractionAt(code, at, name, vars[name]) ?? literal(vars[name]).replace(/^-.*/, '($&)');
    const hint = suggest(name, Object.keys(vars)) ?? `Add it under vars, or pass --var ${name}=VALUE.`;
    throw new SqlSyntaxError(`there is no var "${name}"`, at, hint);
  });
}

/** PostgreSQL refuses text that it would have to round. */
export const withVarsTyped = async (site: QuerySite, sql: string, around?: () => string): Promise<string> =>
  site.dialect.name === 'duckdb' ? withFractionsTyped(sql, around, site) : sql;

/** The model as it is run on these tables. */
export async function typedModel(site: QuerySite, model: Model, around?: () => string): Promise<Model> {
  const written = model.query.text;
  const text = await withVarsTyped(site, written, around);
  return text === written ? model : { ...model, written, query: await site.dialect.parse(text) };
}

/** A database's error about a model, at the model's file. */
export function placed(error: unknown, place: Place | undefined): unknown {
  const isOwn = error instanceof QueryError && !error.place && place;
  return isOwn ? new QueryError(error.message, { place, hint: error.hint, cause: error }) : error;
}
