import { folded } from '../../support/names.js';
import { column, compared, conjuncts, extend, filter, join, named, ONE_ROW, passed, project, sql } from '../build.js';
import { ident, idents } from '../quote.js';
import type { Aliased, FunctionSource, JoinSource, Query, Source, TableReference } from '../syntax.js';
import { partsOfKind } from '../syntax.js';
import type { Expression, Operator, Scan, TableFunction, Unknown } from '../tree.js';
import { columnsOf, readsFrom } from '../walk.js';
import { bindExpression } from './expressions.js';
import { sketchPivot } from './pivot.js';
import type { Binding, Bound, CatalogTable, Field, From, Range, Scope } from './scope.js';
import { doubt, fieldCalled, isDuckDb, isNamed, placeOf } from './scope.js';

/** Binds FROM: tables, views, CTEs, functions and joins. */

export const NO_FROM: From = { operator: ONE_ROW, ranges: [], fields: [] };

export function loneNamesIn(query: Query): Set<string> {
  const names = partsOfKind(query, 'name').flatMap(({ path }) => (path.length === 1 ? path : []));
  const rows = partsOfKind(query, 'call').flatMap(({ args }) =>
    args.flatMap((one) => (one.kind === 'star' && one.qualifier) || []),
  );
  return new Set([...names, ...rows].map(folded));
}

/** `beside` is what a lateral source can see: the sources before it, and then the queries around it. */
export function bindSource(source: Source, binding: Binding, outer: Scope | undefined, beside = outer): From {
  switch (source.kind) {
    case 'table': {
      const { table, ...bound } = bindTable(source, binding);
      return fromOf(bound, { ...source, alias: source.alias ?? source.path.at(-1) }, binding, table);
    }
    case 'subquery':
      return fromOf(binding.bindQuery(source.query, binding, source.isLateral ? beside : outer), source, binding);
    case 'function':
      return bindFunction(source, binding, beside);
    case 'join': {
      const joined = bindJoin(source, binding, outer, beside);
      return source.alias ? fromOf(boundOf(joined.operator, joined.fields, binding), source, binding) : joined;
    }
    case 'sample': {
      const from = bindSource(source.source, binding, outer, beside);
      return { ...from, operator: sketched('SAMPLE', [from.operator], [0], binding) };
    }
    case 'pivot': {
      const from = bindSource(source.source, binding, outer, beside);
      const fields = sketchPivot(source, { from, outer, aggregates: new Map() }, binding);
      const { operator, ...bound } = boundOf(from.operator, fields ?? [], binding);
      const what = sketched(
        source.valueNames ? 'UNPIVOT' : 'PIVOT',
        [from.operator],
        source.valueNames ? [] : [0],
        binding,
      );
      what.items = operator.kind === 'project' ? operator.items : [];
      return fromOf({ ...bound, operator: what, open: fields ? undefined : opening(what, binding) }, source, binding);
    }
    default: {
      const args = source.args.map((argument) => bindExpression(argument, { from: NO_FROM, outer: beside }, binding));
      const operator = { ...sketched(source.what, [filter(ONE_ROW, args)], [0], binding), items: [] };
      return fromOf({ operator, fields: [], open: opening(operator, binding) }, source, binding);
    }
  }
}

/** Stands for an operator that passes on its inputs' columns in a way that is not understood. */
export function sketched(what: string, inputs: Operator[], wholeInputs: number[], binding: Binding): Unknown {
  doubt(binding, what);
  return { kind: 'unknown', what, inputs, wholeInputs, items: passed(inputs.flatMap(columnsOf)) };
}

/** Gives a sketch whichever columns are asked of it. */
export const opening =
  ({ items }: Unknown, { newId }: Binding) =>
  (): number => {
    const id = newId();
    items.push({ id, value: { kind: 'local', path: [], isUnknown: true } });
    return id;
  };

/** A projection to these fields, under new ids. */
export function boundOf(input: Operator, fields: readonly Field[], { newId }: Binding): Bound {
  const items = fields.map(({ value }) => ({ id: newId(), value }));
  return { operator: project(input, items), fields: items.map(({ id }, index) => ({ id, name: fields[index]?.name })) };
}

/** A CTE or a view as one more of its readers sees it. */
export function readerOf({ operator, fields, open }: Bound, binding: Binding): Bound {
  const bound = boundOf(
    operator,
    fields.map(({ name, id }) => ({ name, value: column(id) })),
    binding,
  );
  if (!open) return bound;
  const add = (name: string): number => {
    const id = binding.newId();
    if (bound.operator.kind === 'project') bound.operator.items.push({ id, value: column(open(name)) });
    return id;
  };
  return { ...bound, open: add };
}

export const renamed = (bound: Bound, names: readonly string[]): Bound => ({
  ...bound,
  fields: bound.fields.map(({ id, name }, index) => ({ id, name: names[index] ?? name })),
});

export function bindTable({ path, at }: TableReference, binding: Binding): Bound & { table?: CatalogTable } {
  const cte = path.length === 1 ? binding.ctes.get(binding.catalog.dialect.nameKey(path.join())) : undefined;
  if (cte) return cte(binding);
  const table = binding.catalog.table(path);
  const { view, columns, source } = table;
  binding.twins.noteTable(columns ?? []);
  if (view) {
    if (!binding.views.has(view)) {
      const own = { ...binding, ctes: new Map(), loneNames: loneNamesIn(view), viewAt: placeOf(binding, at) };
      const bound = renamed(binding.bindQuery(view, own), columns?.map(({ name }) => name) ?? []);
      binding.views.set(view, { ...bound, operator: { kind: 'shared', input: bound.operator } });
    }
    return readerOf(binding.views.get(view) as Bound, binding);
  }
  const scan: Scan = { kind: 'scan', source, table: table.table, columns: [], at: placeOf(binding, at) };
  const add = (name: string, type?: string): number => {
    const id = binding.newId();
    scan.columns.push({ id, name, type });
    return id;
  };
  const fields = (columns ?? []).map(({ name, type }) => ({ name, id: add(name, type) }));
  return { operator: scan, fields, table, open: columns ? undefined : add };
}

function fromOf(bound: Bound, { alias, columnAliases }: Aliased, binding: Binding, table?: CatalogTable): From {
  if (bound.open && columnAliases.length > bound.fields.length)
    doubt(binding, 'new names for columns that are not known');
  const fields = withoutRepeats(
    renamed(bound, columnAliases).fields.map(({ name, id }) => ({ name, value: column(id) })),
    binding,
  );
  const found = new Map<string, Expression>();
  const lookUp = (name: string): Expression | undefined => {
    if (bound.open && !found.has(folded(name))) found.set(folded(name), column(bound.open(name)));
    return found.get(folded(name));
  };
  const key = table?.primaryKey?.map(
    (name) => fields[table.columns?.findIndex((one) => one.name === name) ?? -1]?.value as Expression,
  );
  const range: Range = { alias, fields, lookUp, isOpen: bound.open !== undefined, key };
  let { operator } = bound;
  if (alias !== undefined && binding.loneNames.has(folded(alias)) && !range.isOpen) {
    // It is worked out here, so that an outer join makes it null rather than a row of nulls.
    const id = binding.newId();
    operator = extend(operator, [{ id, value: rowOf(fields, columnAliases.length > 0 ? undefined : table, binding) }]);
    range.row = column(id);
  }
  return { operator, ranges: [range], fields };
}

function rowOf(fields: readonly Field[], { table }: Partial<CatalogTable> = {}, binding: Binding): Expression {
  const args = fields.map(({ value }) => value);
  const names = fields.map(({ name = '?column?' }) => name);
  if (isDuckDb(binding)) {
    const form = names.flatMap((name, index) => [`${index === 0 ? 'struct_pack(' : ', '}${ident(name)} := `, index]);
    return { kind: 'call', name: 'struct_pack', form: [...form, ')'], args };
  }
  if (table) return sql`cast(row(${args}) as ${ident(table.schema, table.name)})`;
  return sql`(select rowsmith_row from (select ${args}) as rowsmith_row(${idents(names)}))`;
}

/** DuckDB numbers the later columns of one name. */
export function withoutRepeats<F extends { name?: string }>(fields: F[], binding: Binding): F[] {
  const seen = new Map<string, string>();
  return fields.map((field) => {
    if (!isDuckDb(binding) || field.name === undefined) return field;
    const first = seen.get(folded(field.name));
    let name = field.name;
    for (let count = 1; seen.has(folded(name)); count++) name = `${field.name}_${count}`;
    seen.set(folded(name), name);
    if (first !== undefined) binding.twins.noteRepeat(first, field.name, name);
    return { ...field, name };
  });
}

function bindFunction(source: FunctionSource, binding: Binding, beside: Scope | undefined): From {
  const { names, form, columnAliases, hasOrdinality, isComplete } = source;
  const [name = ''] = names;
  const alias = source.alias ?? name;
  const all = names.map((one) => binding.catalog.function(one, true));
  const args = source.args.map((argument) => bindExpression(argument, { from: NO_FROM, outer: beside }, binding));
  const volatility = all.find((facts) => facts.volatility)?.volatility;
  const operator: TableFunction = {
    kind: 'function',
    name,
    form,
    args,
    columns: [],
    volatility,
    at: placeOf(binding, source.at),
  };
  // The warehouse is left to find each name beside the call, as it was written.
  const at = (...path: string[]): Expression => {
    const { id } = operator.columns.find((one) => one.path.join('.') === path.join('.')) ?? { id: binding.newId() };
    if (!operator.columns.some((one) => one.id === id)) operator.columns.push({ id, path });
    return column(id);
  };
  const known = names.length === 1 && !(name === 'unnest' && args.length > 1) ? all[0]?.columns : undefined;
  const own = known && [...(known.length > 0 ? known : [alias]), ...(hasOrdinality ? ['ordinality'] : [])];
  const listed = [...columnAliases, ...(isComplete ? [] : (own?.slice(columnAliases.length) ?? []))];
  const fields = listed.map((one) => ({ name: one, value: source.alias ? at(alias, one) : at(one) }));
  const isOpen = !own && !isComplete;
  const lookUp = (one: string, isQualified: boolean): Expression | undefined => {
    if (isQualified) return at(alias, one);
    return isOpen || (isDuckDb(binding) && isNamed(binding, one, name)) ? at(one) : undefined;
  };
  const row = binding.loneNames.has(folded(alias)) ? at(alias) : undefined;
  return { operator, ranges: [{ alias, fields, row, lookUp, isOpen }], fields };
}

function bindJoin(source: JoinSource, binding: Binding, outer: Scope | undefined, beside: Scope | undefined): From {
  const left = bindSource(source.left, binding, outer, beside);
  const right = bindSource(source.right, binding, outer, { from: left, outer: beside });
  const { fields, equalities } = usingOf(source, left, right, binding);
  const ranges = [...left.ranges, ...right.ranges];
  const scope = {
    from: { operator: join('inner', left.operator, right.operator, []), ranges, fields },
    outer: isDuckDb(binding) ? beside : outer,
  };
  const conditions = [...equalities, ...(source.on ? conjuncts(bindExpression(source.on, scope, binding)) : [])];
  const operator = joinOf(source, left.operator, right.operator, conditions, binding);
  return source.type === 'semi' || source.type === 'anti' ? { ...left, operator } : { operator, ranges, fields };
}

function joinOf(
  { type, pairing }: JoinSource,
  left: Operator,
  right: Operator,
  conditions: Expression[],
  binding: Binding,
): Operator {
  if (pairing) {
    const what = `${pairing === 'ASOF' ? 'an' : 'a'} ${pairing} JOIN`;
    return filter(sketched(what, [left, right], pairing === 'POSITIONAL' ? [0, 1] : [1], binding), conditions);
  }
  const isLateral = readsFrom(right, left);
  if (isLateral && (type === 'right' || type === 'full')) doubt(binding, `a lateral ${type} join`);
  if (type === 'right') return join('left', right, left, conditions);
  if (type !== 'inner' || isLateral) return join(type, left, right, conditions);
  return filter({ kind: 'product', inputs: [left, right] }, conditions);
}

/** The columns of a join, and the equalities that its USING stands for. */
function usingOf(
  { using, type }: JoinSource,
  left: From,
  right: From,
  binding: Binding,
): { fields: Field[]; equalities: Expression[] } {
  const find = ({ fields }: From, name: string | undefined): Field | undefined => fieldCalled(binding, fields, name);
  if (using === 'natural') {
    const isOpen = [...left.ranges, ...right.ranges].some((range) => range.isOpen);
    binding.twins.notePairing([left.fields, right.fields], isOpen);
    if (isOpen) doubt(binding, 'a natural join of columns that are not known');
  }
  const names = using === 'natural' ? left.fields.flatMap(({ name }) => find(right, name)?.name ?? []) : using;
  const fieldOf = (from: From, name: string): Field => {
    const [range, other] = from.ranges.filter(({ isOpen }) => isOpen);
    const value = find(from, name) ? undefined : other ? undefined : range?.lookUp?.(name, false);
    if (!find(from, name) && !value) doubt(binding, `the name ${name}`);
    return find(from, name) ?? { name, value: value ?? { kind: 'local', path: [], isUnknown: true } };
  };
  const pairs = names.map((name) => {
    const [own, other] = [fieldOf(left, name), fieldOf(right, name)];
    const value =
      type === 'full'
        ? named('coalesce', sql`coalesce(${own.value}, ${other.value})`)
        : (type === 'right' ? other : own).value;
    return { own, other, merged: value === own.value ? own : { name: own.name, value } };
  });
  const rest = right.fields.filter((field) => !pairs.some(({ other }) => other === field));
  // PostgreSQL puts the shared columns first, and DuckDB leaves them in their place.
  const first = pairs.filter(({ own }) => !isDuckDb(binding) || !left.fields.includes(own));
  const kept = left.fields.flatMap((field) => {
    const pair = pairs.find(({ own }) => own === field);
    return !pair ? field : first.includes(pair) ? [] : pair.merged;
  });
  return {
    fields: [...first.map(({ merged }) => merged), ...kept, ...rest],
    equalities: pairs.map(({ own, other }) => compared(own.value, '=', other.value)),
  };
}
