import { messageOf } from '../../support/errors.js';
import { nodesAt } from '../lineage/expression.js';
import { POSTGRES_LEXIS, replaceInCode } from './lexer.js';
import type { ParsedSql, SyntaxNode } from './parse.js';
import { SqlSyntaxError } from './parse.js';

/**
 * Parses with PostgreSQL's own grammar, and gives the tree in the shape of DuckDB's, so that one analysis finds tables
 * and lineage in both. Only what that analysis reads is carried over.
 */

/** A node is an object with one key, its type. Those below a field of a fixed type come without it. */
type Fields = Record<string, unknown>;

const fieldsAt = (fields: Fields, name: string): Fields => (fields[name] ?? {}) as Fields;
const listAt = (fields: Fields, name: string): Fields[] => (fields[name] ?? []) as Fields[];
const namesAt = (fields: Fields, name: string): string[] =>
  listAt(fields, name).flatMap((node) => (node.String ? `${fieldsAt(node, 'String').sval}` : []));
const orUnset = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

/** Parses one SELECT, and refuses anything else. */
export async function parsePostgresQuery(sql: string): Promise<ParsedSql> {
  const { parse } = await import('libpg-query');
  const { stmts = [] } = await parse(sql.trim() ? sql : ';').catch((error: unknown) => {
    const position = (error as { sqlDetails?: { cursorPosition?: number } }).sqlDetails?.cursorPosition ?? 0;
    throw new SqlSyntaxError(messageOf(error), [...sql].slice(0, position).join('').length);
  });
  const select = stmts.length === 1 ? (stmts[0]?.stmt as Fields | undefined)?.SelectStmt : undefined;
  if (!select || /"(intoClause|(Insert|Update|Delete|Merge)Stmt)":/.test(JSON.stringify(select)))
    throw new SqlSyntaxError('the SQL must be one SELECT statement');
  return { text: replaceInCode(sql, /;/g, () => ' ', POSTGRES_LEXIS), tree: query(select as Fields) };
}

function query(select: Fields): SyntaxNode {
  const { ctes = [], recursive } = fieldsAt(select, 'withClause') as { ctes?: Fields[]; recursive?: boolean };
  const map = ctes.map((node) => cte(fieldsAt(node, 'CommonTableExpr'), recursive));
  const { withClause, targetList, fromClause, whereClause, valuesLists, larg, rarg, ...clauses } = select;
  const shared = { cte_map: { map: orUnset(map) }, clauses: below(clauses) };
  if (larg) {
    const children = [query(larg as Fields), query(rarg as Fields)];
    return { ...shared, type: 'SET_OPERATION_NODE', setop_type: `${select.op}`.replace('SETOP_', ''), children };
  }
  if (valuesLists) {
    const values = listAt(select, 'valuesLists').map((row) => listAt(fieldsAt(row, 'List'), 'items').map(expression));
    return {
      ...shared,
      type: 'SELECT_NODE',
      select_list: [{ class: 'STAR' }],
      from_table: { type: 'EXPRESSION_LIST', values },
    };
  }
  const [first = { type: 'EMPTY' }, ...others] = listAt(select, 'fromClause').map(source);
  return {
    ...shared,
    type: 'SELECT_NODE',
    select_list: listAt(select, 'targetList').map((node) => {
      const { name, val } = fieldsAt(node, 'ResTarget');
      const value = expression(val as Fields);
      return { ...value, alias: (name as string | undefined) ?? impliedName(value) };
    }),
    from_table: others.reduce((left, right) => ({ type: 'JOIN', join_type: 'INNER', left, right }), first),
    where_clause: whereClause && expression(whereClause as Fields),
  };
}

/** An output without an alias is named after its function, or after the column under its cast. */
function impliedName(value: SyntaxNode): string | undefined {
  if (value.class !== 'CAST') return value.is_operator ? undefined : value.function_name;
  const child = value.child as SyntaxNode;
  return child.column_names?.at(-1) ?? impliedName(child);
}

function cte(fields: Fields, isRecursive = false): { key: string; value: SyntaxNode } {
  const key = `${fields.ctename}`;
  const aliases = orUnset(namesAt(fields, 'aliascolnames'));
  const body = query(fieldsAt(fieldsAt(fields, 'ctequery'), 'SelectStmt'));
  const [left, right] = isRecursive ? nodesAt(body, 'children') : [];
  const node = right
    ? { type: 'RECURSIVE_CTE_NODE', cte_name: key, aliases, cte_map: body.cte_map, left, right }
    : body;
  return { key, value: { aliases, query_node: node } };
}

function source(node: Fields): SyntaxNode {
  const [type, fields] = Object.entries(node)[0] as [string, Fields];
  const named = fieldsAt(fields, 'alias');
  const alias = {
    alias: named.aliasname as string | undefined,
    column_name_alias: orUnset(namesAt(named, 'colnames')),
  };
  switch (type) {
    case 'RangeVar': {
      const { catalogname, schemaname, relname, location = 0 } = fields as Record<string, string | undefined>;
      const name = { catalog_name: catalogname, schema_name: schemaname, table_name: relname };
      return { ...alias, ...name, type: 'BASE_TABLE', query_location: Number(location) };
    }
    case 'RangeSubselect':
      return {
        ...alias,
        type: 'SUBQUERY',
        subquery: { node: query(fieldsAt(fieldsAt(fields, 'subquery'), 'SelectStmt')) },
      };
    case 'RangeFunction': {
      const [call, ...more] = listAt(fields, 'functions').map((one) =>
        expression(listAt(fieldsAt(one, 'List'), 'items')[0] ?? {}),
      );
      return { ...alias, alias: alias.alias ?? call?.function_name, type: 'TABLE_FUNCTION', function: call, more };
    }
    case 'RangeTableSample':
      return source(fieldsAt(fields, 'relation'));
    case 'JoinExpr':
      return {
        ...alias,
        type: 'JOIN',
        join_type: `${fields.jointype}`.replace('JOIN_', ''),
        ref_type: fields.isNatural ? 'NATURAL' : 'REGULAR',
        using_columns: namesAt(fields, 'usingClause'),
        left: source(fieldsAt(fields, 'larg')),
        right: source(fieldsAt(fields, 'rarg')),
        condition: fields.quals && expression(fields.quals as Fields),
      };
    default:
      return { ...alias, type, children: below(fields) };
  }
}

const call = (path: readonly string[], operands: readonly unknown[], rest: SyntaxNode): SyntaxNode => ({
  class: 'FUNCTION',
  function_name: path.at(-1),
  qualified_name: { path: path.slice(-1) },
  arguments: operands.flatMap(below).map((operand) => ({ expression: operand })),
  ...rest,
});

function expression(node: Fields): SyntaxNode {
  const [type, fields] = (Object.entries(node)[0] ?? ['', {}]) as [string, Fields];
  switch (type) {
    case 'ColumnRef': {
      const names = namesAt(fields, 'fields');
      if (listAt(fields, 'fields').at(-1)?.A_Star) return { class: 'STAR', relation_name: names.at(-1) };
      return { class: 'COLUMN_REF', column_names: names, query_location: Number(fields.location ?? 0) };
    }
    case 'A_Const':
      return { class: 'CONSTANT', literal: { text: fieldsAt(fields, 'sval').sval } };
    case 'TypeCast':
      return { class: 'CAST', child: expression(fieldsAt(fields, 'arg')) };
    case 'A_Expr':
      return call(namesAt(fields, 'name'), [fields.lexpr, fields.rexpr], { is_operator: true });
    case 'FuncCall': {
      const { funcname, args, ...clauses } = fields;
      return call(namesAt(fields, 'funcname'), [args], { clauses: below(clauses) });
    }
    case 'SubLink':
      return {
        class: 'SUBQUERY',
        subquery_type: `${fields.subLinkType}`.replace('_SUBLINK', ''),
        subquery: { node: query(fieldsAt(fieldsAt(fields, 'subselect'), 'SelectStmt')) },
        child: fields.testexpr && expression(fields.testexpr as Fields),
      };
    default:
      return { class: 'OPERATOR', children: below(fields) };
  }
}

/** The expressions anywhere below a value. */
function below(value: unknown): SyntaxNode[] {
  if (typeof value !== 'object' || value === null) return [];
  const isNode = !Array.isArray(value) && /^[A-Z]/.test(Object.keys(value)[0] ?? '');
  return isNode ? [expression(value as Fields)] : Object.values(value).flatMap(below);
}
