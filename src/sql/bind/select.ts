import { column, compared, conjuncts, extend, filter, keyOf, number, only, project } from '../build.js';
import type { Item, OrderingOf, Query, Select, Syntax } from '../syntax.js';
import { partsOfKind } from '../syntax.js';
import type { Call, ColumnId, Computed, Expression, Operator } from '../tree.js';
import { columnsOf, columnsReadBy, idsOf, replaceTerms, termsOf } from '../walk.js';
import { bindExpression, expandStar } from './expressions.js';
import { bindSource, NO_FROM, sketched } from './from.js';
import type { Binding, Bound, Calls, Field, Scope } from './scope.js';
import { doubt, isDuckDb, isNamed, placeOf, unknownValue } from './scope.js';

/** Binds one SELECT, in the order in which its clauses apply. */

export interface BoundSelect extends Omit<Bound, 'open'> {
  /** `operator` has these columns too. */
  order: OrderingOf<ColumnId>[];
  /** It has columns that are not among `fields`. */
  isOpen: boolean;
}

/** Gives each distinct expression a column, so that an aggregate or a window reads only columns. */
class Precomputed {
  readonly items = new Map<string, Computed>();
  readonly #binding: Binding;

  constructor(binding: Binding) {
    this.#binding = binding;
  }

  idOf(value: Expression): ColumnId {
    if (value.kind === 'column') return value.id;
    const item = this.items.get(keyOf(value)) ?? { id: this.#binding.newId(), value };
    this.items.set(keyOf(value), item);
    return item.id;
  }

  /** A constant stays where it is, since some arguments must be constants. */
  calls(calls: Iterable<Computed<Call>>): Computed<Call>[] {
    const isConstant = (value: Expression): boolean =>
      termsOf(value).every((term) => term.kind === 'constant' || (term.kind === 'call' && !term.volatility));
    return [...calls].map(({ id, value }) => ({
      id,
      value: {
        ...value,
        args: value.args.map((argument) => (isConstant(argument) ? argument : column(this.idOf(argument)))),
      },
    }));
  }
}

export function bindSelect(query: Query, select: Select, binding: Binding, outer: Scope | undefined): BoundSelect {
  const from = select.from ? bindSource(select.from, binding, outer) : NO_FROM;
  const [aggregates, windows]: [Calls, Calls] = [new Map(), new Map()];
  const { fields, isOpen } = bindItems(select.items, { from, outer, aggregates, windows }, binding);
  const itemCalled = (name: string): Expression | undefined =>
    fields.findLast((field) => isNamed(binding, field.name, name))?.value;
  const scope: Scope = {
    from,
    outer,
    aggregates,
    windows,
    item: isDuckDb(binding) ? (name, own) => own ?? itemCalled(name) : undefined,
  };
  const conditionsOf = (clause: Syntax | undefined, within: Scope): Expression[] =>
    clause ? conjuncts(bindExpression(clause, within, binding)) : [];

  let operator = select.isSampled ? sketched('SAMPLE', [from.operator], [0], binding) : from.operator;
  operator = filter(operator, conditionsOf(select.where, scope));
  const keys = groupKeys(select, fields, scope, binding);
  const isGrouped = (): boolean => select.groupBy !== undefined || select.having !== undefined || aggregates.size > 0;
  // After grouping, DuckDB takes a name for an item's where the column of that name could not be read.
  const isReadable = (own: Expression): boolean =>
    !isGrouped() || columnsReadBy([own]).every((id) => columnsReadBy(keys).includes(id));
  const later: Scope = {
    ...scope,
    item: scope.item && ((name, own) => (own && isReadable(own) ? own : itemCalled(name))),
  };
  const having = conditionsOf(select.having, later);
  const qualify = conditionsOf(select.qualify, later);
  const sortKey = (value: Syntax): Expression[] => {
    if (isDuckDb(binding)) binding.twins.noteSortKey(select, fields, value);
    return sortKeysOf(value, fields, later, binding);
  };
  const order = query.order.flatMap(({ value, direction }) => sortKey(value).map((key) => ({ value: key, direction })));
  const distinctOn = (select.distinct ?? []).flatMap(sortKey);

  let afterGrouping = (value: Expression): Expression => value;
  if (isGrouped()) {
    const uses = [...fields, ...order, ...windows.values()]
      .map(({ value }) => value)
      .concat(having, qualify, distinctOn);
    ({ operator, afterGrouping } = grouped(operator, { query, select, keys, uses }, scope, binding));
    operator = filter(operator, having.map(afterGrouping));
  }
  if (windows.size > 0) {
    const arguments_ = new Precomputed(binding);
    const calls = arguments_.calls(
      [...windows.values()].map(({ id, value }) => ({ id, value: { ...value, args: value.args.map(afterGrouping) } })),
    );
    const clause = `the window function ${calls[0]?.value.name}`;
    operator = {
      kind: 'window',
      input: extend(operator, [...arguments_.items.values()]),
      calls,
      clause,
      at: calls[0]?.value.at,
    };
  }
  operator = filter(operator, qualify.map(afterGrouping));

  const items = fields.map(({ value }) => ({ id: binding.newId(), value: afterGrouping(value) }));
  const outputs = idsOf(items);
  const idOf = (written: Expression): ColumnId => {
    const value = afterGrouping(written);
    const item = items.find((one) => keyOf(one.value) === keyOf(value)) ?? { id: binding.newId(), value };
    if (!items.includes(item)) items.push(item);
    return item.id;
  };
  const sorted = order.map(({ value, direction }) => ({ value: idOf(value), direction }));
  const partition = distinctOn.map(idOf);
  operator = project(operator, items);
  const at = placeOf(binding, query.at);
  if (partition.length > 0) operator = firstOfEach(operator, partition, sorted, at, binding);
  else if (select.distinct) {
    if (items.length > outputs.length) doubt(binding, 'DISTINCT that is ordered by something else', query.at);
    operator = { kind: 'aggregate', input: operator, keys: idsOf(items), calls: [], clause: 'DISTINCT', at };
  }
  return { operator, fields: outputs.map((id, index) => ({ id, name: fields[index]?.name })), order: sorted, isOpen };
}

function bindItems(items: readonly Item[], scope: Scope, binding: Binding): { fields: Field[]; isOpen: boolean } {
  const fields: Field[] = [];
  const earlier = (name: string, own: Expression | undefined): Expression | undefined =>
    own ?? fields.findLast((field) => isNamed(binding, field.name, name))?.value;
  const within = isDuckDb(binding) ? { ...scope, item: earlier } : scope;
  let isOpen = false;
  for (const { value, alias } of items) {
    if (value.kind === 'star') {
      const expanded = alias ? undefined : expandStar(value, scope, binding);
      if (!expanded) doubt(binding, 'a * whose columns are not known');
      fields.push(...(expanded ?? []));
      isOpen ||= !expanded;
    } else {
      const name = alias ?? (value.kind === 'name' ? value.path.at(-1) : undefined);
      fields.push({ name, value: bindExpression(value, within, binding) });
      // Each of these stands for any number of columns.
      isOpen ||=
        binding.doubts.some(({ reason }) => reason === 'COLUMNS()') ||
        partsOfKind(value, 'call').some(({ oddity }) => oddity?.endsWith('*'));
    }
  }
  return { fields, isOpen };
}

/** The item that a whole number stands for in GROUP BY or ORDER BY. */
function itemAt(syntax: Syntax, fields: readonly Field[], binding: Binding): Expression | undefined {
  if (syntax.kind !== 'constant' || syntax.type !== 'number' || !/^\d+$/.test(syntax.value)) return undefined;
  return fields[Number(syntax.value) - 1]?.value ?? unknownValue(binding, `the position ${syntax.value}`);
}

/** In ORDER BY and DISTINCT ON, an item's name comes before a column's. */
export function sortKeysOf(syntax: Syntax, fields: readonly Field[], scope: Scope, binding: Binding): Expression[] {
  if (syntax.kind === 'star' && syntax.isColumns && !syntax.pattern && syntax.excluded.length === 0)
    return fields.map(({ value }) => value);
  if (syntax.kind === 'position')
    return [fields[syntax.index - 1]?.value ?? unknownValue(binding, `the position ${syntax.index}`)];
  const [collated] = syntax.kind === 'call' && syntax.name === 'collate' && isDuckDb(binding) ? syntax.args : [];
  if (collated) return [{ ...(syntax as Call), args: sortKeysOf(collated, fields, scope, binding) }];
  const named =
    syntax.kind === 'name' && syntax.path.length === 1
      ? fields.filter(({ name }) => isNamed(binding, name, syntax.path[0]))
      : [];
  // A star's column is found by its name, although it may stand beside its twin.
  if (syntax.kind === 'name' && named.length > 0) binding.twins.noteLookUp(fields, syntax.path[0]);
  if (new Set(named.map(({ value }) => keyOf(value))).size > 1) doubt(binding, `two items named ${named[0]?.name}`);
  return [named[0]?.value ?? itemAt(syntax, fields, binding) ?? bindExpression(syntax, scope, binding)];
}

function groupKeys({ groupBy }: Select, fields: readonly Field[], scope: Scope, binding: Binding): Expression[] {
  if (groupBy === 'all') {
    const computed = idsOf([...(scope.aggregates?.values() ?? []), ...(scope.windows?.values() ?? [])]);
    const isKey = (read: readonly ColumnId[]): boolean => read.length > 0 && !read.some((id) => computed.includes(id));
    return fields.map(({ value }) => value).filter((value) => isKey(columnsReadBy([value])));
  }
  return (groupBy?.keys ?? []).map((key) => {
    const name = key.kind === 'name' && key.path.length === 1 ? key.path[0] : undefined;
    const isColumn = scope.from.fields.some((field) => isNamed(binding, field.name, name));
    const item = isColumn ? undefined : fields.find((field) => isNamed(binding, field.name, name))?.value;
    return item ?? itemAt(key, fields, binding) ?? bindExpression(key, scope, binding);
  });
}

interface Grouping {
  query: Query;
  select: Select;
  keys: readonly Expression[];
  /** Every expression that is worked out after the grouping. */
  uses: readonly Expression[];
}

function grouped(
  input: Operator,
  { query, select, keys, uses }: Grouping,
  { from, aggregates = new Map() }: Scope,
  binding: Binding,
): { operator: Operator; afterGrouping(value: Expression): Expression } {
  const precomputed = new Precomputed(binding);
  const own = new Set(columnsOf(input));
  // A key from a query around this one is the same in every row, but needs a column here to be grouped by.
  const ids = keys.map((key) =>
    precomputed.idOf(
      key.kind === 'column' && !own.has(key.id) ? { kind: 'call', name: '', form: [0], args: [key] } : key,
    ),
  );
  const computedKeys = new Map(
    [...precomputed.items].filter(
      ([, { value }]) =>
        value.kind !== 'constant' || (typeof select.groupBy === 'object' && select.groupBy.sets.length > 1),
    ),
  );
  const afterGrouping = (value: Expression): Expression =>
    computedKeys.size === 0
      ? value
      : replaceTerms(value, (term) => {
          const key = computedKeys.get(keyOf(term));
          return key && column(key.id);
        });

  const sets = typeof select.groupBy === 'object' ? groupingSets(select.groupBy, ids) : undefined;
  const isKey = (value: Expression): boolean => value.kind === 'column' && ids.includes(value.id);
  // PostgreSQL lets a table's other columns be read once its primary key is grouped by.
  const decided = sets
    ? []
    : from.ranges
        .filter(({ key }) => key?.length && key.every(isKey))
        .flatMap(({ fields, row }) => columnsReadBy([...fields.map(({ value }) => value), ...(row ? [row] : [])]));
  const ungrouped = columnsReadBy(uses.map(afterGrouping)).filter((id) => own.has(id) && !ids.includes(id));
  if (ungrouped.some((id) => !decided.includes(id))) doubt(binding, 'a column that is not among its keys', query.at);

  const calls = precomputed.calls(aggregates.values());
  const clause = select.groupBy || select.having ? 'GROUP BY' : `the aggregate ${calls[0]?.value.name}`;
  const source = extend(input, [...precomputed.items.values()]);
  const at = calls[0]?.value.at ?? placeOf(binding, query.at);
  return {
    operator: { kind: 'aggregate', input: source, keys: [...new Set([...ids, ...ungrouped])], sets, calls, clause, at },
    afterGrouping,
  };
}

/** Undefined for a plain GROUP BY. */
function groupingSets(
  { sets, isDistinct }: Extract<Select['groupBy'], object>,
  ids: readonly ColumnId[],
): ColumnId[][] | undefined {
  const all = sets.map((set) => [...new Set(set.map((index) => ids[index] as ColumnId))]);
  const kept = isDistinct ? [...new Map(all.map((set) => [set.toSorted().join(), set])).values()] : all;
  return kept.length > 1 ? kept : undefined;
}

/** The number of each row within its partition. */
export function rowNumber(partition: readonly ColumnId[], order: readonly OrderingOf<ColumnId>[]): Call {
  const listed = (opening: string, start: number, suffixes: readonly string[]): (string | number)[] =>
    suffixes.flatMap((suffix, index) => [index === 0 ? opening : ', ', start + index, ` ${suffix}`]);
  const form = [
    'row_number() over (',
    ...listed(
      'partition by ',
      0,
      partition.map(() => ''),
    ),
    ...listed(
      ' order by ',
      partition.length,
      order.map(({ direction }) => direction),
    ),
    ')',
  ];
  const roles = [...partition.map(() => 'partition' as const), ...order.map(() => 'order' as const)];
  return {
    kind: 'call',
    name: 'row_number',
    form,
    roles,
    args: [...partition, ...order.map(({ value }) => value)].map(column),
    isWindow: true,
    isBuiltIn: true,
  };
}

function firstOfEach(
  input: Operator,
  partition: readonly ColumnId[],
  order: readonly OrderingOf<ColumnId>[],
  at: number | undefined,
  { newId }: Binding,
): Operator {
  const id = newId();
  const numbered: Operator = {
    kind: 'window',
    input,
    calls: [{ id, value: rowNumber(partition, order) }],
    clause: 'DISTINCT ON',
    at,
  };
  return only(filter(numbered, [compared(id, '=', number(1))]), columnsOf(input));
}
