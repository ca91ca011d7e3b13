import { existsSync } from 'node:fs';
import { type Connection, withConnection } from '../../../engine/duckdb/session.js';
import { describe, materialize, type Relation, rootedAt, type StoredRelation } from '../../../engine/frame/relation.js';
import { jsonLinesSql } from '../../../engine/json/output.js';
import { withoutComments } from '../../../engine/sql/lexer.js';
import { GIVES_ROWS } from '../../../engine/sql/split.js';
import { QueryError } from '../../../support/errors.js';
import { uninterrupted, warn } from '../../../support/scope.js';
import type { Reader } from '../../interface.js';
import {
  type Console,
  type StatementResult,
  type TableName,
  tableLabel,
  tableSql,
  type Warehouse,
} from '../../interface.js';
import { missingTable } from '../../metadata/managed-tables.js';
import { checkFormat, migrate } from '../../metadata/migrations.js';
import type { Transaction } from '../../transaction.js';
import { withAttached } from './lock.js';
import { explainingDialect, FUNCTIONS } from './postgres-functions.js';
import { explainStorage, forgiveCheckpoint } from './storage.js';
import { columnsOf, transactionOn } from './transaction.js';

export class DuckDbWarehouse implements Warehouse {
  readonly label: string;

  constructor(path: string) {
    this.label = path;
  }

  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.#connected(false, async (connection) => {
      await connection.run('begin');
      await migrate(connection, this.label, FUNCTIONS);
      const result = await work(transactionOn(connection));
      // COMMIT after a failed statement would succeed and roll back; this fails instead.
      await connection.run('select 1');
      await uninterrupted(() => connection.run('commit')).catch((error) => forgiveCheckpoint(error, this.label));
      return result;
    });
  }

  read<T>(work: (reader: Reader) => Promise<T>): Promise<T> {
    return this.#connected(true, async (connection) =>
      work({
        format: await checkFormat(connection, this.label),
        run: (sql) => connection.run(sql),
        rows: (sql) => connection.rows(sql),
        columns: (table) => columnsOf(connection, table),
      }),
    );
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
      // A warehouse that is not there yet is read as an empty one in memory, which can be set up too.
      if (readOnly && existsSync(this.label)) await checkFormat(connection, this.label);
      else {
        await connection.run('begin');
        await migrate(connection, this.label, FUNCTIONS);
        await connection.run('commit');
      }
      const result = await work({
        execute: (sql) =>
          explainingDialect(sql, (text) => execute(connection, text)).catch((error) => {
            forgiveCheckpoint(error, this.label);
            return { message: 'done' };
          }),
      });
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
        return work(connection, catalog).catch((error) => Promise.reject(explainStorage(error)));
      }),
    );
  }
}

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
