import { folded } from '../../support/names.js';
import type { Span, Word, Words } from './words.js';
import {
  isKeyword,
  isName,
  isParentheses,
  isSubquery,
  isSymbol,
  levelsOf,
  listItems,
  NotIncremental,
  spanOf,
} from './words.js';

/**
 * Divides a query into its clauses and the items of its FROM, for both dialects. Expressions stay words. The warehouse's
 * own grammar has accepted the query already, so anything that is not understood here is just not kept up incrementally.
 */

interface QueryParts extends Span {
  ctes: { name: Word; columns: Word | undefined; query: Query }[];
  /** Where it starts after its WITH. */
  bodyStart: number;
}

export interface Select extends QueryParts {
  kind: 'select';
  /** `[]` for a plain DISTINCT, or the expressions of DISTINCT ON. */
  distinct?: Words[];
  items: Words[];
  from?: Source;
  /** The words of each clause, without its keyword. */
  clauses: Partial<Record<Clause, Words>>;
  /** The queries inside its expressions, by their parentheses. */
  subqueries: Map<Word, Query>;
}

interface Union extends QueryParts {
  kind: 'union';
  isAll: boolean;
  branches: Query[];
  /** Its ORDER BY, with those words. */
  order?: Span;
}

export type Query = Select | Union | (QueryParts & { kind: 'values' });

interface ItemParts extends Span {
  alias?: Word;
  /** The new names for its columns. */
  columns?: Word;
}

/** The span of an item is that of its name, query or call, without its alias. */
export type Item =
  | (ItemParts & { kind: 'table'; path: Word[] })
  | (ItemParts & { kind: 'subquery'; query: Query })
  | (ItemParts & { kind: 'function'; name: string; args: Word });

export interface Join {
  kind: 'join';
  type: 'inner' | 'left' | 'right' | 'full' | 'semi' | 'anti';
  left: Source;
  right: Source;
  on?: Words;
  using?: Word[] | 'natural';
}

export type Source = Item | Join;

const CLAUSES = ['select', 'from', 'where', 'group', 'having', 'window', 'qualify', 'order'] as const;
type Clause = (typeof CLAUSES)[number];

const JOIN_WORDS = [
  'natural',
  'inner',
  'cross',
  'left',
  'right',
  'full',
  'outer',
  'semi',
  'anti',
  'asof',
  'positional',
];

const refuse = (construct: string): never => {
  throw new NotIncremental(construct);
};

/** A keyword after a dot or AS is a name. */
const isKeywordAt = (words: Words, index: number, ...texts: string[]): boolean =>
  isKeyword(words[index], ...texts) && !isSymbol(words[index - 1], '.') && !isKeyword(words[index - 1], 'as');

export function readClauses(all: Words): Query {
  const { ctes, rest: words } = readWith(all);
  const parts = { ...spanOf(all), ctes, bodyStart: spanOf(words).start };
  const has = (...texts: string[]): Word | undefined => words.find((_, index) => isKeywordAt(words, index, ...texts));
  if (has('limit', 'offset', 'fetch')) refuse('LIMIT');
  const other = has('intersect', 'except', 'pivot', 'unpivot', 'tablesample', 'table');
  if (other) refuse(other.text.toUpperCase());
  const orderAt = words.findIndex((_, index) => clauseAt(words, index) === 'order');
  const order = orderAt < 0 ? undefined : spanOf(words.slice(orderAt));
  if (has('union')) return { ...parts, order, ...readUnion(order ? words.slice(0, orderAt) : words) };
  if (isSubquery(words[0]))
    return { ...parts, order, kind: 'union', isAll: true, branches: [readClauses(words[0].inner)] };
  if (!isKeyword(words[0], 'values')) return { ...parts, ...readSelect(words) };
  return levelsOf(words).flat().some(isSubquery) ? refuse('a subquery in VALUES') : { ...parts, kind: 'values' };
}

function readWith(words: Words): { ctes: Query['ctes']; rest: Words } {
  const ctes: Query['ctes'] = [];
  if (!isKeyword(words[0], 'with')) return { ctes, rest: words };
  if (isKeyword(words[1], 'recursive')) refuse('recursion');
  let at = 0;
  do {
    const name = words[++at] as Word;
    const columns = isParentheses(words[at + 1]) ? words[++at] : undefined;
    while (isKeyword(words[at + 1], 'as', 'not', 'materialized')) at++;
    const body = words[++at];
    ctes.push({ name, columns, query: isSubquery(body) ? readClauses(body.inner) : refuse('this form of WITH') });
  } while (isSymbol(words[++at], ','));
  return { ctes, rest: words.slice(at) };
}

function readUnion(words: Words): Pick<Union, 'kind' | 'isAll' | 'branches'> {
  const last = words.findLastIndex((_, index) => isKeywordAt(words, index, 'union'));
  const right = words.slice(last + (isKeyword(words[last + 1], 'all', 'distinct') ? 2 : 1));
  if (isKeyword(right[0], 'by')) refuse('UNION BY NAME');
  const branches = [readClauses(words.slice(0, last)), readClauses(right)];
  return { kind: 'union', isAll: isKeyword(words[last + 1], 'all'), branches };
}

function clauseAt(words: Words, index: number): Clause | undefined {
  const clause = CLAUSES.find((name) => isKeywordAt(words, index, name));
  if (clause === 'group' || clause === 'order') return isKeyword(words[index + 1], 'by') ? clause : undefined;
  const isComparison = isKeyword(words[index - 1], 'distinct') && isKeyword(words[index - 2], 'is', 'not');
  return clause === 'from' && isComparison ? undefined : clause;
}

function readSelect(words: Words): Omit<Select, keyof QueryParts> {
  const clauses: Partial<Record<Clause, Word[]>> = {};
  let current: Word[] = [];
  for (let index = 0; index < words.length; index++) {
    const [word, clause] = [words[index] as Word, clauseAt(words, index)];
    if (isKeyword(word, 'using') && isKeyword(words[index + 1], 'sample')) refuse('SAMPLE');
    if (!clause) current.push(word);
    else {
      current = [];
      clauses[clause] = clauses[clause] ? refuse(`a second ${clause.toUpperCase()}`) : current;
      if (clause === 'group' || clause === 'order') index++;
    }
  }

  let list: Words = clauses.select ?? [];
  let distinct: Select['distinct'];
  if (isKeyword(list[0], 'distinct')) distinct = isKeyword(list[1], 'on') ? listItems(list[2]?.inner ?? []) : [];
  if (isKeyword(list[0], 'distinct', 'all')) list = list.slice(distinct?.length ? 3 : 1);

  const reader = clauses.from && new FromReader(clauses.from);
  const from = reader?.read();
  const others = CLAUSES.filter((name) => name !== 'from').map((name) => clauses[name] ?? []);
  const expressions = [...others, ...(reader?.expressions ?? [])].flatMap(levelsOf).flat();
  const subqueries = new Map(expressions.filter(isSubquery).map((word) => [word, readClauses(word.inner)]));
  return { kind: 'select', distinct, items: listItems(list), from, clauses, subqueries };
}

class FromReader {
  /** The conditions and calls that it has met. */
  readonly expressions: Words[];
  readonly #words: Words;
  #at = 0;

  constructor(words: Words, expressions: Words[] = []) {
    this.#words = words;
    this.expressions = expressions;
  }

  read(): Source {
    let source = this.#joins();
    while (isSymbol(this.#words[this.#at], ',')) {
      this.#at++;
      source = { kind: 'join', type: 'inner', left: source, right: this.#joins() };
    }
    return this.#at < this.#words.length ? refuse(`"${this.#words[this.#at]?.text}" in FROM`) : source;
  }

  /** The keywords of the join that starts at `index`, if one does. */
  #joinAt(index: number): string[] | undefined {
    let end = index;
    while (isKeywordAt(this.#words, end, ...JOIN_WORDS)) end++;
    return isKeywordAt(this.#words, end, 'join')
      ? this.#words.slice(index, end + 1).map(({ text }) => text)
      : undefined;
  }

  #joins(): Source {
    let left = this.#item();
    for (let keywords = this.#joinAt(this.#at); keywords; keywords = this.#joinAt(this.#at)) {
      const byPosition = keywords.find((word) => word === 'asof' || word === 'positional');
      if (byPosition) refuse(`${byPosition.toUpperCase()} JOIN`);
      this.#at += keywords.length;
      const type =
        (['semi', 'anti', 'left', 'right', 'full'] as const).find((word) => keywords.includes(word)) ?? 'inner';
      const right = this.#item();
      left = {
        kind: 'join',
        type,
        left,
        right,
        ...(keywords[0] === 'natural' ? { using: 'natural' } : this.#condition()),
      };
    }
    return left;
  }

  #condition(): Pick<Join, 'on' | 'using'> {
    const words = this.#words;
    if (isKeyword(words[this.#at], 'using')) {
      this.#at += 2;
      return { using: words[this.#at - 1]?.inner.filter(isName) };
    }
    if (!isKeyword(words[this.#at], 'on')) return {};
    const start = ++this.#at;
    const ends = (): boolean =>
      isSymbol(words[this.#at], ',') || isKeyword(words[this.#at], 'on') || !!this.#joinAt(this.#at);
    while (this.#at < words.length && !ends()) this.#at++;
    const on = words.slice(start, this.#at);
    this.expressions.push(on);
    return { on };
  }

  #item(): Source {
    const words = this.#words;
    if (isKeyword(words[this.#at], 'lateral')) this.#at++;
    const first = words[this.#at++];
    if (isSubquery(first))
      return { kind: 'subquery', query: readClauses(first.inner), ...spanOf([first]), ...this.#alias() };
    if (isParentheses(first)) {
      const nested = new FromReader(first.inner, this.expressions).read();
      return this.#alias().alias ? refuse('a join that has an alias') : nested;
    }
    if (!isName(first) || isKeyword(first, 'only')) return refuse(`"${first?.text}" in FROM`);
    const path: Word[] = [first];
    for (; isSymbol(words[this.#at], '.'); this.#at += 2) path.push(words[this.#at + 1] as Word);
    const call = words[this.#at];
    if (!isParentheses(call)) return { kind: 'table', path, ...spanOf(path), ...this.#alias() };
    this.expressions.push([...path, call]);
    this.#at += isKeyword(words[this.#at + 1], 'with') ? 3 : 1;
    return {
      kind: 'function',
      name: folded(path.at(-1)?.text ?? ''),
      args: call,
      ...spanOf([first, call]),
      ...this.#alias(),
    };
  }

  #alias(): Pick<Item, 'alias' | 'columns'> {
    const words = this.#words;
    const next = words[this.#at];
    if (isKeyword(next, 'as')) this.#at++;
    else if (!isName(next) || isKeyword(next, 'on', 'using') || this.#joinAt(this.#at)) return {};
    const alias = words[this.#at++];
    return { alias, columns: isParentheses(words[this.#at]) ? words[this.#at++] : undefined };
  }
}

export const itemsOf = (source: Source | undefined): Item[] =>
  !source ? [] : source.kind === 'join' ? [...itemsOf(source.left), ...itemsOf(source.right)] : [source];

/** The queries that lie directly inside one, apart from its CTEs. */
export function innerQueries(query: Query): Query[] {
  if (query.kind !== 'select') return query.kind === 'union' ? query.branches : [];
  const derived = itemsOf(query.from).flatMap((item) => (item.kind === 'subquery' ? [item.query] : []));
  return [...derived, ...query.subqueries.values()];
}
