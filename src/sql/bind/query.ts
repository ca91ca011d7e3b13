import { folded } from '../../support/names.js';
import { column, idsAfter, NULL, ONE_ROW, only, sql } from '../build.js';
import type { Volatility } from '../functions.js';
import { BARE_FUNCTIONS } from '../functions.js';
import type { Query, QueryBody, Syntax } from '../syntax.js';
import { partsOfKind, tableReferences } from '../syntax.js';
import type { ColumnId, Expression, Opaque, Operator } from '../tree.js';
import { idsOf, isCorrelated } from '../walk.js';
import { bindExpression } from './expressions.js';
import {
  bindTable,
  boundOf,
  loneNamesIn,
  NO_FROM,
  opening,
  readerOf,
  renamed,
  sketched,
  withoutRepeats,
} from './from.js';
import type { Binding, Bound, Catalog, Doubt, Scope } from './scope.js';
import { doubt, isNamed, placeOf } from './scope.js';
import type { BoundSelect } from './select.js';
import { bindSelect, sortKeysOf } from './select.js';
import { TwinWatch } from './twins.js';

export type BoundQuery = Bound & { lastId: ColumnId; twins: TwinWatch };

/**
 * The binder. It never fails: a query with something in it that the tree cannot stand for becomes opaque, or else the
 * nearest query around it that can be run by itself does.
 */
export function bind(query: Query, catalog: Catalog): BoundQuery {
  const [newId, twins] = [idsAfter(0), new TwinWatch(query)];
  const binding: Binding = {
    catalog,
    newId,
    ctes: new Map(),
    views: new Map(),
    doubts: [],
    twins,
    loneNames: loneNamesIn(query),
    bindQuery,
  };
  const bound = bindQuery(query, binding);
  // Whatever takes the result numbers its repeated names, as a subquery does.
  withoutRepeats(bound.fields, binding);
  return { ...bound, lastId: newId(), twins };
}

function bindQuery(query: Query, around: Binding, outer?: Scope): Bound {
  const binding = { ...withCtes(query, around, outer), doubts: [] as Doubt[] };
  if (query.oddity) doubt(binding, query.oddity, query.at);
  const body =
    query.body.kind === 'select'
      ? bindSelect(query, query.body, binding, outer)
      : bindCompound(query, query.body, binding, outer);
  const { fields, order, isOpen } = body;
  const bindLimit = (syntax: Syntax | undefined): Expression | undefined =>
    syntax && bindExpression(syntax, { from: NO_FROM, outer }, binding);
  const limit = query.limit && {
    count: bindLimit(query.limit.count),
    offset: bindLimit(query.limit.offset),
    mode: query.limit.mode,
  };
  const sorted: Operator =
    limit || order.length > 0
      ? { kind: 'top', input: body.operator, order, limit, at: placeOf(binding, query.at) }
      : body.operator;
  const operator = only(sorted, idsOf(fields));

  const [first] = isOpen ? [...binding.doubts, { reason: 'columns that are not known' }] : binding.doubts;
  if (!first) return { operator, fields };
  if (!isCorrelated(operator)) return opaque(query, { operator, fields }, isOpen, first, binding);
  around.doubts.push(first);
  const sketch = sketched(first.reason, [operator], [], binding);
  return { operator: sketch, fields: isOpen ? [] : fields, open: isOpen ? opening(sketch, binding) : undefined };
}

/** A CTE is bound when it is first read, and once, unless it reads a column of a query around it. */
function withCtes({ ctes }: Query, around: Binding, outer: Scope | undefined): Binding {
  let binding = around;
  for (const { name, columns, query } of ctes) {
    const before = binding;
    let shared: Bound | undefined;
    const read = (reader: Binding): Bound => {
      const bound = shared ?? renamed(bindQuery(query, { ...before, doubts: reader.doubts }, outer), columns);
      if (!shared && isCorrelated(bound.operator)) return bound;
      shared ??= { ...bound, operator: { kind: 'shared', input: bound.operator } };
      return readerOf(shared, reader);
    };
    binding = { ...before, ctes: new Map(before.ctes).set(around.catalog.dialect.nameKey(name), read) };
  }
  return binding;
}

function opaque(
  query: Query,
  { operator: sketch, fields }: Bound,
  isOpen: boolean,
  { reason, at, mayBeCall }: Doubt,
  binding: Binding,
): Bound {
  const own = { ...query, ctes: [] };
  const tables = tableReferences(own);
  const inputs = tables.map((table) => bindTable(table, binding));
  const names = fields.map(({ name }) => name);
  const areDistinct = new Set(names.map((name) => folded(name ?? ''))).size === names.length;
  const operator: Opaque = {
    kind: 'opaque',
    reason,
    form: binding.catalog.dialect.queryForm(query, tables),
    inputs: inputs.map((input) => only(input.operator, idsOf(input.fields))),
    inputNames: inputs.map((input) => input.fields.map(({ name }, index) => name ?? `column${index + 1}`)),
    isPartlyKnown: inputs.some((input) => input.open !== undefined),
    columns: isOpen ? [] : fields.map(({ id, name }) => ({ id, name: areDistinct ? name : undefined })),
    volatility: mayBeCall ? 'volatile' : volatilityOf(own, binding),
    sketch,
    at: at ?? placeOf(binding, query.at),
  };
  if (!isOpen) return { operator, fields };
  const open = (name: string): ColumnId => {
    const { id } = operator.columns.find((one) => isNamed(binding, one.name, name)) ?? { id: binding.newId() };
    if (!idsOf(operator.columns).includes(id)) operator.columns.push({ id, name });
    return id;
  };
  return { operator, fields: [], open };
}

function volatilityOf(query: Query, { catalog }: Binding): Volatility | undefined {
  const calls = partsOfKind(query, 'call').filter(({ isFunction }) => isFunction);
  const found = [
    ...calls.map(({ name, args }) =>
      name === 'age' && args.length === 1 ? 'statement' : catalog.function(name, false).volatility,
    ),
    ...partsOfKind(query, 'function').flatMap(({ names }) =>
      names.map((name) => catalog.function(name, true).volatility),
    ),
    ...partsOfKind(query, 'name').map(({ path }) =>
      BARE_FUNCTIONS.has(folded(path.join('.'))) ? 'statement' : undefined,
    ),
  ];
  return found.includes('volatile') ? 'volatile' : found.find(Boolean);
}

/** A query that is not one SELECT. Its ORDER BY sees only its own columns. */
function bindCompound(
  query: Query,
  body: Exclude<QueryBody, { kind: 'select' }>,
  binding: Binding,
  outer: Scope | undefined,
): BoundSelect {
  const { operator, fields, open } =
    body.kind === 'set'
      ? bindSet(query, body, binding, outer)
      : body.kind === 'values'
        ? bindValues(body, binding, outer)
        : bindRecursion(body, binding, outer);
  const visible = fields.map(({ name, id }) => ({ name, value: column(id) }));
  const scope = { from: { operator, ranges: [], fields: visible }, outer };
  const order = query.order.flatMap(({ value, direction }) =>
    sortKeysOf(value, visible, scope, binding).flatMap((key) => {
      if (key.kind === 'column') return { value: key.id, direction };
      doubt(binding, 'a set operation that is ordered by an expression', query.at);
      return [];
    }),
  );
  return { operator, fields, order, isOpen: open !== undefined };
}

function bindValues(
  { rows, names }: QueryBody & { kind: 'values' },
  binding: Binding,
  outer: Scope | undefined,
): Bound {
  const fields = names.map((name) => ({ name, id: binding.newId() }));
  const bound = rows.map((row) => row.map((cell) => bindExpression(cell, { from: NO_FROM, outer }, binding)));
  return { operator: { kind: 'values', rows: bound, columns: idsOf(fields) }, fields };
}

function bindSet(
  query: Query,
  { operator, isAll, isByName, branches }: QueryBody & { kind: 'set' },
  binding: Binding,
  outer: Scope | undefined,
): Bound {
  const sides = branches.map((branch) => bindQuery(branch, binding, outer));
  const all = sides.flatMap((side) => side.fields);
  const chosen = isByName
    ? all.filter(({ name }, index) => all.findIndex((other) => isNamed(binding, other.name, name)) === index)
    : (sides[0]?.fields ?? []);
  const isOpen = sides.some(
    (side) =>
      side.open ||
      (isByName ? side.fields.some(({ name }) => name === undefined) : side.fields.length !== chosen.length),
  );
  if (isByName)
    binding.twins.notePairing(
      sides.map((side) => side.fields),
      isOpen,
    );
  if (isOpen) doubt(binding, 'a set operation of columns that are not known', query.at);
  const inputs = sides.map((side) => {
    if (!isByName) return side.operator;
    const valueCalled = (name: string | undefined): Expression => {
      const field = side.fields.find((one) => isNamed(binding, one.name, name));
      return field ? column(field.id) : NULL;
    };
    return boundOf(
      side.operator,
      chosen.map(({ name }) => ({ value: valueCalled(name) })),
      binding,
    ).operator;
  });
  const fields = chosen.map(({ name }) => ({ name, id: binding.newId() }));
  const [columns, at] = [idsOf(fields), placeOf(binding, query.at)];
  const set: Operator = { kind: 'set', operator, isAll: isAll || operator === 'union', inputs, columns, at };
  const distinct: Operator = {
    kind: 'aggregate',
    input: set,
    keys: columns,
    calls: [],
    clause: isByName ? 'UNION BY NAME' : 'UNION',
    at,
  };
  return {
    operator: operator === 'union' && !isAll ? distinct : set,
    fields,
    open: isOpen ? binding.newId : undefined,
  };
}

function bindRecursion(
  { name, columns, seed, step }: QueryBody & { kind: 'recursion' },
  binding: Binding,
  outer: Scope | undefined,
): Bound {
  const first = renamed(bindQuery(seed, binding, outer), columns);
  const fields = first.fields.map((field) => ({ name: field.name, id: binding.newId() }));
  const soFar = (reader: Binding): Bound => ({
    ...boundOf(
      ONE_ROW,
      fields.map((field) => ({ name: field.name, value: column(field.id) })),
      reader,
    ),
    open: first.open && reader.newId,
  });
  const ctes = new Map(binding.ctes).set(binding.catalog.dialect.nameKey(name), soFar);
  const next = bindQuery(step, { ...binding, ctes, doubts: [] }, outer);
  const items = fields.map(({ id }, index) => ({
    id,
    value: sql`${[first, next].flatMap((side) => side.fields[index]?.id ?? [])}`,
  }));
  const operator = { ...sketched('a recursive query', [first.operator, next.operator], [0, 1], binding), items };
  return { operator, fields, open: first.open && binding.newId };
}
