import type { Queryable } from '../../engine/duckdb/session.js';
import { splitStatements } from '../../engine/sql/split.js';
import type { Place } from '../../support/errors.js';
import { ConfigError, QueryError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import type { Dialect } from '../dialect.js';
import type { TableName } from '../interface.js';
import { claimMacro } from '../metadata/owners.js';
import type { Words } from './analysis/words.js';
import { isKeyword, isName, isParentheses, isSymbol, wordsOf } from './analysis/words.js';
import { digest } from './model.js';
import type { QuerySite } from './site.js';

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

const deepLevels = (words: Words): Words[] => [
  words,
  ...words.flatMap(({ inner }) => (inner.length > 0 ? deepLevels(inner) : [])),
];

/** Every level of brackets in some SQL, subqueries included. */
export const allLevels = (sql: string, { lexis }: Dialect): Words[] => deepLevels(wordsOf(sql, lexis));

/** The names that stand before a bracket. Those that are not functions match nothing. */
export function calledNames(levels: readonly Words[]): string[] {
  const names = levels.flatMap((words) =>
    words.filter((word, index) => isName(word) && isParentheses(words[index + 1])),
  );
  return [...new Set(names.map(({ text }) => folded(text)))];
}

export function parseMacros(script: string, file: string, dialect: Dialect): Macro[] {
  return splitStatements(script).map(({ text, line }) => {
    const words = wordsOf(text, dialect.lexis);
    const kind = words[isKeyword(words[1], 'or') ? 3 : 1];
    const name = words[words.findIndex(isParentheses) - 1];
    if (!isKeyword(words[0], 'create') || !kind || !isKeyword(kind, 'function', 'macro') || !isName(name)) {
      throw new ConfigError('a file of macros holds only CREATE FUNCTION and CREATE MACRO statements', {
        place: { file, line },
      });
    }
    // A body in quotes is SQL too.
    const quoted = words.flatMap((word) => /^(\$\w*\$|')(.*)\1$/s.exec(word.text)?.[2] ?? []);
    const levels = [text.slice(name.end), ...quoted].flatMap((sql) => allLevels(sql, dialect));
    const reads = levels.flatMap((level) =>
      level.flatMap((word, index) => {
        const [schema, dot, table] = level.slice(index + 1);
        const isRead = isKeyword(word, 'from', 'join') && isName(schema) && isSymbol(dot, '.') && isName(table);
        return isRead ? [{ schema: schema.text, name: table.text }] : [];
      }),
    );
    const statement = `create or replace ${text.slice(kind.start)}`;
    return { name: folded(name.text), statement, calls: calledNames(levels), reads, place: { file, line } };
  });
}

/** The macros that some SQL calls, and those that they call, each after those that it needs. */
export function macrosUsedBy(sql: string, macros: readonly Macro[], dialect: Dialect): Macro[] {
  return macros.length === 0 ? [] : inCallOrder(calledNames(allLevels(sql, dialect)), macros);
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
