import type { Queryable } from '../engine/duckdb/session.js';
import { namesIn, type WrittenName, withoutComments } from '../sql/lexer.js';
import { splitStatements } from '../sql/split.js';
import type { Place } from '../support/errors.js';
import { ConfigError, QueryError } from '../support/errors.js';
import { folded } from '../support/names.js';
import type { Dialect } from '../warehouse/dialect.js';
import type { TableName } from '../warehouse/interface.js';
import { claimMacro } from '../warehouse/metadata/owners.js';
import type { QuerySite } from '../warehouse/model-site.js';
import { digest } from '../warehouse/table-id.js';

/** SQL functions that a project defines for its models. */

export interface Macro {
  /** In lower case, without its schema. */
  name: string;
  /** With OR REPLACE. */
  statement: string;
  /** The functions that it calls. */
  calls: readonly string[];
  /** The tables that it names with their schema. */
  reads: readonly TableName[];
  place: Place;
}

const CREATE = /^\s*create\s+(or\s+replace\s+)?(?=(function|macro)\b)/i;

/** The names that stand before a parenthesis. Those that are not functions match nothing. */
export const calledNames = (names: readonly WrittenName[]): string[] => [
  ...new Set(names.filter(({ isCalled }) => isCalled).map(({ path }) => folded(path.at(-1) ?? ''))),
];

export function parseMacros(script: string, file: string, { lexis }: Dialect): Macro[] {
  return splitStatements(script).map(({ text, line }) => {
    const [opening] = CREATE.exec(withoutComments(text, lexis)) ?? [];
    const names = namesIn(text, lexis, { inBodies: true });
    const [name, ...calls] = calledNames(names);
    if (!opening || !name) {
      throw new ConfigError('a file of macros holds only CREATE FUNCTION and CREATE MACRO statements', {
        place: { file, line },
      });
    }
    const reads = names.flatMap(({ path: [schema = '', table] }, index) =>
      table && /^(from|join)$/.test(`${names[index - 1]?.path}`) ? [{ schema, name: table }] : [],
    );
    return { name, statement: `create or replace ${text.slice(opening.length)}`, calls, reads, place: { file, line } };
  });
}

/** The macros that some SQL calls, and those that they call, each after those that it needs. */
export function macrosUsedBy(sql: string, macros: readonly Macro[], dialect: Dialect): Macro[] {
  return macros.length === 0 ? [] : inCallOrder(calledNames(namesIn(sql, dialect.lexis)), macros);
}

export function inCallOrder(names: readonly string[], macros: readonly Macro[]): Macro[] {
  const [seen, ordered] = [new Set<Macro>(), [] as Macro[]];
  const visit = (name: string): void => {
    for (const macro of macros.filter((candidate) => candidate.name === name && !seen.has(candidate))) {
      seen.add(macro);
      macro.calls.forEach(visit);
      ordered.push(macro);
    }
  };
  names.forEach(visit);
  return ordered;
}

/** Throws if any of the macros would replace another owner's. `present` is what the warehouse has of their names. */
export async function claimMacros(
  site: Queryable,
  macros: readonly Macro[],
  present: readonly { name: string; definition?: string }[],
): Promise<void> {
  for (const name of new Set(macros.map((macro) => macro.name))) {
    const statements = macros.filter((macro) => macro.name === name).map(({ statement }) => statement);
    const exists = present.some((facts) => facts.name === name && facts.definition);
    await claimMacro(site, name, { definition: digest(statements), exists });
  }
}

export async function defineMacro(site: QuerySite, { statement, place }: Macro): Promise<void> {
  await site.defineMacro(statement).catch((error: unknown) => {
    throw error instanceof QueryError ? new QueryError(error.message, { place, hint: error.hint }) : error;
  });
}
