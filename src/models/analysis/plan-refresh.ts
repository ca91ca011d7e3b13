import { ident } from '../../engine/sql/quote.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableLabel, tableSql } from '../../warehouse/interface.js';
import type { Item, Query, Select } from './clauses.js';
import { innerQueries, itemsOf } from './clauses.js';
import { callsIn, impliedName, plainReference, referencesIn, splitAlias, starOf } from './expressions.js';
import type { Catalog, CatalogRelation } from './flatten.js';
import { flatten, parse } from './flatten.js';
import type { Grouping } from './grouping.js';
import { isAggregated, isRowWise, sharedKeys, sumsOf } from './grouping.js';
import { LinkFinder, storedColumn, windowsOf } from './links.js';
import type { NameScope } from './names.js';
import { expressionsOf, Names } from './names.js';
import { refuseBorrowedOrder } from './order.js';
import type { Block, RefreshPlan, Stage } from './refresh-plan.js';
import { SUM_COLUMNS } from './refresh-plan.js';
import type { Replacement, Span, Words } from './words.js';
import { isKeyword, NotIncremental, spanOf, textOf } from './words.js';

/**
 * Turns a query into the plan for keeping its table equal to it. This is a pure function, shared by both dialects.
 *
 * Each grouped, windowed or distinct subquery becomes a stored stage, so that what remains around it is row-wise.
 */

export interface PlanRequest {
  sql: string;
  catalog: Catalog;
  model: TableName;
  /** Where the stage with this number is kept. */
  stageTable(index: number): TableName;
  /** The queries of sums that have turned out to be of floating-point numbers, which cannot be subtracted exactly. */
  inexactSums?: ReadonlySet<string>;
}

/** Columns that stand for where a row is stored, which differs in a copy of it. */
const ROW_ADDRESSES = ['rowid', 'ctid', 'xmin', 'xmax', 'tableoid'];
/** Table functions whose rows depend on their arguments alone. */
const ROW_GENERATORS =
  /^(unnest|range|generate_(series|subscripts)|jsonb?_\w+|regexp_(split_to_table|matches)|string_to_table)$/;

export const isRowGenerator = (name: string): boolean => ROW_GENERATORS.test(name);

/** Throws `NotIncremental` if the query cannot be kept up. */
export function planRefresh(request: PlanRequest): RefreshPlan {
  const planner = new Planner(request);
  const flat = flatten(request.sql, request.catalog);
  const query = parse(flat, request.catalog);
  refuseBorrowedOrder(query, request.catalog);
  const seesEveryColumn = planner.checkNames(query);
  planner.finish(planner.rowWise(flat));
  return { stages: planner.stages, seesEveryColumn };
}

class Planner {
  readonly stages: Stage[] = [];
  readonly #request: PlanRequest;
  readonly #catalog: Catalog;
  readonly #grouping: Grouping;
  readonly #names: Names;
  readonly #stageRelations: CatalogRelation[] = [];

  constructor(request: PlanRequest) {
    const { catalog } = request;
    this.#request = request;
    const stageAt = (path: readonly string[]): CatalogRelation | undefined =>
      this.#stageRelations.find(({ table }) => tableLabel(table) === path.join('.'));
    this.#catalog = { ...catalog, relation: (path) => stageAt(path) ?? catalog.relation(path) };
    this.#names = new Names(this.#catalog);
    this.#grouping = { names: this.#names, catalog: this.#catalog };
  }

  /** Refuses a row's address, and a window that cannot be seen. Returns whether a whole row, or every column, is used as a value. */
  checkNames(query: Query, around: readonly Item[] = []): boolean {
    const visible = [...around, ...(query.kind === 'select' ? itemsOf(query.from) : [])];
    const inner = innerQueries(query).map((child) => this.checkNames(child, visible));
    if (query.kind !== 'select') return inner.includes(true);
    const scope = this.#names.scopeOf(query.from);
    const expressions = expressionsOf(query);
    const unbound = expressions.flatMap(referencesIn).flatMap((path) => {
      const column = this.#names.resolve(path, scope);
      const isColumn =
        column && this.#names.columnsOf(column.item)?.some((name) => this.#names.same(name, column.name));
      return isColumn ? [] : [path];
    });
    const address = unbound.flat().find(({ text }) => ROW_ADDRESSES.includes(text));
    if (address) throw new NotIncremental(address.text);
    const isRow = (path: Words): boolean =>
      path.length === 1 &&
      visible.some((item) => item.kind !== 'function' && this.#names.same(item.alias?.text, path[0]?.text));
    const calls = expressions.flatMap(callsIn);
    const macro = calls.find(({ name }) => this.#catalog.hidesWindow(name));
    if (macro) throw new NotIncremental(`a window inside the macro ${macro.name}()`);
    const isNatural = query.clauses.from?.some((word) => isKeyword(word, 'natural')) ?? false;
    const values = expressions.filter((expression) => !starOf(expression));
    return (
      inner.includes(true) ||
      isNatural ||
      calls.some(({ name }) => name === 'columns') ||
      values.flatMap(referencesIn).some((path) => unbound.some((other) => other[0] === path[0]) && isRow(path))
    );
  }

  /** The same rows from a query that has no grouping of its own, nor in the subqueries of its FROM. */
  rowWise(sql: string): string {
    const query = parse(sql, this.#catalog);
    if (query.kind === 'values') return sql;
    if (query.kind === 'union')
      return query.branches.map((branch) => `(${this.#branch(sql, branch)})`).join(' union all ');
    const staged = textOf(sql, query, this.#stagedInputs(sql, query, undefined));
    const select = parse(staged, this.#catalog) as Select;
    if (isRowWise(select, this.#grouping)) return staged;
    return select.distinct?.length === 0
      ? this.#distinct(staged, select)
      : (this.#sums(staged, select) ?? this.#keyed(staged, select));
  }

  /** A bare null or text takes its type from the other branches of its union, which it cannot once it is stored. */
  #branch(sql: string, branch: Query): string {
    const rewritten = this.rowWise(textOf(sql, branch));
    if (branch.kind !== 'select' || isRowWise(branch, this.#grouping)) return rewritten;
    const outputs = this.#names.outputsOf(branch) ?? [];
    const literals = outputs.map(({ expression: [word, ...rest] = [] }) =>
      word && rest.length === 0 && (word.kind === 'literal' || isKeyword(word, 'null')) ? textOf(sql, word) : undefined,
    );
    if (!literals.some(Boolean)) return rewritten;
    const places = outputs.map((_, index) => `column${index + 1}`);
    const items = aliasesOf(outputs).map((alias, index) => `${literals[index] ?? places[index]} as ${alias}`);
    return `select ${items.join(', ')} from (${rewritten}) as branch(${places.join(', ')})`;
  }

  /** Makes the model the last stage. */
  finish(sql: string): void {
    const last = this.stages.at(-1);
    if (last && sql === `select * from ${tableSql(last.table)} as stage`) last.table = this.#request.model;
    else
      this.stages.push({
        method: 'rows',
        table: this.#request.model,
        sql,
        blocks: this.#blocksOf(sql, parse(sql, this.#catalog)),
      });
    const keyless = this.stages.at(-1);
    if (keyless?.method === 'keys' && keyless.keys.length === 0)
      throw new NotIncremental(whyKeyless(parse(keyless.sql, this.#catalog) as Select));
  }

  /** Rewrites each subquery of a FROM that stands alone, here and in the subqueries of expressions. */
  #stagedInputs(sql: string, query: Query, outer: NameScope | undefined): Replacement[] {
    if (query.kind !== 'select') return innerQueries(query).flatMap((branch) => this.#stagedInputs(sql, branch, outer));
    const scope = this.#names.scopeOf(query.from, outer);
    const standsAlone = (inner: Query): boolean =>
      ![...query.subqueries.values()].includes(inner) && !this.#names.isCorrelated(inner, scope);
    return innerQueries(query).flatMap((inner) =>
      standsAlone(inner)
        ? [{ start: inner.start, end: inner.end, text: this.rowWise(textOf(sql, inner)) }]
        : this.#stagedInputs(sql, inner, scope),
    );
  }

  /** Adds a stage, unless one has the same query, and returns it as an item of FROM. */
  #store(sql: string, make: (table: TableName) => Stage): string {
    let stage = this.stages.find((other) => other.sql === sql);
    if (!stage) {
      stage = make(this.#request.stageTable(this.stages.length + 1));
      const outputs = this.#names.outputsOf(parse(sql, this.#catalog));
      this.stages.push(stage);
      this.#stageRelations.push({ table: stage.table, columns: outputs?.map(({ name }) => name) });
    }
    return `${tableSql(stage.table)} as stage`;
  }

  #distinct(sql: string, select: Select): string {
    const outputs = this.#names.outputsOf(select);
    const keyword = spanOf((select.clauses.select as Words).slice(0, 1));
    const inner = this.rowWise(textOf(sql, select, [{ ...keyword, text: '' }]));
    if (!outputs) throw new NotIncremental('DISTINCT over columns that cannot be listed');
    const list = aliasesOf(outputs).join(', ');
    const grouped = `select ${list} from (${inner}) as repeated(${list}) group by ${list}`;
    return this.#keyed(grouped, parse(grouped, this.#catalog) as Select);
  }

  #sums(sql: string, select: Select): string | undefined {
    const sums = sumsOf(select, this.#grouping);
    // Groups alone are found again by their keys, with no second table.
    if (!sums || sums.calls.length === 0) return undefined;
    const text = (words: Words): string => textOf(sql, spanOf(words));
    const keys = sums.keys.map((key, index) => `${text(key)} as ${SUM_COLUMNS.key(index)}`);
    const totals = sums.calls.flatMap(({ name, words }, index) => [
      `${text(words)} as ${SUM_COLUMNS.total(index)}`,
      ...(name === 'sum' ? [`count${text(words.slice(1))} as ${SUM_COLUMNS.values(index)}`] : []),
    ]);
    const groups = keys.length > 0 ? ` group by ${keys.map((_, index) => index + 1).join(', ')}` : '';
    const stored = `select ${[...keys, `count(*) as ${SUM_COLUMNS.rows}`, ...totals].join(', ')} ${rowsOf(sql, select)}${groups}`;
    if (this.#request.inexactSums?.has(stored)) return undefined;
    const stage = this.#store(stored, (table) => ({
      method: 'sums',
      table,
      sql: stored,
      block: this.#blocksOf(stored, parse(stored, this.#catalog))[0] as Block,
      keys: keys.length,
      totals: sums.calls.map(({ name }) => name as 'count' | 'sum'),
    }));

    const scope = this.#names.scopeOf(select.from);
    const identities = sums.keys.map((key) => this.#names.identityOf(key, scope));
    const read = sums.calls.map(({ words }, index) => ({ ...spanOf(words), text: SUM_COLUMNS.total(index) }));
    const items = select.items.map(splitAlias).map(({ expression, alias }) => {
      const key = identities.indexOf(this.#names.identityOf(expression, scope));
      const name = alias ?? impliedName(expression);
      const value = key < 0 ? textOf(sql, spanOf(expression), read) : SUM_COLUMNS.key(key);
      return name ? `${value} as ${text([name])}` : value;
    });
    const { having } = select.clauses;
    return `select ${items.join(', ')} from ${stage}${having ? ` where ${textOf(sql, spanOf(having), read)}` : ''}`;
  }

  #keyed(sql: string, select: Select): string {
    const names = this.#names;
    const scope = names.scopeOf(select.from);
    const text = (words: Words): string => textOf(sql, spanOf(words));
    const outputs = names.outputsOf(select);
    const identities = (outputs ?? []).map(({ expression, copied }) =>
      expression ? names.identityOf(expression, scope) : copied && names.identityOfColumn(copied),
    );
    const keys = sharedKeys(select, this.#grouping).map((key) => {
      const path = plainReference(key);
      const bound = path && names.resolve(path, scope);
      const position = identities.indexOf(names.identityOf(key, scope));
      return { sql: `(${text(key)})`, position, column: bound && storedColumn(bound, this.#grouping) };
    });

    // A key that the result lacks is kept in a stage, beside the result's own columns.
    const hidden = keys.filter(({ position }) => position < 0);
    if (hidden.length > 0 && !outputs) throw new NotIncremental('keys that cannot be found among the columns of *');
    for (const [index, key] of hidden.entries()) key.position = identities.length + index;
    const extra = hidden.map((key, index) => `, ${key.sql} as ${SUM_COLUMNS.key(index)}`).join('');
    // DuckDB allows a comma after the last item.
    const [{ start }, { end }] = [spanOf(select.clauses.select ?? []), spanOf(select.items.flat())];
    const list = `select ${select.clauses.select ? sql.slice(start, end) : '*'}${extra}`;
    const after = (['group', 'having', 'window', 'qualify', 'order'] as const).flatMap((clause) => {
      const words = select.clauses[clause];
      return words ? [` ${clause}${clause === 'group' || clause === 'order' ? ' by' : ''} ${text(words)}`] : [];
    });
    const stored = `${list} ${rowsOf(sql, select)}${after.join('')}`;

    // The subqueries of the other clauses are named too, so that the links to their tables are found.
    const others = [...select.subqueries.keys()].filter(
      (group) => !isWithin(group, select.clauses.from) && !isWithin(group, select.clauses.where),
    );
    const probe = `select ${keys.map((key) => key.sql).join(', ') || '1'} ${rowsOf(sql, select)}`;
    const linked = `${probe}${others.length > 0 ? ` having ${others.map((group) => `exists ${text([group])}`).join(' and ')}` : ''}`;
    const { where } = select.clauses;
    const from = select.clauses.from ? `from ${text(select.clauses.from)}` : '';
    const stage = this.#store(stored, (table) => ({
      method: 'keys',
      table,
      sql: stored,
      block: this.#block(linked, parse(linked, this.#catalog) as Select, probe.length),
      keys,
      restricted: [`${list} ${from} where ${where ? `(${text(where)}) and ` : ''}`, 0, after.join('')],
    }));
    if (hidden.length === 0 || !outputs) return `select * from ${stage}`;
    const shown = aliasesOf(outputs).join(', ');
    return `select ${shown} from ${stage}(${shown})`;
  }

  #blocksOf(sql: string, query: Query): Block[] {
    if (query.kind === 'select') return [this.#block(sql, query, query.end)];
    const branches = innerQueries(query);
    const blocks = branches.flatMap((branch) => this.#blocksOf(sql, branch));
    return branches.length === 1 ? blocks : blocks.map((block) => ({ ...block, isAlone: false }));
  }

  #block(sql: string, select: Select, end: number): Block {
    const { items, inputs, links, ties } = new LinkFinder(select, {
      sql,
      ...this.#grouping,
      blocksOf: (query) => this.#blocksOf(sql, query),
      isAggregated: (inner) => isAggregated(inner, this.#grouping),
    });
    const template: (string | number)[] = [];
    let done = select.start;
    for (const item of items.toSorted((a, b) => a.start - b.start).filter(({ start }) => start < end)) {
      template.push(sql.slice(done, item.start), items.indexOf(item));
      done = item.end;
    }
    return { template: [...template, sql.slice(done, end)], inputs, links, ties, isAlone: true };
  }
}

/** A name for each column of a query, as the query around it knows it. No two are the same. */
function aliasesOf(outputs: readonly { name?: string; expression?: Words }[]): string[] {
  const names = outputs.map(({ name, expression = [] }) => name ?? impliedName(expression)?.text);
  const isTaken = (name: string, index: number): boolean =>
    outputs[index]?.name === undefined && (names.indexOf(name) < index || outputs.some((other) => other.name === name));
  return names.map((name, index) => ident(name === undefined || isTaken(name, index) ? `column${index + 1}` : name));
}

const isWithin = ({ start }: Span, words: Words = []): boolean =>
  start >= spanOf(words).start && start < spanOf(words).end;

/** A select's FROM and WHERE. */
function rowsOf(sql: string, { clauses: { from, where } }: Select): string {
  return [from && `from ${textOf(sql, spanOf(from))}`, where && `where ${textOf(sql, spanOf(where))}`]
    .filter(Boolean)
    .join(' ');
}

function whyKeyless(select: Select): string {
  if (windowsOf(select).length === 0) return 'an aggregate over all rows that is not a count or an exact sum';
  return 'windows that share no PARTITION BY column with each other and with any GROUP BY';
}
