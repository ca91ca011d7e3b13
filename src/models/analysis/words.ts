import type { Lexis } from '../../engine/sql/lexer.js';
import { tokensOf } from '../../engine/sql/lexer.js';
import { folded } from '../../support/names.js';

/**
 * A query as words, with each pair of brackets as one. A refresh is built from stretches of the user's own text, and
 * neither database's parse tree says where a clause ends.
 */

export interface Span {
  start: number;
  end: number;
}

export interface Word extends Span {
  /** A `bare` word is a keyword or a name without quotes. */
  kind: 'bare' | 'name' | 'literal' | 'symbol' | 'group';
  /** Lower case if bare, without its quotes if a name, and the opening bracket if a group. */
  text: string;
  inner: Word[];
}

export type Words = readonly Word[];

/** A construct that an incremental refresh cannot keep up. The message names it. */
export class NotIncremental extends Error {}

const PIECE =
  /(?<bare>[\p{L}_][\p{L}\p{M}\p{N}_$]*)|(?<literal>\d[\d_]*(?:\.[\d_]*)?(?:e[+-]?\d+)?|\.\d+)|::|->>?|#>>?|[<>!=~]+|\S/giu;

export function wordsOf(sql: string, lexis: Lexis): Word[] {
  const top: Word = { kind: 'group', text: '', start: 0, end: sql.length, inner: [] };
  const open = [top];
  const add = (kind: Word['kind'], text: string, start: number, length: number): Word => {
    const word = { kind, text, start, end: start + length, inner: [] };
    open.at(-1)?.inner.push(word);
    return word;
  };
  for (const { kind, text, index } of tokensOf(sql, lexis)) {
    if (kind === 'comment') continue;
    if (text.startsWith('"')) add('name', text.slice(1, -1).replaceAll('""', '"'), index, text.length);
    else if (kind !== 'code') add('literal', text, index, text.length);
    for (const { 0: piece, index: offset, groups } of kind === 'code' ? text.matchAll(PIECE) : []) {
      const start = index + offset;
      if ('([{'.includes(piece)) open.push(add('group', piece, start, 1));
      else if (')]}'.includes(piece) && open.length > 1) (open.pop() as Word).end = start + 1;
      else add(groups?.bare ? 'bare' : groups?.literal ? 'literal' : 'symbol', folded(piece), start, piece.length);
    }
  }
  return top.inner;
}

export const isKeyword = (word: Word | undefined, ...texts: string[]): boolean =>
  word?.kind === 'bare' && texts.includes(word.text);
export const isSymbol = (word: Word | undefined, ...texts: string[]): boolean =>
  word?.kind === 'symbol' && texts.includes(word.text);
export const isName = (word: Word | undefined): word is Word & { kind: 'bare' | 'name' } =>
  word?.kind === 'bare' || word?.kind === 'name';
export const isParentheses = (word: Word | undefined): word is Word & { text: '(' } =>
  word?.kind === 'group' && word.text === '(';

export const spanOf = (words: Words): Span => ({ start: words[0]?.start ?? 0, end: words.at(-1)?.end ?? 0 });

/** The words between the separators, at this level of brackets. */
export function splitWords(words: Words, isSeparator: (word: Word, index: number) => boolean): Word[][] {
  const parts: Word[][] = [[]];
  for (const [index, word] of words.entries()) {
    if (isSeparator(word, index)) parts.push([]);
    else parts.at(-1)?.push(word);
  }
  return parts.filter((part) => part.length > 0);
}

export const listItems = (words: Words): Word[][] => splitWords(words, (word) => isSymbol(word, ','));

/** Whether the words are a query, rather than an expression or a list. */
export function isQuery(words: Words): boolean {
  const [first, second] = words;
  if (!isParentheses(first)) return isKeyword(first, 'select', 'with', 'from', 'values', 'table', 'pivot', 'unpivot');
  return (
    isQuery(first.inner) && (!second || isKeyword(second, 'union', 'intersect', 'except', 'order', 'limit', 'offset'))
  );
}

export const isSubquery = (word: Word | undefined): word is Word & { text: '('; kind: 'group' } =>
  isParentheses(word) && isQuery(word.inner);

/** An expression without the parentheses around the whole of it. */
export function unwrapped(words: Words): Words {
  const [only] = words;
  const isWrapped =
    words.length === 1 && isParentheses(only) && !isQuery(only.inner) && listItems(only.inner).length === 1;
  return isWrapped ? unwrapped(only.inner) : words;
}

/** These words and each group's within them, but not a subquery's. */
export function levelsOf(words: Words): Words[] {
  return [words, ...words.flatMap((word) => (word.kind === 'group' && !isSubquery(word) ? levelsOf(word.inner) : []))];
}

export interface Replacement extends Span {
  text: string;
}

/** A stretch of `sql`, with the replacements that lie inside it made. Of two that overlap, the outer one is made. */
export function textOf(sql: string, { start, end }: Span, replacements: readonly Replacement[] = []): string {
  let [text, done] = ['', start];
  for (const next of replacements.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
    if (next.start < done || next.end > end) continue;
    text += sql.slice(done, next.start) + next.text;
    done = next.end;
  }
  return text + sql.slice(done, end);
}
