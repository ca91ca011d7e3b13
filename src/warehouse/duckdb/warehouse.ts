import { DataError, QueryError } from '../../engine/errors.js';
import { jsonLinesSql } from '../../engine/json/output.js';
import {
  type Column,
  describe,
  materialize,
  type Relation,
  rootedAt,
  type StoredRelation,
} from '../../engine/relation.js';
import { warn } from '../../engine/scope.js';
import { type Connection, hasRows, withConnection } from '../../engine/session.js';
import { ident, literal } from '../../engine/sql.js';
import { changesValue, convert } from '../../engine/types.js';
import { suggest } from '../../engine/words.js';
import { checkFormat, migrate } from '../format.js';
import { withoutComments } from '../statements.js';
import {
  type Console,
  type StatementResult,
  type TableName,
  type Transaction,
  tableLabel,
  tableSql,
  type Warehouse,
} from '../warehouse.js';
import { withAttached } from './lock.js';

export class DuckDbWarehouse implements Warehouse {
  readonly label: string;

  constructor(path: string) {
    this.label = path;
  }

  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.#connected(false, async (connection) => {
      await connection.run('begin');
      await migrate(connection, this.label);
      const result = await work(transactionOn(connection));
      // COMMIT after a failed statement would succeed and roll back; this fails instead.
      await connection.run('select 1; commit');
      return result;
    });
  }

  query(tables: readonly TableName[], build: (tables: Relation[]) => Promise<Relation>): Promise<StoredRelation> {
    return this.#connected(true, async (connection, catalog) => {
      await checkFormat(connection, this.label);
      const relations: Relation[] = [];
      for (const table of tables) {
        if (!(await columnsOf(connection, table))) throw await missingTable(connection, table);
        relations.push(rootedAt(tableLabel(table), await describe(`select * from ${catalog}.${tableSql(table)}`)));
      }
      return materialize(await build(relations));
    });
  }

  console<T>(work: (console: Console) => Promise<T>, { readOnly }: { readOnly: boolean }): Promise<T> {
    return this.#connected(readOnly, async (connection) => {
      await checkFormat(connection, this.label);
      const result = await work({ execute: (sql) => execute(connection, sql) });
      const wasOpen = await connection.run('rollback').then(
        () => true,
        () => false,
      );
      if (wasOpen) warn('a transaction was begun and not committed, so it was rolled back');
      return result;
    });
  }

  #connected<T>(readOnly: boolean, work: (connection: Connection, catalog: string) => Promise<T>): Promise<T> {
    return withAttached(this.label, readOnly, (catalog) =>
      withConnection(async (connection) => {
        await connection.run(`use ${catalog}`);
        return work(connection, catalog);
      }),
    );
  }
}

async function columnsOf(connection: Connection, { schema, name }: TableName): Promise<Column[] | undefined> {
  const columns = await connection.rows<Column>(`
    select column_name as name, data_type as type
    from duckdb_columns()
    where database_name = current_database()
      and lower(schema_name) = lower(${literal(schema)}) and lower(table_name) = lower(${literal(name)})
    order by column_index`);
  return columns.length > 0 ? columns : undefined;
}

async function missingTable(connection: Connection, table: TableName): Promise<DataError> {
  const tables = await connection.rows<{ label: string }>(`
    select table_schema || '.' || table_name as label
    from information_schema.tables
    where table_catalog = current_database() and table_schema <> 'rowsmith'`);
  const hint =
    suggest(
      tableLabel(table),
      tables.map(({ label }) => label),
    ) ?? 'Load it first.';
  return new DataError(`the warehouse has no table ${tableLabel(table)}`, { hint });
}

function transactionOn(connection: Connection): Transaction {
  return {
    mostNameBytes: 1024,
    run: (sql) => connection.run(sql),
    rows: (sql) => connection.rows(sql),
    typeSql: (type) => type,
    columns: (table) => columnsOf(connection, table),
    stage: async ({ sql }) => `(${sql})`,
    changeType: async (table, column, type) => {
      const name = ident(column.name);
      await connection.run(
        `alter table ${tableSql(table)} alter column ${name} type ${type} using ${convert(name, column.type, type)}`,
      );
    },
    wouldChange: (table, column, type) =>
      hasRows(`from ${tableSql(table)} where ${changesValue(ident(column.name), column.type, type)}`, connection),
  };
}

const GIVES_ROWS = /^[(\s]*(select|with|from|values|table|describe|show|summarize|pivot|unpivot)\b/i;

async function execute(connection: Connection, sql: string): Promise<StatementResult> {
  const text = withoutComments(sql).trim();
  if (GIVES_ROWS.test(text)) {
    const columns = await connection.types(text).catch((error: unknown) => {
      // Not every such statement can be nested, as `with ... delete` cannot.
      if (!(error instanceof QueryError && error.message.startsWith('Parser Error'))) throw error;
    });
    const database = { types: async () => columns ?? [] };
    if (columns)
      return { columns: columns.map(({ name }) => name), lines: connection.texts(await jsonLinesSql(text, database)) };
  }
  const rows = await connection.rows<Record<string, unknown>>(sql);
  const columns = Object.keys(rows[0] ?? {});
  if (columns.length === 0) return { message: 'done' };
  if (columns.join() === 'Count') return { message: `done, rows: ${rows[0]?.Count}` };
  return {
    columns,
    lines: (async function* () {
      yield rows.map((row) => JSON.stringify(row));
    })(),
  };
}
