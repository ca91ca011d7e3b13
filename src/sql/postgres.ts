import { messageOf } from '../support/errors.js';
import { folded } from '../support/names.js';
import { SqlSyntaxError } from './errors.js';
import { POSTGRES_LEXIS, replaceInCode } from './lexer.js';
import { postgresExpression, postgresOrdering, withHoles } from './postgres-expressions.js';
import type { Fields } from './postgres-nodes.js';
import { fieldsAt, listAt, namesAt, unwrapped } from './postgres-nodes.js';
import type {
  Aliased,
  JoinSource,
  ParsedSql,
  Query,
  QueryBody,
  Select,
  Source,
  Syntax,
  TableReference,
  Template,
} from './syntax.js';
import { holeName, tableReferences, templateOf } from './syntax.js';

/** PostgreSQL's parse tree to a syntax tree, and its nodes back to SQL. */

async function statementsOf(sql: string): Promise<Fields[]> {
  const { parse } = await import('libpg-query');
  const { stmts = [] } = await parse(sql.trim() ? sql : ';').catch((error: unknown) => {
    const position = (error as { sqlDetails?: { cursorPosition?: number } }).sqlDetails?.cursorPosition ?? 0;
    throw new SqlSyntaxError(messageOf(error), [...sql].slice(0, position).join('').length);
  });
  return stmts.map(({ stmt }) => stmt as Fields);
}

/** Parses one SELECT, and refuses anything else. */
export async function parsePostgresQuery(sql: string): Promise<ParsedSql> {
  const [first, other] = await statementsOf(sql);
  const select = other ? undefined : first?.SelectStmt;
  const tree = JSON.stringify(select);
  if (!select || /"(intoClause|(Insert|Update|Delete|Merge)Stmt)":/.test(tree))
    throw new SqlSyntaxError('the SQL must be one SELECT statement');
  const syntax = queryOf(select as Fields);
  if (FOREIGN_COMPARISON.test(tree)) syntax.oddity ??= 'a comparison that is named with its schema';
  return { text: replaceInCode(sql, /;/g, () => ' ', POSTGRES_LEXIS), syntax };
}

/** Such as `operator(extensions.=)`. A refresh compares by the bare symbol, which may then mean something else. */
const FOREIGN_COMPARISON =
  /"(name|operName|useOp)":\[\{"String":\{"sval":"(?!pg_catalog")[^"]*"\}\},\{"String":\{"sval":"(=|<>|[<>]=?)"/;

const ALL_COLUMNS = [{ ResTarget: { val: { ColumnRef: { fields: [{ A_Star: {} }] } } } }];
const selectNode = (fields: Fields): Fields => ({ ...fields, limitOption: 'LIMIT_OPTION_DEFAULT', op: 'SETOP_NONE' });
const tableNode = (relname: string): Fields => ({ relname, inh: true, relpersistence: 'p' });

function queryOf(select: Fields): Query {
  const windows = listAt(select, 'windowClause').map((node) => fieldsAt(node, 'WindowDef'));
  const expression = (node: unknown): Syntax => postgresExpression(node as Fields, { windows, queryOf });
  const optional = (node: unknown): Syntax | undefined => (node ? expression(node) : undefined);
  const { ctes = [], recursive } = fieldsAt(select, 'withClause') as { ctes?: Fields[]; recursive?: boolean };
  const body = bodyOf(select, expression);
  const mode = select.limitOption === 'LIMIT_OPTION_WITH_TIES' ? 'ties' : undefined;
  return {
    ctes: ctes.map((node) => cteOf(node, recursive)),
    body,
    order: listAt(select, 'sortClause').map((node) => postgresOrdering(fieldsAt(node, 'SortBy'), expression)),
    limit:
      select.limitCount || select.limitOffset
        ? { count: optional(select.limitCount), offset: optional(select.limitOffset), mode }
        : undefined,
    oddity: oddityOf(select, ctes),
    native: select,
    at:
      body.kind === 'set'
        ? (body.branches[0]?.at ?? 0)
        : Number(fieldsAt(listAt(select, 'targetList')[0] ?? {}, 'ResTarget').location ?? 0),
  };
}

function oddityOf(select: Fields, ctes: readonly Fields[]): string | undefined {
  if (select.lockingClause) return 'a locking clause';
  const addsColumns = ctes
    .map((node) => fieldsAt(node, 'CommonTableExpr'))
    .some((cte) => cte.search_clause ?? cte.cycle_clause);
  if (addsColumns) return 'SEARCH or CYCLE';
  return Object.keys(select).every((field) => KNOWN_CLAUSE.test(field))
    ? undefined
    : 'a clause that Rowsmith does not know';
}

const KNOWN_CLAUSE =
  /^((with|distinct|from|where|group|having|window|sort)Clause|targetList|groupDistinct|valuesLists|limit(Count|Offset|Option)|op|all|[lr]arg)$/;

function cteOf(node: Fields, mayRecur = false): Query['ctes'][number] {
  const fields = fieldsAt(node, 'CommonTableExpr');
  const [name, columns] = [`${fields.ctename}`, namesAt(fields, 'aliascolnames')];
  const query = queryOf(fieldsAt(fieldsAt(fields, 'ctequery'), 'SelectStmt'));
  const [seed, step] = mayRecur && query.body.kind === 'set' ? query.body.branches : [];
  if (!seed || !step || !tableReferences(step).some(({ path }) => path.join('.') === name))
    return { name, columns, query };
  // A recursion can be printed only as a CTE.
  const native = selectNode({
    targetList: ALL_COLUMNS,
    fromClause: [{ RangeVar: tableNode(name) }],
    withClause: { ctes: [node], recursive: true },
  });
  return { name, columns, query: { ...query, body: { kind: 'recursion', name, columns, seed, step }, native } };
}

type Convert = (node: unknown) => Syntax;

function bodyOf(select: Fields, expression: Convert): QueryBody {
  if (select.larg) {
    const operator = folded(`${select.op}`.replace('SETOP_', '')) as 'union';
    return {
      kind: 'set',
      operator,
      isAll: select.all === true,
      branches: [select.larg as Fields, select.rarg as Fields].map(queryOf),
    };
  }
  if (select.valuesLists) {
    const rows = listAt(select, 'valuesLists').map((row) => listAt(fieldsAt(row, 'List'), 'items').map(expression));
    return { kind: 'values', rows, names: (rows[0] ?? []).map((_, index) => `column${index + 1}`) };
  }
  const [first, ...others] = listAt(select, 'fromClause').map((node) => sourceOf(node, expression));
  const crossed = (left: Source, right: Source): Source => ({
    kind: 'join',
    type: 'inner',
    left,
    right,
    using: [],
    columnAliases: [],
  });
  return {
    kind: 'select',
    items: listAt(select, 'targetList').map((node) => {
      const { name, val } = fieldsAt(node, 'ResTarget');
      return { value: expression(val), alias: (name as string | undefined) ?? impliedName(val as Fields).name };
    }),
    from: first && others.reduce(crossed, first),
    where: select.whereClause ? expression(select.whereClause) : undefined,
    groupBy: select.groupClause ? groupingOf(select, expression) : undefined,
    having: select.havingClause ? expression(select.havingClause) : undefined,
    distinct: select.distinctClause
      ? listAt(select, 'distinctClause')
          .filter((node) => Object.keys(node).length > 0)
          .map(expression)
      : undefined,
  };
}

/** The name of an output without an alias. A weak name, such as `case`, gives way to a cast's type. */
function impliedName(node: Fields): { name?: string; isWeak?: boolean } {
  const [type, fields] = unwrapped(node);
  switch (type) {
    case 'ColumnRef':
      return { name: listAt(fields, 'fields').at(-1)?.A_Star ? undefined : namesAt(fields, 'fields').at(-1) };
    case 'A_Indirection':
      return namesAt(fields, 'indirection').length > 0
        ? { name: namesAt(fields, 'indirection').at(-1) }
        : impliedName(fieldsAt(fields, 'arg'));
    case 'FuncCall':
      return { name: namesAt(fields, 'funcname').at(-1) };
    case 'CollateClause':
      return impliedName(fieldsAt(fields, 'arg'));
    case 'TypeCast':
    case 'CaseExpr': {
      const inner = impliedName(fieldsAt(fields, type === 'TypeCast' ? 'arg' : 'defresult'));
      return inner.name && !inner.isWeak
        ? inner
        : { name: namesAt(fieldsAt(fields, 'typeName'), 'names').at(-1) ?? 'case', isWeak: true };
    }
    case 'SubLink': {
      const { name, val } = fieldsAt(
        listAt(fieldsAt(fieldsAt(fields, 'subselect'), 'SelectStmt'), 'targetList')[0] ?? {},
        'ResTarget',
      );
      if (fields.subLinkType !== 'EXPR_SUBLINK')
        return { name: /^(EXISTS|ARRAY)/.exec(`${fields.subLinkType}`)?.[0].toLowerCase() };
      return { name: (name as string | undefined) ?? impliedName((val ?? {}) as Fields).name };
    }
    case 'MinMaxExpr':
    case 'SQLValueFunction':
      return { name: folded(`${fields.op}`).replace(/^(is|svfop)_|_n$/g, '') };
    default:
      return {
        name:
          fields.kind === 'AEXPR_NULLIF'
            ? 'nullif'
            : { CoalesceExpr: 'coalesce', A_ArrayExpr: 'array', RowExpr: 'row', GroupingFunc: 'grouping' }[type],
      };
  }
}

/** Spells out ROLLUP, CUBE and GROUPING SETS as lists of keys. */
function groupingOf(select: Fields, expression: Convert): Select['groupBy'] {
  const keys: Syntax[] = [];
  const keysOf = (node: Fields): number[] => {
    const row = fieldsAt(node, 'RowExpr');
    return row.row_format === 'COERCE_IMPLICIT_CAST'
      ? listAt(row, 'args').flatMap(keysOf)
      : [keys.push(expression(node)) - 1];
  };
  const setsOf = (node: Fields): number[][] => {
    if (!node.GroupingSet) return [keysOf(node)];
    const { kind } = fieldsAt(node, 'GroupingSet');
    const content = listAt(fieldsAt(node, 'GroupingSet'), 'content');
    if (kind === 'GROUPING_SET_SETS') return content.flatMap(setsOf);
    const parts = content.map(keysOf);
    if (kind === 'GROUPING_SET_CUBE')
      return parts.reduce<number[][]>((sets, part) => sets.flatMap((set) => [[...set, ...part], set]), [[]]);
    return Array.from({ length: parts.length + 1 }, (_, dropped) => parts.slice(0, parts.length - dropped).flat());
  };
  const sets = listAt(select, 'groupClause')
    .map(setsOf)
    .reduce((all, next) => all.flatMap((set) => next.map((more) => [...set, ...more])), [[]]);
  return { keys, sets, isDistinct: select.groupDistinct === true };
}

function sourceOf(node: Fields, expression: Convert): Source {
  const [type, fields] = unwrapped(node);
  const named = fieldsAt(fields, 'alias');
  const aliased: Aliased = { alias: named.aliasname as string | undefined, columnAliases: namesAt(named, 'colnames') };
  switch (type) {
    case 'RangeVar': {
      const path = [fields.catalogname, fields.schemaname, fields.relname].filter(
        (part) => part !== undefined,
      ) as string[];
      return { ...aliased, kind: 'table', path, isOnly: !fields.inh, native: fields, at: Number(fields.location ?? 0) };
    }
    case 'RangeSubselect':
      return {
        ...aliased,
        kind: 'subquery',
        isLateral: fields.lateral === true,
        query: queryOf(fieldsAt(fieldsAt(fields, 'subquery'), 'SelectStmt')),
      };
    case 'RangeFunction':
      return functionSourceOf(fields, aliased, expression);
    case 'RangeTableSample':
      return { kind: 'sample', source: sourceOf(fieldsAt(fields, 'relation'), expression) };
    case 'JoinExpr':
      return {
        ...aliased,
        kind: 'join',
        type: folded(`${fields.jointype}`.replace('JOIN_', '')) as JoinSource['type'],
        left: sourceOf(fieldsAt(fields, 'larg'), expression),
        right: sourceOf(fieldsAt(fields, 'rarg'), expression),
        on: fields.quals ? expression(fields.quals) : undefined,
        using: fields.isNatural ? 'natural' : namesAt(fields, 'usingClause'),
      };
    default:
      return {
        ...aliased,
        kind: 'unknown',
        what: type === 'JsonTable' ? 'JSON_TABLE' : 'XMLTABLE',
        args: withHoles(fields, expression).args,
      };
  }
}

function functionSourceOf(fields: Fields, aliased: Aliased, expression: Convert): Source {
  const calls = listAt(fields, 'functions').map((one) =>
    fieldsAt(listAt(fieldsAt(one, 'List'), 'items')[0] ?? {}, 'FuncCall'),
  );
  const names = calls.map((call) => folded(namesAt(call, 'funcname').at(-1) ?? ''));
  const { native, args } = withHoles({ ...fields, lateral: undefined }, expression, new Set(calls));
  const declared = listAt(fields, 'coldeflist').map((column) => `${fieldsAt(column, 'ColumnDef').colname}`);
  if (names.includes('')) return { ...aliased, kind: 'unknown', what: 'an expression in FROM', args };
  return {
    kind: 'function',
    alias: aliased.alias,
    columnAliases: declared.length > 0 ? declared : aliased.columnAliases,
    isComplete: declared.length > 0,
    names,
    form: JSON.stringify({ from: { RangeFunction: native } }),
    args,
    hasOrdinality: fields.ordinality === true,
    at: Number(calls[0]?.location ?? 0),
  };
}

/** The form of a query without its own CTEs, with a hole for each of these tables. */
export function postgresQueryForm({ native, body }: Query, tables: readonly TableReference[]): string {
  return JSON.stringify(
    { query: body.kind === 'recursion' ? native : { ...native, withClause: undefined } },
    (_, value: unknown) => {
      const index = tables.findIndex((table) => table.native === value);
      if (index < 0) return value;
      const { alias = { aliasname: tables[index]?.path.at(-1) } } = value as Fields;
      return { ...tableNode(holeName(index)), alias };
    },
  );
}

/** What may differ between two trees that mean the same. */
const SPELLING = /^(location|\w+_(start|end)|name_location|funcformat|row_format)$/;

/** The same text for any two trees that differ only in spelling. */
const meaningOf = (tree: unknown): string =>
  JSON.stringify(tree, (field, value: unknown) => {
    if (SPELLING.test(field)) return undefined;
    if (Array.isArray(value)) return value.filter((part: Fields) => fieldsAt(part, 'String').sval !== 'pg_catalog');
    return typeof value === 'object' && value !== null
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  });

/** Prints forms. The printer is not PostgreSQL's own, so each result is parsed again; one that differs is undefined. */
export async function printPostgresForms(forms: readonly string[]): Promise<(Template | undefined)[]> {
  const { deparseSync } = await import('pgsql-deparser');
  const print = async (form: string): Promise<Template | undefined> => {
    const { query, from, ...val } = JSON.parse(form) as Fields;
    const select =
      query ??
      selectNode(from ? { targetList: ALL_COLUMNS, fromClause: [from] } : { targetList: [{ ResTarget: { val } }] });
    const sql = deparseSync({ SelectStmt: select } as Parameters<typeof deparseSync>[0], { pretty: false });
    const [again] = await statementsOf(sql);
    if (meaningOf(again?.SelectStmt) !== meaningOf(select)) return undefined;
    return templateOf(query ? sql : sql.replace(from ? /^SELECT \* FROM / : /^SELECT /, ''));
  };
  return Promise.all(forms.map((form) => print(form).catch(() => undefined)));
}
