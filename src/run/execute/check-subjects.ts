import { parseQuery } from '../../engine/duckdb/parse.js';
import { engine } from '../../engine/duckdb/session.js';
import { bindExpression, project } from '../../engine/frame/operations.js';
import { query } from '../../engine/frame/query.js';
import type { Relation, StoredRelation } from '../../engine/frame/relation.js';
import { columnNamed, hidesRowid, refuseChanges } from '../../engine/frame/relation.js';
import { jsonLinesSql } from '../../engine/json/output.js';
import type { Unpublished } from '../../models/build-state.js';
import type { Model } from '../../models/model.js';
import { tableAt, withVarsAsLiterals, withVarsTyped } from '../../models/model.js';
import { withoutComments } from '../../sql/lexer.js';
import { ident } from '../../sql/quote.js';
import { replaceTables } from '../../sql/replace-tables.js';
import { tableReferences } from '../../sql/syntax.js';
import { refuseConfusedWords } from '../../sql/twins.js';
import { folded } from '../../support/names.js';
import { currentScope } from '../../support/scope.js';
import type { TableName, Warehouse } from '../../warehouse/interface.js';
import { tableSql } from '../../warehouse/interface.js';
import { tableId } from '../../warehouse/table-id.js';
import type { CheckSubject, Expectations } from './checks.js';
import { namesOwnRows, runChecks } from './checks.js';

/** The two places where checks run: the scratch database for a step's rows, and the warehouse for a model's. */

/** On one line, so that it can be copied. */
const oneLine = (sql: string): string =>
  withoutComments(sql)
    .trim()
    .replace(/\s*\n\s*/g, ' ');

/** A step's rows are gone when it has failed, so its query is one for a `sql` step. */
export function rowsInScratch(step: string, relation: StoredRelation, warehouse: Warehouse): CheckSubject {
  refuseChanges(relation, 'expect');
  return {
    database: engine,
    columns: relation.columns,
    source: relation.table,
    rows: relation.rows,
    rowNumber: hidesRowid(relation.columns) ? undefined : 'rowid + 1',
    lines: async (sql) => (await engine.rows<{ line: string }>(await jsonLinesSql(sql))).map(({ line }) => line),
    expression: async (sql) => (await bindExpression(relation, sql)).sql,
    async query(sql) {
      const parsed = await parseQuery(sql);
      const paths = tableReferences(parsed.syntax)
        .map(({ path }) => path)
        .filter((path) => !namesOwnRows(path, step));
      const over = (tables: Relation[]): Promise<Relation> =>
        query(parsed, (path) =>
          namesOwnRows(path, step) ? relation : tables[paths.findIndex((other) => other.join() === path.join())],
        );
      return (
        await (paths.length > 0
          ? warehouse.query(
              paths.map((path) => tableAt(path, '')),
              over,
            )
          : over([]))
      ).sql;
    },
    async values(table, column) {
      const only = async ([whole]: Relation[]): Promise<Relation> => {
        const { name } = columnNamed(whole as Relation, column);
        return project(whole as Relation, [[name, name]]);
      };
      return (await warehouse.query([{ ...table, need: { columns: new Set([folded(column)]) } }], only)).sql;
    },
    runnable: (sql) => `with this as (select * from ${ident(step)}) select * from (${oneLine(sql)}) as found`,
  };
}

export function rowsInWarehouse(
  step: string,
  model: Pick<Model, 'table' | 'searchSchema'> & { query: Pick<Model['query'], 'text'> },
  { site, source, columns, rows, unchecked }: Unpublished,
): CheckSubject {
  const { dialect } = site;
  const isOwn = (table: TableName): boolean => tableId(table, dialect) === tableId(model.table, dialect);
  const withVars = (sql: string): string => withVarsAsLiterals(sql, currentScope().vars, dialect);
  const unconfused = (sql: string): string => {
    if (dialect.name === 'duckdb') refuseConfusedWords(sql, [columns]);
    return sql;
  };
  return {
    database: site,
    columns,
    source,
    unchecked,
    rows,
    lines: (sql) => site.lines(sql),
    expression(sql) {
      const value = `(${withVars(unconfused(sql))}\n)`;
      return withVarsTyped(site, value, () => `select ${value} from ${source} as this`);
    },
    query: async (sql) =>
      withVarsTyped(
        site,
        replaceTables(await dialect.parse(withVars(unconfused(sql))), (path) =>
          namesOwnRows(path, step) || isOwn(tableAt(path, model.searchSchema)) ? source : undefined,
        ),
      ),
    values: async (table, column) =>
      `select ${ident(column)} from ${isOwn(table) ? source : tableSql(table)} as related`,
    // The rows that failed were never published, so they are made again.
    runnable: (sql) => `with this as (${oneLine(model.query.text)}) select * from (${oneLine(withVars(sql))}) as found`,
  };
}

export function checkPublished(warehouse: Warehouse, step: string, model: Model, expect: Expectations): Promise<void> {
  return warehouse.rehearse(async (site) => {
    const source = tableSql(model.table);
    const columns = await site.describe(`select * from ${source}`);
    await runChecks(rowsInWarehouse(step, model, { site, source, columns, hasPassed: false }), expect);
  });
}
