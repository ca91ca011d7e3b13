import type { Query, Select } from './clauses.js';
import { innerQueries, itemsOf } from './clauses.js';
import type { Call } from './expressions.js';
import { callsIn } from './expressions.js';
import type { Catalog } from './flatten.js';
import { windowsOf } from './links.js';
import { expressionsOf } from './names.js';
import type { Words } from './words.js';
import { isKeyword, levelsOf, NotIncremental } from './words.js';

/**
 * SQL does not promise that a subquery's order reaches the query around it, but both databases keep it, and people rely
 * on that. A stored or narrowed copy of the subquery has no order.
 */

/** Aggregates whose result is the same for any order of their rows. */
const UNORDERED = /^(count\w*|sum|avg|min|max|median|bool_\w+|every|bit_\w+|stddev\w*|var\w*|corr|covar_\w+|regr_\w+)$/;

const hasOrder = (words: Words): boolean => words.some((word) => isKeyword(word, 'order'));

/** Whether its rows come in an order that it, or a subquery of its FROM, asks for. DISTINCT ON sorts in order to choose. */
function isSorted(query: Query): boolean {
  if (query.kind === 'values') return false;
  if (query.kind === 'union') return query.order !== undefined || query.branches.some(isSorted);
  return (query.clauses.order !== undefined && !query.distinct?.length) || readsSorted(query);
}

const readsSorted = ({ from }: Select): boolean =>
  itemsOf(from).some((item) => item.kind === 'subquery' && isSorted(item.query));

/** What in a select takes its rows in the order in which they come. */
function orderTaker(select: Select, catalog: Catalog): string | undefined {
  const takesOrder = ({ name, words, args, window }: Call): boolean =>
    !window &&
    catalog.isAggregate(name) &&
    !UNORDERED.test(name) &&
    !hasOrder(args) &&
    !isKeyword(args[0], 'distinct') &&
    !isKeyword(words[2], 'within');
  const aggregate = expressionsOf(select).flatMap(callsIn).find(takesOrder);
  if (aggregate) return `${aggregate.name}()`;
  if (select.distinct?.length && !select.clauses.order) return 'DISTINCT ON';
  const isCounting = [...select.items, select.clauses.qualify ?? []]
    .flatMap(callsIn)
    .some(({ name, window }) => window && !UNORDERED.test(name));
  return isCounting && !windowsOf(select).every(hasOrder) ? 'a window' : undefined;
}

/** Throws if a value of the query depends on the order of a subquery's rows. */
export function refuseBorrowedOrder(query: Query, catalog: Catalog): void {
  for (const inner of innerQueries(query)) refuseBorrowedOrder(inner, catalog);
  if (query.kind !== 'select') return;
  const gathersSorted = (words: Words): boolean =>
    words.some((word, index) => {
      const inner = isKeyword(words[index - 1], 'array') && query.subqueries.get(word);
      return inner && inner.kind === 'select' && !inner.clauses.order && readsSorted(inner);
    });
  const taker = expressionsOf(query).flatMap(levelsOf).some(gathersSorted)
    ? 'ARRAY'
    : readsSorted(query) && orderTaker(query, catalog);
  if (taker) throw new NotIncremental(`${taker} that relies on a subquery's ORDER BY, rather than on its own`);
}
