import { ident } from '../../engine/sql/quote.js';
import type { TableName } from '../../warehouse/interface.js';
import type { Item, Join, Query, Select, Source } from './clauses.js';
import { innerQueries, itemsOf } from './clauses.js';
import {
  callsIn,
  conjunctsOf,
  equalityOf,
  isOperand,
  isStrict,
  plainReference,
  rowValues,
  splitAlias,
} from './expressions.js';
import type { Catalog } from './flatten.js';
import type { Binding, BoundColumn, NameScope, Names } from './names.js';
import type { Block, Input, Link, TableColumn } from './refresh-plan.js';
import type { Word, Words } from './words.js';
import { isKeyword, isName, isParentheses, listItems, spanOf, textOf } from './words.js';

/** Finds a SELECT's inputs, and the equalities by which a change to one of them reaches the others. */

export interface BlockContext {
  sql: string;
  catalog: Catalog;
  names: Names;
  /** The blocks of a subquery that keeps no state. */
  blocksOf(query: Query): Block[];
  isAggregated(select: Select): boolean;
}

/** One side of an equality. */
interface Side {
  item: Item;
  sql: string;
  column?: TableColumn;
}

/** The stored column that an item's column is a copy of. */
export function storedColumn(
  { item, name }: BoundColumn,
  context: Pick<BlockContext, 'names' | 'catalog'>,
): TableColumn | undefined {
  const { names, catalog } = context;
  const position = names.columnsOf(item)?.findIndex((column) => names.same(column, name)) ?? -1;
  if (item.kind === 'table') {
    const relation = catalog.relation(item.path.map(({ text }) => text));
    const column = relation?.columns?.[position];
    return relation && column !== undefined ? { table: relation.table, column } : undefined;
  }
  if (item.kind !== 'subquery' || item.query.kind !== 'select') return undefined;
  const { expression, copied } = names.outputsOf(item.query)?.[position] ?? {};
  const path = expression && plainReference(expression);
  const inner = copied ?? (path && names.resolve(path, names.scopeOf(item.query.from)));
  return inner && storedColumn(inner, context);
}

export class LinkFinder {
  readonly items: Item[] = [];
  readonly inputs: Input[] = [];
  readonly links: Link[] = [];
  ties: Link[] | undefined = [];
  readonly #context: BlockContext;
  /** The items that an outer join, of those met so far, may have replaced with nulls. */
  readonly #nullable = new Set<Item>();

  constructor(select: Select, context: BlockContext) {
    this.#context = context;
    this.#select(select, undefined, true);
    for (const [index, item] of this.items.entries())
      (this.inputs[index] as Input).canAnchor &&= !this.#nullable.has(item);
  }

  #query(query: Query, outer: NameScope): void {
    if (query.kind === 'select') this.#select(query, outer, false);
    else for (const branch of innerQueries(query)) this.#query(branch, outer);
  }

  #select(select: Select, outer: NameScope | undefined, isTop: boolean): void {
    const scope = this.#context.names.scopeOf(select.from, outer);
    if (select.from) this.#source(select.from, scope, isTop);
    const own = itemsOf(select.from);
    const conditions = conjunctsOf(select.clauses.where ?? []);
    for (const condition of conditions) this.#linkEqual(this.#sidesOf(condition, scope), (item) => own.includes(item));
    for (const query of select.subqueries.values()) this.#query(query, scope);
    for (const condition of conditions) this.#linkIn(condition, select, scope);
  }

  #source(source: Source, scope: NameScope, isTop: boolean): void {
    if (source.kind !== 'join') {
      this.#item(source, scope, isTop);
      return;
    }
    const { type } = source;
    const [left, right] = [itemsOf(source.left), itemsOf(source.right)];
    this.#source(source.left, scope, isTop);
    this.#source(source.right, scope, isTop);

    // An outer join keeps a side's rows whether or not they match, so its condition can narrow only the other side.
    const narrowed = type === 'inner' ? [...left, ...right] : type === 'right' ? left : type === 'full' ? [] : right;
    const equalities = source.using
      ? this.#usingSides(source, scope)
      : conjunctsOf(source.on ?? []).map((condition) => this.#sidesOf(condition, scope));
    let isTied = right.every(({ kind }) => kind === 'function');
    for (const sides of equalities) {
      this.#linkEqual(sides, (item) => narrowed.includes(item));
      if (!sides || left.includes(sides[0].item) === left.includes(sides[1].item)) continue;
      isTied = true;
      if (isTop && this.ties) this.#add(this.ties, sides[0], sides[1]);
    }
    if (isTop && !isTied && !this.#tieMerged(source, scope)) this.ties = undefined;
    if (type === 'right' || type === 'full') for (const item of left) this.#nullable.add(item);
    if (type !== 'inner' && type !== 'right') for (const item of right) this.#nullable.add(item);
  }

  #item(item: Item, scope: NameScope, isTop: boolean): void {
    const { sql, catalog, names, blocksOf } = this.#context;
    if (item.kind === 'function') return;
    if (item.kind === 'subquery' && names.isCorrelated(item.query, scope)) {
      this.#query(item.query, scope);
      return;
    }
    const source =
      item.kind === 'table'
        ? (catalog.relation(item.path.map(({ text }) => text))?.table as TableName)
        : blocksOf(item.query);
    const alias = `as ${textOf(sql, item.alias as Word)}${item.columns ? textOf(sql, item.columns) : ''}`;
    this.items.push(item);
    this.inputs.push({ sql: textOf(sql, item), alias, source, canAnchor: isTop, isJoined: isTop });
  }

  #side(expression: Words, scope: NameScope): Side | undefined {
    const { sql, names } = this.#context;
    const item = names.ownerOf(expression, scope);
    // A row of nulls from an outer join must not be able to match.
    if (
      !item ||
      rowValues(expression) ||
      !this.items.includes(item) ||
      (this.#nullable.has(item) && !isStrict(expression))
    )
      return undefined;
    const path = plainReference(expression);
    const bound = path && names.resolve(path, scope);
    return { item, sql: `(${textOf(sql, spanOf(expression))})`, column: bound && storedColumn(bound, this.#context) };
  }

  #sidesOf(condition: Words, scope: NameScope): [Side, Side] | undefined {
    const [a, b] = equalityOf(condition)?.map((expression) => this.#side(expression, scope)) ?? [];
    return a && b && a.item !== b.item ? [a, b] : undefined;
  }

  /** For each name in USING, the inputs on either side that have it. Undefined where some columns are unknown. */
  #sharedColumns({ left, right, using }: Join, scope: NameScope): [Side[], Side[]][] {
    const { names } = this.#context;
    const columnsOf = (item: Item): Binding['columns'] =>
      scope.bindings.find((binding) => binding.item === item)?.columns;
    const items = [...itemsOf(left), ...itemsOf(right)];
    if (items.some((item) => !columnsOf(item) || !this.items.includes(item))) return [];
    const wanted =
      using === 'natural'
        ? itemsOf(right).flatMap((item) => columnsOf(item) ?? [])
        : (using ?? []).map(({ text }) => text);
    const sidesIn = (source: Source, name: string | undefined): Side[] =>
      itemsOf(source).flatMap((item) => {
        const own = columnsOf(item)?.find((column) => names.same(column, name));
        return own === undefined
          ? []
          : [{ item, sql: ident(own), column: storedColumn({ item, name: own }, this.#context) }];
      });
    return wanted.map((name) => [sidesIn(left, name), sidesIn(right, name)]);
  }

  #usingSides(join: Join, scope: NameScope): ([Side, Side] | undefined)[] {
    return this.#sharedColumns(join, scope).map(([[a, ...moreLeft], [b, ...moreRight]]) => {
      const isMerged = scope.mergesColumns && moreLeft.length + moreRight.length > 0;
      return a && b && !isMerged ? [a, b] : undefined;
    });
  }

  /** After a full join, a name in USING stands for whichever of several columns is not null, so all of them are tied. */
  #tieMerged(join: Join, scope: NameScope): boolean {
    const [left = [], right = []] =
      this.#sharedColumns(join, scope).find(([a, b]) => a.length > 0 && b.length > 0) ?? [];
    for (const a of left) for (const b of right) if (this.ties) this.#add(this.ties, a, b);
    return left.length > 0;
  }

  #linkEqual(sides: [Side, Side] | undefined, canNarrow: (item: Item) => boolean): void {
    if (!sides) return;
    for (const [from, to] of [sides, sides.toReversed()] as [Side, Side][])
      if (canNarrow(to.item)) this.#add(this.links, from, to);
  }

  /** `x in (select y ...)`, where a row counts only if it matches. Under NOT or OR, a null among the others would too. */
  #linkIn(condition: Words, select: Select, scope: NameScope): void {
    const { names, isAggregated } = this.#context;
    const inner = select.subqueries.get(condition.at(-1) as Word);
    const tested = condition.slice(0, -2);
    if (!isKeyword(condition.at(-2), 'in') || !isOperand(tested) || inner?.kind !== 'select') return;
    const [item, ...others] = inner.items;
    if (!item || others.length > 0 || inner.distinct?.length || windowsOf(inner).length > 0) return;
    const innerScope = names.scopeOf(inner.from, scope);
    const { expression } = splitAlias(item);
    const identity = names.identityOf(expression, innerScope);
    const isKey = listItems(inner.clauses.group ?? []).some((key) => names.identityOf(key, innerScope) === identity);
    if (isAggregated(inner) && !isKey) return;
    const [from, to] = [this.#side(tested, scope), this.#side(expression, innerScope)];
    if (from && to && itemsOf(inner.from).includes(to.item)) this.#add(this.links, from, to);
  }

  #add(links: Link[], a: Side, b: Side): void {
    const [from, to] = [this.items.indexOf(a.item), this.items.indexOf(b.item)];
    let link = links.find((other) => other.from === from && other.to === to);
    if (!link) {
      link = { from, to, pairs: [], columns: [] };
      links.push(link);
    }
    link.pairs.push({ from: a.sql, to: b.sql });
    link.columns.push(...[a.column, b.column].filter((column) => column !== undefined));
  }
}

/** The window of each window function in a select, with those that it names looked up. */
export function windowsOf({ items, clauses }: Select): Words[] {
  const defined = listItems(clauses.window ?? []);
  const opened = (window: Word | undefined): Words => {
    const name = isParentheses(window) ? window.inner[0] : window;
    const base = defined.find(([own]) => isName(name) && own?.text === name.text)?.[2];
    return [...(base ? opened(base) : []), ...(window?.inner.slice(base ? 1 : 0) ?? [])];
  };
  const calls = [...items, clauses.qualify ?? [], clauses.order ?? []].flatMap(callsIn);
  return calls.flatMap(({ window }) => (window ? [opened(window)] : []));
}
