import { DataError } from '../support/errors.js';
import { folded, keyOfName } from '../support/names.js';
import { type Lexis, tokensOf } from './lexer.js';

/**
 * Twins are columns whose names differ only by case. DuckDB ignores case, so one of them goes by another name, and
 * `KEY` would find `key`. The one rule: beside a twin, a name must be spelled exactly as the column that it finds.
 */

export interface Twin {
  name?: string;
  /** Its name before a query or a join gave it a suffix, since a column beside it had that name in another case. */
  formerName?: string;
}

/** A column that has been given a name of its own since is no twin any more. */
const spelled = ({ name = '', formerName }: Twin): string =>
  formerName !== undefined && name.startsWith(formerName) ? formerName : keyOfName(name);

export const isTwin = (column: Twin): boolean => spelled(column) !== (column.name ?? '');

export const confusionOf = (name: string, hint: string): DataError =>
  new DataError(`"${name}" could be either of two columns whose names differ only by case`, { hint });

/** The error for a name that breaks the rule among these columns. */
export function confusion(columns: readonly Twin[], name: string): DataError | undefined {
  if (columns.some((column) => column.name === name)) return undefined;
  const key = folded(name);
  const found = columns.find((column) => folded(column.name ?? '') === key);
  if (!found) return undefined;
  const twins = columns.filter((column) => folded(spelled(column)) === key && spelled(column) !== found.name);
  if (twins.length === 0) return undefined;
  const advice = twins.map((twin) => `"${twin.name}" for "${spelled(twin)}"`);
  return confusionOf(name, `Write ${advice.join(', ')}, or exactly "${found.name}" for the other.`);
}

const WORD = /[\p{L}\p{M}\p{N}_$]+|\S/gu;

/** The names, keywords and marks of SQL, in order and without quotes. Strings and comments are left out. */
export const wordsOf = (sql: string, lexis?: Lexis): string[] =>
  tokensOf(sql, lexis).flatMap(({ kind, text }) =>
    kind === 'code' ? (text.match(WORD) ?? []) : text.startsWith('"') ? text.slice(1, -1).replaceAll('""', '"') : [],
  );

/** For SQL whose names cannot be bound: any word but an alias may be meant for a column of any of these tables. */
export function refuseConfusedWords(sql: string, tables: readonly (readonly Twin[])[], lexis?: Lexis): void {
  const withTwins = tables.filter((columns) => columns.some(isTwin));
  if (withTwins.length === 0) return;
  const words = wordsOf(sql, lexis).filter((_, at, all) => folded(all[at - 1] ?? '') !== 'as');
  for (const word of new Set(words)) {
    const error = withTwins.map((columns) => confusion(columns, word)).find(Boolean);
    if (error) throw error;
  }
}
