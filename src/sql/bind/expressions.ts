import { folded } from '../../support/names.js';
import { column, keyOf, named, sql, text } from '../build.js';
import { BARE_FUNCTIONS } from '../functions.js';
import { ident } from '../quote.js';
import type { Name, Star, Syntax, SyntaxCall } from '../syntax.js';
import { argumentsIn } from '../syntax.js';
import type { Call, Expression } from '../tree.js';
import { columnsOf, columnsReadBy } from '../walk.js';
import type { Binding, Calls, Field, Scope } from './scope.js';
import { doubt, fieldCalled, isDuckDb, isNamed, placeOf, unknownValue } from './scope.js';

/** Binds the names in an expression, and hands its aggregates and windows to the SELECT that they belong to. */

export function bindExpression(syntax: Syntax, scope: Scope, binding: Binding): Expression {
  switch (syntax.kind) {
    case 'constant':
      return syntax;
    case 'name':
      return bindName(syntax, scope, binding);
    case 'position':
      return scope.from.fields[syntax.index - 1]?.value ?? unknownValue(binding, `the column #${syntax.index}`);
    case 'star': {
      // DuckDB reads ARRAY(query) as an aggregate of COLUMNS(*).
      const [only, other] = scope.from.fields;
      const isLone = only && !other && !scope.from.ranges.some(({ isOpen }) => isOpen);
      if (isLone && syntax.isColumns && !syntax.pattern && syntax.replaced.length === 0) return only.value;
      const row = isDuckDb(binding)
        ? undefined
        : scope.from.ranges.find(({ alias }) => isNamed(binding, alias, syntax.qualifier))?.row;
      if (!row) doubt(binding, syntax.isColumns ? 'COLUMNS()' : 'a * within an expression');
      return row ?? { kind: 'local', path: ['*'], isUnknown: true };
    }
    case 'subquery': {
      const args = syntax.args.map((argument) => bindExpression(argument, scope, binding));
      const { operator } = binding.bindQuery(syntax.query, binding, scope);
      if (args.length > 0 && (syntax.mode === 'scalar' || !syntax.operator))
        doubt(binding, 'a row that is compared with a subquery', syntax.at);
      return { ...syntax, args, query: operator, at: placeOf(binding, syntax.at) };
    }
    default:
      return bindCall(syntax, scope, binding);
  }
}

function bindName({ path, at }: Name, scope: Scope, binding: Binding): Expression {
  const found = resolve(path, scope, binding);
  if (found) return found;
  const word = folded(path.join('.'));
  if (BARE_FUNCTIONS.has(word))
    return { ...named(word, sql`${word}`), isFunction: true, volatility: 'statement', at: placeOf(binding, at) };
  if (/(^|\.)(rowid|ctid|[xc]m(in|ax)|tableoid)$/.test(word)) return unknownValue(binding, word, at);
  const reason = `the name ${path.join('.')}`;
  // PostgreSQL takes `t.f` for `f(t)`.
  if (path.length > 1 && !isDuckDb(binding))
    binding.doubts.unshift({ reason, at: placeOf(binding, at), mayBeCall: true });
  return unknownValue(binding, reason, at);
}

/** The part of a struct at a path. */
const inside = (value: Expression, path: readonly string[]): Expression =>
  path.reduce(
    (whole, name): Call => ({ kind: 'call', name: 'field', form: [0, `.${ident(name)}`], args: [whole, text(name)] }),
    value,
  );

function resolve(path: readonly string[], scope: Scope | undefined, binding: Binding): Expression | undefined {
  if (!scope) return undefined;
  const [first = ''] = path;
  if (scope.locals?.some((name) => isNamed(binding, name, first))) return { kind: 'local', path: [...path] };
  const { ranges, fields } = scope.from;
  const fieldIn = (list: readonly Field[], name: string): Expression | undefined =>
    fieldCalled(binding, list, name)?.value;
  // The table may be written with its schema, and that with its database.
  for (const [at, name] of path.slice(1, 4).entries()) {
    for (const range of ranges.filter(({ alias }) => isNamed(binding, alias, path[at]))) {
      const value = fieldIn(range.fields, name) ?? range.lookUp?.(name, true);
      if (value) return inside(value, path.slice(at + 2));
    }
  }
  const own = path.length === 1 || isDuckDb(binding) ? fieldIn(fields, first) : undefined;
  const value = scope.item?.(first, own) ?? own;
  if (value) return inside(value, path.slice(1));
  const outer = resolve(path, scope.outer, binding);
  if (path.length > 1 && (outer || !isDuckDb(binding))) return outer;
  const row = path.length === 1 ? ranges.find(({ alias }) => isNamed(binding, alias, first))?.row : undefined;
  if (row || BARE_FUNCTIONS.has(folded(first))) return (isDuckDb(binding) ? row : outer) ?? row ?? outer;
  const open = ranges.filter(({ isOpen }) => isOpen);
  if (open.length + Number(outer !== undefined) > 1)
    return unknownValue(binding, `the name ${first}, which several tables may have`);
  for (const range of outer ? [] : ranges) {
    const found = range.lookUp?.(first, false);
    if (found) return inside(found, path.slice(1));
  }
  return outer;
}

function bindCall(written: SyntaxCall, scope: Scope, binding: Binding): Expression {
  const receiver = written.asMethod && (argumentsIn(written.asMethod)[0] as Name | undefined);
  const isMethod = receiver?.kind === 'name' && resolve(receiver.path, scope, binding) !== undefined;
  const {
    parameters,
    asMethod,
    isAggregate,
    oddity,
    selected = [],
    ...syntax
  } = isMethod ? (written.asMethod as SyntaxCall) : written;
  const facts =
    syntax.isFunction || /^\W+$/.test(syntax.name) ? binding.catalog.function(syntax.name, false) : { isBuiltIn: true };
  if (oddity ?? facts.oddity) doubt(binding, `${oddity ?? facts.oddity}`, syntax.at);
  for (const name of selected) {
    const called = binding.catalog.function(name, false);
    if (!called.isBuiltIn || called.isAggregate || called.isSetReturning)
      binding.doubts.unshift({
        reason: `.${name}, which may call ${name}()`,
        at: placeOf(binding, syntax.at),
        mayBeCall: called.volatility !== undefined,
      });
  }
  const isOverGroup = !syntax.isWindow && (isAggregate || facts.isAggregate || syntax.name === 'grouping');

  const inner: Scope = { ...scope, locals: parameters ? [...parameters, ...(scope.locals ?? [])] : scope.locals };
  // In an aggregate, a column always comes before an item of the same name.
  if (isOverGroup && scope.item) inner.item = (name, own) => (own ? undefined : scope.item?.(name, own));
  const { isBuiltIn, isSetReturning, volatility } = facts;
  const args = syntax.args.map((argument) => bindExpression(argument, inner, binding));
  const call: Call = { ...syntax, args, isBuiltIn, isSetReturning, volatility, at: placeOf(binding, syntax.at) };
  if (call.name === 'age' && isBuiltIn && args.length === 1)
    return sql`age(${bindName({ kind: 'name', path: ['current_date'], at: syntax.at ?? 0 }, { from: { ...scope.from, ranges: [], fields: [] } }, binding)}, ${args[0] as Expression})`;
  if (!syntax.isWindow && !isOverGroup) return call;
  const calls = syntax.isWindow ? scope.windows : ownerOf(call, scope).aggregates;
  return calls ? handedTo(calls, call, binding) : unknownValue(binding, `${call.name}() where it stands`, syntax.at);
}

/** An aggregate belongs to the innermost query whose columns it reads. */
function ownerOf(call: Call, scope: Scope): Scope {
  const read = scope.outer ? columnsReadBy(call.args) : [];
  for (let owner: Scope | undefined = scope; owner && read.length > 0; owner = owner.outer)
    if (columnsOf(owner.from.operator).some((id) => read.includes(id))) return owner;
  return scope;
}

function handedTo(calls: Calls, call: Call, { newId }: Binding): Expression {
  const key = keyOf(call);
  const { id } = calls.get(key) ?? { id: newId() };
  calls.set(key, { id, value: call });
  return column(id);
}

/** A pattern that JavaScript and DuckDB read alike. */
const isPlainPattern = (pattern: string): boolean =>
  /^[\w.*+^$|]+$/.test(pattern) && !/^[*+]|[*+|^$][*+]/.test(pattern);

/** The columns that a star stands for; undefined if they are not known. */
export function expandStar(star: Star, scope: Scope, binding: Binding): Field[] | undefined {
  const { qualifier, pattern, excluded, replaced, renamed } = star;
  const { from } = scope;
  const ranges = from.ranges.filter(({ alias }) => qualifier === undefined || isNamed(binding, alias, qualifier));
  const regex =
    pattern?.kind === 'constant' && pattern.type === 'text' && isPlainPattern(pattern.value)
      ? new RegExp(pattern.value)
      : undefined;
  if (ranges.length === 0 || ranges.some(({ isOpen }) => isOpen) || (pattern && !regex)) return undefined;
  const fields = qualifier === undefined ? from.fields : ranges.flatMap((range) => range.fields);
  for (const named of [...excluded, ...replaced, ...renamed]) binding.twins.noteLookUp(fields, named.column);
  const isMeant = (field: Field, { table, column: name }: Star['excluded'][number]): boolean =>
    isNamed(binding, field.name, name) &&
    (!table || from.ranges.some((range) => isNamed(binding, range.alias, table) && range.fields.includes(field)));
  const isNamedByWarehouse = fields.some(({ name }) => name === undefined);
  if (
    (regex && isNamedByWarehouse) ||
    ![...excluded, ...replaced].every((named) => fields.some((field) => isMeant(field, named)))
  )
    return undefined;
  return fields
    .filter((field) => !excluded.some((named) => isMeant(field, named)) && (regex?.test(field.name ?? '') ?? true))
    .map((field) => {
      const replacement = replaced.find((named) => isMeant(field, named));
      const name = renamed.find((named) => isMeant(field, named))?.name ?? field.name;
      return { name, value: replacement ? bindExpression(replacement.value, scope, binding) : field.value };
    });
}
