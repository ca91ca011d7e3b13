import type { Item, Join, Query, Select, Source } from './clauses.js';
import { innerQueries, itemsOf } from './clauses.js';
import { callsIn, plainReference, referencesIn, splitAlias, starOf } from './expressions.js';
import type { Catalog } from './flatten.js';
import type { Words } from './words.js';
import { isName, listItems, unwrapped } from './words.js';

/** Which item of a FROM a name means. */

export interface Binding {
  item: Item;
  /** A column has no name here if the database makes one up. Undefined if not even their number is known. */
  columns: readonly (string | undefined)[] | undefined;
}

/** The items that an expression can see: those of its own FROM, and then those of the queries around it. */
export interface NameScope {
  bindings: readonly Binding[];
  /** Whether a name in USING may stand for either of two columns. */
  mergesColumns: boolean;
  outer?: NameScope;
}

export interface BoundColumn {
  item: Item;
  name: string;
}

const joinsOf = (source: Source | undefined): Join[] =>
  source?.kind === 'join' ? [source, ...joinsOf(source.left), ...joinsOf(source.right)] : [];

/** The names by which a function's columns usually go. */
const likelyColumns = (item: Item): (string | undefined)[] =>
  item.kind === 'function'
    ? [
        item.name,
        item.alias?.text,
        ...(item.columns?.inner ?? []).map(({ text }) => text),
        'key',
        'value',
        'ordinality',
      ]
    : [];

export class Names {
  readonly #catalog: Catalog;

  constructor(catalog: Catalog) {
    this.#catalog = catalog;
  }

  same(a: string | undefined, b: string | undefined): boolean {
    return a !== undefined && b !== undefined && this.#catalog.nameKey(a) === this.#catalog.nameKey(b);
  }

  scopeOf(from: Source | undefined, outer?: NameScope): NameScope {
    const bindings = itemsOf(from).map((item) => ({ item, columns: this.columnsOf(item) }));
    const mergesColumns = joinsOf(from).some(({ using, type }) => using && (type === 'right' || type === 'full'));
    return { bindings, mergesColumns, outer };
  }

  columnsOf(item: Item): Binding['columns'] {
    const renamed = listItems(item.columns?.inner ?? []).map(([name]) => name?.text);
    if (item.kind === 'function') return undefined;
    const own =
      item.kind === 'table'
        ? this.#catalog.relation(item.path.map(({ text }) => text))?.columns
        : this.outputsOf(item.query)?.map(({ name }) => name);
    return own?.map((name, index) => renamed[index] ?? name);
  }

  /** A query's columns, each with its expression or, for a star, the column that it copies. */
  outputsOf(query: Query): { name?: string; expression?: Words; copied?: BoundColumn }[] | undefined {
    if (query.kind === 'values') return undefined;
    if (query.kind === 'union') return this.outputsOf(query.branches[0] as Query)?.map(({ name }) => ({ name }));
    const { bindings } = this.scopeOf(query.from);
    const hidesColumns = joinsOf(query.from).some(({ using, type }) => using || type === 'semi' || type === 'anti');
    const outputs = [];
    for (const item of query.items.length > 0 ? query.items : [undefined]) {
      const star = item ? starOf(item) : { table: undefined, excluded: [] };
      if (!star) {
        const { expression, alias } = splitAlias(item as Words);
        if (callsIn(expression).some(({ name }) => name === 'columns')) return undefined;
        outputs.push({ name: (alias ?? plainReference(expression)?.at(-1))?.text, expression });
        continue;
      }
      if (!star.excluded || (!star.table && hidesColumns)) return undefined;
      for (const { item: from, columns } of bindings) {
        if (star.table && !this.same(from.alias?.text, star.table.text)) continue;
        if (!columns) return undefined;
        const shown = columns.filter((name) => !star.excluded?.some(({ text }) => this.same(text, name)));
        outputs.push(...shown.map((name) => ({ name, copied: name === undefined ? undefined : { item: from, name } })));
      }
    }
    return outputs;
  }

  /** Undefined where it cannot be told, or the name is no column. */
  resolve(path: Words, scope: NameScope | undefined): BoundColumn | undefined {
    if (!scope) return undefined;
    const [first, second] = path.map(({ text }) => text) as [string, string?];
    const named = scope.bindings.find(({ item }) => this.same(item.alias?.text, first));
    if (named && second !== undefined) return { item: named.item, name: second };
    const [owner, other] = scope.bindings.filter(({ columns }) => columns?.some((name) => this.same(name, first)));
    const isOpen = scope.bindings.some(({ columns }) => !columns || columns.includes(undefined));
    if (owner) return scope.mergesColumns && (other || isOpen) ? undefined : { item: owner.item, name: first };
    return isOpen && second === undefined ? undefined : this.resolve(path, scope.outer);
  }

  /** The one item whose columns an expression reads. */
  ownerOf(expression: Words, scope: NameScope): Item | undefined {
    const owners = new Set(referencesIn(expression).map((path) => this.resolve(path, scope)?.item));
    return owners.size === 1 ? [...owners][0] : undefined;
  }

  /** The same text for two spellings of one expression. */
  identityOf(expression: Words, scope: NameScope): string {
    const path = plainReference(expression);
    const column = path && path.length <= 2 && this.resolve(path, scope);
    const isWhole = column && this.same(column.name, path.at(-1)?.text);
    if (isWhole) return this.identityOfColumn(column);
    const spell = (words: Words): string =>
      words
        .map((word) => (isName(word) ? this.#catalog.nameKey(word.text) : `${word.text}${spell(word.inner)})`))
        .join(' ');
    return spell(unwrapped(expression));
  }

  identityOfColumn({ item, name }: BoundColumn): string {
    return `${item.start}:${this.#catalog.nameKey(name)}`;
  }

  /** Whether a query reads a column of the queries around it, which `outer` holds. */
  isCorrelated(query: Query, outer: NameScope): boolean {
    const theirs = (scope: NameScope | undefined): Binding[] =>
      scope ? [...scope.bindings, ...theirs(scope.outer)] : [];
    const outside = theirs(outer).filter(({ item }) => item.end <= query.start || item.start >= query.end);
    const reaches = (inner: Query, around: NameScope | undefined): boolean => {
      if (inner.kind !== 'select') return innerQueries(inner).some((branch) => reaches(branch, around));
      const scope = this.scopeOf(inner.from, around);
      const isOutside = (path: Words): boolean =>
        !this.resolve(path, scope) &&
        outside.some(({ item, columns }) =>
          path.length > 1
            ? this.same(item.alias?.text, path[0]?.text)
            : (columns ?? likelyColumns(item)).some((name) => this.same(name, path[0]?.text)),
        );
      return (
        expressionsOf(inner).flatMap(referencesIn).some(isOutside) ||
        innerQueries(inner).some((child) => reaches(child, scope))
      );
    };
    return reaches(query, undefined);
  }
}

/** Every expression of a select, without aliases or the names of tables. */
export function expressionsOf({ items, from, clauses }: Select): Words[] {
  const { where = [], group = [], having = [], window = [], qualify = [] } = clauses;
  const calls = itemsOf(from).flatMap((item) => (item.kind === 'function' ? [item.args.inner] : []));
  const conditions = joinsOf(from).map(({ on = [] }) => on);
  return [
    ...items.map((item) => splitAlias(item).expression),
    where,
    group,
    having,
    window,
    qualify,
    ...conditions,
    ...calls,
  ];
}
