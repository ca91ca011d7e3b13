import { folded } from '../support/names.js';
import type { Fields } from './postgres-nodes.js';
import { fieldsAt, listAt, namesAt, unwrapped } from './postgres-nodes.js';
import type { Constant, OrderingOf, Query, Role, Syntax, SyntaxCall } from './syntax.js';
import { holeName } from './syntax.js';

/** The expressions of PostgreSQL's parse tree. */

interface Surroundings {
  /** Those of the WINDOW clause. */
  windows: readonly Fields[];
  queryOf(select: Fields): Query;
}

/** The nodes that have a value. Any other node is part of how one of these is written. */
const EXPRESSION =
  /^(A_(Const|Expr|ArrayExpr|Indirection)|(Column|Param)Ref|FuncCall|TypeCast|(Bool|Case|Coalesce|MinMax|Row|Xml)Expr|(Null|Boolean)Test|SubLink|CollateClause|SQLValueFunction|GroupingFunc|XmlSerialize|Json(\w+(Constructor|Agg)|IsPredicate|(Parse|Scalar|Serialize|Func)Expr))$/;

const ROLES: Record<string, Role | undefined> = {
  agg_filter: 'filter',
  agg_order: 'order',
  orderClause: 'order',
  partitionClause: 'partition',
  startOffset: 'other',
  endOffset: 'other',
};

/** A copy of a node's fields with a hole for each expression in them, other than those in `kept`, and without locations. */
export function withHoles(
  fields: Fields,
  convert: (node: Fields) => Syntax,
  kept?: ReadonlySet<Fields>,
): { native: Fields; args: Syntax[]; roles: Role[] } {
  const [args, roles]: [Syntax[], Role[]] = [[], []];
  const copy = (value: unknown, role: Role | undefined): unknown => {
    if (Array.isArray(value)) return value.map((entry) => copy(entry, role));
    if (typeof value !== 'object' || value === null) return value;
    const [type, inner] = unwrapped(value as Fields);
    if (role && EXPRESSION.test(type) && !kept?.has(inner)) {
      roles.push(role);
      return { ColumnRef: { fields: [{ String: { sval: holeName(args.push(convert(value as Fields)) - 1) } }] } };
    }
    const copied: Fields = {};
    for (const [field, child] of Object.entries(value)) {
      if (!/location$|(list)_(start|end)$/.test(field))
        copied[field] = copy(child, field === 'typeName' ? undefined : role && (ROLES[field] ?? role));
    }
    return copied;
  };
  return { native: copy(fields, 'argument') as Fields, args, roles };
}

export function postgresOrdering(sort: Fields, convert: (node: unknown) => Syntax): OrderingOf<Syntax> {
  const way = sort.useOp ? `using ${namesAt(sort, 'useOp').at(-1)}` : /ASC|DESC/.exec(`${sort.sortby_dir}`)?.[0];
  const nulls = /FIRST|LAST/.exec(`${sort.sortby_nulls}`)?.[0];
  return { value: convert(sort.node), direction: folded([way, nulls && `nulls ${nulls}`].filter(Boolean).join(' ')) };
}

export function postgresExpression(node: Fields, around: Surroundings): Syntax {
  const [type, fields] = unwrapped(node);
  const at = Number(fields.location ?? 0);
  const convert = (child: Fields): Syntax => postgresExpression(child, around);
  if (type === 'ColumnRef') {
    const path = namesAt(fields, 'fields');
    const isStar = listAt(fields, 'fields').at(-1)?.A_Star;
    return isStar
      ? { kind: 'star', qualifier: path.at(-1), excluded: [], replaced: [], renamed: [] }
      : { kind: 'name', path, at };
  }
  if (type === 'SubLink') {
    const mode = ({ EXISTS: 'exists', ARRAY: 'array', ANY: 'any', ALL: 'all' } as const)[
      `${fields.subLinkType}`.replace('_SUBLINK', '')
    ];
    return {
      kind: 'subquery',
      mode: mode ?? 'scalar',
      operator: fields.testexpr ? (namesAt(fields, 'operName').at(-1) ?? '=') : undefined,
      args: fields.testexpr ? [convert(fields.testexpr as Fields)] : [],
      query: around.queryOf(fieldsAt(fieldsAt(fields, 'subselect'), 'SelectStmt')),
      at,
    };
  }
  const constant = type === 'A_Const' ? constantOf(fields) : undefined;
  if (constant) return constant;

  const { native, args, roles } = withHoles(plainlyWritten(type, fields, around), convert);
  const name = callName(type, fields);
  const call: SyntaxCall = {
    kind: 'call',
    name,
    form: JSON.stringify({ [type]: native }),
    args,
    roles: roles.some((role) => role !== 'argument') ? roles : undefined,
    isFunction: type === 'FuncCall' || type === 'SQLValueFunction',
    isDistinct: fields.agg_distinct === true,
    isWindow: (fields.over ?? fieldsAt(fields, 'constructor').over) !== undefined,
    isAggregate: /^Json\w+Agg$/.test(type) || fields.agg_within_group === true,
    target:
      type === 'TypeCast' ? namesAt(fieldsAt(fields, 'typeName'), 'names').at(-1) : namesAt(fields, 'collname').at(-1),
    at,
  };
  if (type === 'A_Indirection')
    call.selected = listAt(fields, 'indirection').flatMap((part) =>
      part.String ? `${fieldsAt(part, 'String').sval}` : [],
    );
  const isExpanded =
    listAt(fields, 'indirection').some((part) => part.A_Star) ||
    (name === 'row' && args.some(({ kind }) => kind === 'star'));
  if (isExpanded) call.oddity = 'a row that is expanded with .*';
  if (fields.named_args || type === 'JsonArrayQueryConstructor' || (/^Json\w+Agg$/.test(type) && call.isWindow))
    call.oddity = 'an XML or JSON constructor';
  return call;
}

function constantOf(fields: Fields): Constant | undefined {
  const constant = (type: Constant['type'], value: unknown): Constant => ({
    kind: 'constant',
    type,
    value: `${value}`,
  });
  if (fields.isnull) return constant('null', null);
  if (fields.ival) return constant('number', fieldsAt(fields, 'ival').ival ?? 0);
  if (fields.fval) return constant('number', fieldsAt(fields, 'fval').fval);
  if (fields.boolval) return constant('boolean', fieldsAt(fields, 'boolval').boolval === true);
  return fields.sval ? constant('text', fieldsAt(fields, 'sval').sval ?? '') : undefined;
}

const KINDS: Record<string, string | undefined> = {
  AEXPR_NOT_DISTINCT: 'is not distinct from',
  AEXPR_DISTINCT: 'is distinct from',
  AEXPR_NULLIF: 'nullif',
  AEXPR_BETWEEN: 'between',
};

function callName(type: string, fields: Fields): string {
  const symbol = namesAt(fields, 'name').at(-1) ?? '';
  switch (type) {
    case 'FuncCall':
      return folded(namesAt(fields, 'funcname').at(-1) ?? '');
    case 'A_Expr':
      if (/^AEXPR_(OP|I?LIKE|SIMILAR)$/.test(`${fields.kind}`)) return symbol;
      return fields.kind === 'AEXPR_IN' && symbol === '='
        ? 'in'
        : (KINDS[`${fields.kind}`] ?? folded(`${fields.kind} ${symbol}`));
    case 'BoolExpr':
      return folded(`${fields.boolop}`.replace('_EXPR', ''));
    case 'SQLValueFunction':
      return folded(`${fields.op}`).replace(/^svfop_|_n$/g, '');
    case 'CaseExpr':
      return fields.arg ? 'case of' : 'case';
    default:
      return (
        { TypeCast: 'cast', CollateClause: 'collate', RowExpr: 'row', GroupingFunc: 'grouping' }[type] ??
        folded(type.replace(/^A_|Expr$/g, ''))
      );
  }
}

/** Special syntax wants constants or certain calls where a hole would stand, and a window's name means nothing elsewhere. */
function plainlyWritten(type: string, fields: Fields, { windows }: Surroundings): Fields {
  if (type === 'A_Expr' && /LIKE|SIMILAR/.test(`${fields.kind}`)) return { ...fields, kind: 'AEXPR_OP' };
  if (type === 'RowExpr') return { ...fields, row_format: 'COERCE_EXPLICIT_CALL' };
  if (type !== 'FuncCall') return fields;
  const spelledOut = ({ name, refname, ...own }: Fields, isDefinition = false): Fields => {
    const base = windows.find((window) => window.name === (isDefinition ? refname : (name ?? refname)));
    if (!base) return own;
    return name && !isDefinition ? spelledOut(base, true) : { ...spelledOut(base, true), ...own };
  };
  return {
    ...fields,
    funcformat: 'COERCE_EXPLICIT_CALL',
    ...(fields.over ? { over: spelledOut(fields.over as Fields) } : {}),
  };
}
