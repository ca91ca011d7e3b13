import type { Select } from './clauses.js';
import type { Call } from './expressions.js';
import { callsIn, plainReference, referencesIn, splitAlias, starOf } from './expressions.js';
import type { Catalog } from './flatten.js';
import { windowsOf } from './links.js';
import type { Names } from './names.js';
import type { Span, Words } from './words.js';
import {
  isKeyword,
  isName,
  isParentheses,
  isSubquery,
  levelsOf,
  listItems,
  NotIncremental,
  spanOf,
  unwrapped,
} from './words.js';

/** The keys by which a grouped, windowed or distinct SELECT falls into parts that do not affect each other. */

export interface Grouping {
  names: Names;
  catalog: Catalog;
}

const SET_RETURNING =
  /^(unnest|generate_(series|subscripts)|jsonb?_(array_elements\w*|each\w*|object_keys|path_query)|regexp_(split_to_table|matches)|string_to_table)$/;

const aggregatesIn = (expression: Words, { catalog }: Grouping): Call[] =>
  callsIn(expression).filter(({ name, window }) => !window && catalog.isAggregate(name));

export function isAggregated({ items, clauses }: Select, grouping: Grouping): boolean {
  const calls = [...items, clauses.qualify ?? []].flatMap((item) => aggregatesIn(item, grouping));
  return calls.length > 0 || clauses.group !== undefined || clauses.having !== undefined;
}

/** Whether each of its rows is made from one row of its FROM, without regard to the others. */
export const isRowWise = (select: Select, grouping: Grouping): boolean =>
  !select.distinct && !isAggregated(select, grouping) && windowsOf(select).length === 0;

/** What a key stands for, if it is the number or the alias of an item. An input's column wins unless `prefersItem`. */
function spelledOut(key: Words, select: Select, { names }: Grouping, prefersItem = false): Words {
  const [word, ...rest] = unwrapped(key);
  if (!word || rest.length > 0) return key;
  const items = select.items.map(splitAlias);
  if (/^\d+$/.test(word.text) && word.kind === 'literal') {
    if (select.items.slice(0, Number(word.text)).some(starOf))
      throw new NotIncremental('a number that counts through *');
    return items[Number(word.text) - 1]?.expression ?? key;
  }
  const named = isName(word) ? items.find(({ alias }) => names.same(alias?.text, word.text)) : undefined;
  if (!named) return key;
  const scope = names.scopeOf(select.from);
  if (prefersItem) return named.expression;
  if (names.resolve([word], scope)) return key;
  const isOwnName = names.same(plainReference(named.expression)?.at(-1)?.text, word.text);
  const mayBeInput = scope.bindings.some(
    ({ item, columns }) =>
      !columns &&
      (item.kind !== 'function' ||
        [item.alias, ...(item.columns?.inner ?? [])].some((name) => names.same(name?.text, word.text))),
  );
  if (mayBeInput && !isOwnName) throw new NotIncremental(`the key "${word.text}", which may be an alias or a column`);
  return named.expression;
}

function groupKeys(select: Select, grouping: Grouping): Words[] {
  const { group = [] } = select.clauses;
  if (isKeyword(group[0], 'all') && group.length === 1) {
    if (select.items.some(starOf)) throw new NotIncremental('GROUP BY ALL with *');
    const { names } = grouping;
    const scope = names.scopeOf(select.from);
    // Another item's alias may stand for an aggregate.
    const isAlias = (path: Words): boolean =>
      !names.resolve(path, scope) &&
      select.items.some((item) => names.same(splitAlias(item).alias?.text, path[0]?.text));
    const isKey = (item: Words): boolean =>
      !referencesIn(item).some(isAlias) &&
      aggregatesIn(item, grouping).length === 0 &&
      !callsIn(item).some(({ window }) => window) &&
      referencesIn(item).length > 0;
    return select.items.map((item) => splitAlias(item).expression).filter(isKey);
  }
  const keys = listItems(group).flatMap((key) =>
    key.length === 1 && isParentheses(key[0]) && !isSubquery(key[0]) ? listItems(key[0].inner) : [key],
  );
  if (keys.some(([word]) => isKeyword(word, 'rollup', 'cube', 'grouping'))) throw new NotIncremental('grouping sets');
  return keys.map((key) => spelledOut(key, select, grouping));
}

function partitionOf(window: Words): Words[] {
  if (!isKeyword(window[0], 'partition')) return [];
  const end = window.findIndex((word) => isKeyword(word, 'order', 'rows', 'range', 'groups'));
  return listItems(window.slice(2, end < 0 ? undefined : end));
}

/** The expressions that every GROUP BY, PARTITION BY and DISTINCT ON of the select has. */
export function sharedKeys(select: Select, grouping: Grouping): Words[] {
  const { names } = grouping;
  const scope = names.scopeOf(select.from);
  const isNamed = (key: Words): boolean => key.some((word) => word.kind !== 'literal');
  const [first = [], ...others] = [
    ...(isAggregated(select, grouping) ? [groupKeys(select, grouping)] : []),
    ...windowsOf(select).map((window) =>
      partitionOf(window)
        .filter(isNamed)
        .map((key) => spelledOut(key, select, grouping)),
    ),
    ...(select.distinct?.length ? [select.distinct.map((key) => spelledOut(key, select, grouping, true))] : []),
  ];
  const identity = (key: Words): string => names.identityOf(key, scope);
  const shared = first.filter((key) => others.every((keys) => keys.map(identity).includes(identity(key))));
  // The keys are asked for in WHERE, where these cannot stand.
  const canFilter = (key: Words): boolean =>
    referencesIn(key).length > 0 &&
    !levelsOf(key).flat().some(isSubquery) &&
    !callsIn(key).some(({ name, window }) => window || SET_RETURNING.test(name));
  return [...new Map(shared.filter(canFilter).map((key) => [identity(key), key])).values()];
}

/** A select that gives only its keys, and expressions over counts and sums. */
export interface Sums {
  keys: Words[];
  calls: Call[];
}

export function sumsOf(select: Select, grouping: Grouping): Sums | undefined {
  const { names } = grouping;
  const { items, clauses, distinct } = select;
  if (!isAggregated(select, grouping) || distinct || windowsOf(select).length > 0 || items.some(starOf))
    return undefined;
  const scope = names.scopeOf(select.from);
  const keys = groupKeys(select, grouping);
  const isKey = (expression: Words): boolean =>
    keys.some((key) => names.identityOf(key, scope) === names.identityOf(expression, scope));
  const others = [
    ...items.map((item) => splitAlias(item).expression).filter((item) => !isKey(item)),
    clauses.having ?? [],
  ];
  const calls = others.flatMap((expression) => aggregatesIn(expression, grouping));
  const isAdditive = ({ name, args }: Call): boolean =>
    (name === 'count' || name === 'sum') && !args.some((word) => isKeyword(word, 'distinct', 'order'));
  const isInCall = ({ start }: Span): boolean =>
    calls.some(({ words }) => start >= spanOf(words).start && start < spanOf(words).end);
  const loose = others.flatMap((words) => [
    ...referencesIn(words).flat(),
    ...levelsOf(words).flat().filter(isSubquery),
  ]);
  const hasConstantKey = keys.some((key) => referencesIn(key).length === 0);
  return calls.every(isAdditive) && loose.every(isInCall) && !hasConstantKey ? { keys, calls } : undefined;
}
