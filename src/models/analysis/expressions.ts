import { folded } from '../../support/names.js';
import type { Word, Words } from './words.js';
import {
  isKeyword,
  isName,
  isParentheses,
  isSubquery,
  isSymbol,
  levelsOf,
  listItems,
  splitWords,
  unwrapped,
} from './words.js';

/** What can be told of an expression from its words. */

/** Words that stand in an expression without naming a column. */
const KEYWORDS = new Set(
  `and or not is null true false unknown in like ilike glob similar escape between symmetric any all some exists case
  when then else end distinct from to for at zone collate isnull notnull overlaps as over filter where within group order
  partition by asc desc nulls rows range groups unbounded preceding following current row array interval both leading
  trailing lambda`.split(/\s+/),
);
/** Those of them that are columns' names too, where no other word stands beside them. */
const UNRESERVED = 'at current escape filter groups interval over partition range row rows unknown within zone'.split(
  ' ',
);
const TYPE_WORDS = ['precision', 'varying', 'with', 'without', 'time', 'zone'];

/** Functions that give null for a null, as operators and casts do. */
const STRICT = /^(cast|try_cast|lower|upper|[lrb]?trim|abs|md5|date_trunc|substr(ing)?|jsonb?_extract\w*)$/;

/** Whether the word at `index` is part of an expression's syntax, rather than a name. */
function isSyntaxAt(words: Words, index: number): boolean {
  const [word, before, next] = [words[index], words[index - 1], words[index + 1]];
  if (word?.kind !== 'bare' || !KEYWORDS.has(word.text) || isSymbol(before, '.')) return false;
  return !UNRESERVED.includes(word.text) || [before, next].some((other) => other && other.kind !== 'symbol');
}

export interface Call {
  name: string;
  /** Its name, its arguments, and any FILTER or WITHIN GROUP. */
  words: Words;
  args: Words;
  /** What follows OVER. */
  window?: Word;
}

export function callsIn(expression: Words): Call[] {
  return levelsOf(expression).flatMap((words) =>
    words.flatMap((word, index): Call[] => {
      const args = words[index + 1];
      const isType = isSymbol(words[index - 1], '::') || isKeyword(words[index - 1], 'as');
      if (!isName(word) || !isParentheses(args) || isType || (word.kind === 'bare' && KEYWORDS.has(word.text)))
        return [];
      let end = index + 2;
      if (isKeyword(words[end], 'within')) end += 3;
      if (isKeyword(words[end], 'filter')) end += 2;
      const window = isKeyword(words[end], 'over') ? words[end + 1] : undefined;
      return [{ name: folded(word.text), words: words.slice(index, end), args: args.inner, window }];
    }),
  );
}

/** The dotted names that may be columns. */
export function referencesIn(expression: Words): Word[][] {
  return levelsOf(expression).flatMap((words) => {
    const references: Word[][] = [];
    for (let index = 0; index < words.length; index++) {
      const [word, before] = [words[index], words[index - 1]];
      if (!isName(word) || isSymbol(before, '.') || isSyntaxAt(words, index)) continue;
      const path: Word[] = [word];
      for (; isSymbol(words[index + 1], '.') && isName(words[index + 2]); index += 2)
        path.push(words[index + 2] as Word);
      if (isSymbol(before, '::') || isKeyword(before, 'as', 'collate', 'over')) {
        while (isKeyword(words[index + 1], ...TYPE_WORDS)) index++;
        continue;
      }
      const next = words[index + 1];
      // In DuckDB, name.upper() is a call on the column name.
      if (isParentheses(next)) path.pop();
      if (path.length > 0 && next?.kind !== 'literal') references.push(path);
    }
    return references;
  });
}

/** The dotted name that is the whole of an expression. */
export function plainReference(expression: Words): Word[] | undefined {
  const words = unwrapped(expression);
  const [path] = referencesIn(words);
  return path && path.length * 2 - 1 === words.length && words[0] === path[0] ? path : undefined;
}

/** The conditions that must all hold for `condition` to. */
export function conjunctsOf(condition: Words): Words[] {
  const words = unwrapped(condition);
  if (words.some((word) => isKeyword(word, 'or'))) return [words];
  let [cases, betweens] = [0, 0];
  const parts = splitWords(words, (word, index) => {
    if (!isSyntaxAt(words, index)) return false;
    cases += Number(isKeyword(word, 'case')) - Number(isKeyword(word, 'end'));
    if (cases === 0 && isKeyword(word, 'between')) betweens++;
    if (cases !== 0 || !isKeyword(word, 'and')) return false;
    betweens = Math.max(-1, betweens - 1);
    if (betweens === 0) return false;
    betweens = 0;
    return true;
  });
  return parts.length > 1 ? parts.flatMap(conjunctsOf) : parts;
}

/** Whether the words are one operand of a comparison, with no test of their own. */
export function isOperand(words: Words): boolean {
  const isTest = (word: Word, index: number): boolean =>
    word.kind === 'symbol' ? /^[<>!=~]+$/.test(word.text) : isSyntaxAt(words, index) && !TYPE_WORDS.includes(word.text);
  return words.length > 0 && !words.some(isTest) && !levelsOf(words).flat().some(isSubquery);
}

/** The values of `(a, b)`. */
export function rowValues(expression: Words): Words[] | undefined {
  const [only, ...rest] = unwrapped(expression);
  return isParentheses(only) && !isSubquery(only) && rest.length === 0 ? listItems(only.inner) : undefined;
}

/** The two sides of `a = b`. */
export function equalityOf(condition: Words): [Words, Words] | undefined {
  const sides = splitWords(condition, (word) => isSymbol(word, '=', '=='));
  return sides.length === 2 && sides.every(isOperand) ? (sides as [Word[], Word[]]) : undefined;
}

/** Whether it is sure to be null for a row of nulls. */
export function isStrict(expression: Words): boolean {
  const words = levelsOf(expression).flat();
  const keepsNull = (word: Word): boolean =>
    word.kind === 'bare' ? word.text === 'as' || !KEYWORDS.has(word.text) : !/^[|[{]$/.test(word.text);
  const hasRow = levelsOf(expression).some((level) =>
    level.some((word, index) => isParentheses(word) && listItems(word.inner).length > 1 && !isName(level[index - 1])),
  );
  return !hasRow && words.every(keepsNull) && callsIn(expression).every(({ name }) => STRICT.test(name));
}

/** An item of a select list, without its alias. */
export function splitAlias(item: Words): { expression: Words; alias?: Word } {
  const [last, before] = [item.at(-1), item.at(-2)];
  if (isName(item[0]) && isSymbol(item[1], ':')) return { expression: item.slice(2), alias: item[0] };
  if (isKeyword(before, 'as')) return { expression: item.slice(0, -2), alias: last };
  const endsValue =
    before?.kind === 'bare'
      ? !KEYWORDS.has(before.text) || isKeyword(before, 'end', 'null')
      : before?.kind !== 'symbol';
  const isUnit = isKeyword(item.at(-3), 'interval') || isKeyword(last, ...TYPE_WORDS);
  const isAlias = before && endsValue && isName(last) && !isUnit && !(last.kind === 'bare' && KEYWORDS.has(last.text));
  return isAlias ? { expression: item.slice(0, -1), alias: last } : { expression: item };
}

/** The name that PostgreSQL gives an item without an alias: that of its column or function, through any casts. */
export function impliedName(expression: Words): Word | undefined {
  const words = unwrapped(expression);
  const cast = words.findIndex((word) => isSymbol(word, '::'));
  if (cast > 0)
    return words.slice(cast).every((word) => word.kind !== 'symbol' || word.text === '::')
      ? impliedName(words.slice(0, cast))
      : undefined;
  const [call] = callsIn(words);
  if (!call || call.words[0] !== words[0]) return plainReference(words)?.at(-1);
  if (call.words.length + (call.window ? 2 : 0) < words.length) return undefined;
  if (call.name !== 'cast') return words[0];
  return impliedName(
    call.args.slice(
      0,
      call.args.findLastIndex((word) => isKeyword(word, 'as')),
    ),
  );
}

export interface Star {
  table?: Word;
  /** The names after EXCLUDE. Undefined if it does anything else to its columns. */
  excluded?: Word[];
}

/** `*` or `t.*`. */
export function starOf(item: Words): Star | undefined {
  const at = isSymbol(item[1], '.') ? 2 : 0;
  if (!isSymbol(item[at], '*')) return undefined;
  const [keyword, list, ...more] = item.slice(at + 1);
  const names = listItems(isParentheses(list) ? list.inner : list ? [list] : []);
  const isKnown =
    !keyword || (isKeyword(keyword, 'exclude') && more.length === 0 && names.every(({ length }) => length === 1));
  return { table: at > 0 ? item[0] : undefined, excluded: isKnown ? names.flat() : undefined };
}
