import { uniqueName } from '../../../engine/duckdb/scratch.js';
import type { Connection } from '../../../engine/duckdb/session.js';
import { engine, hasRows } from '../../../engine/duckdb/session.js';
import { describe } from '../../../engine/frame/relation.js';
import { jsonLinesSql } from '../../../engine/json/output.js';
import { ident, literal } from '../../../engine/sql/quote.js';
import { isFloat } from '../../../engine/types/rules.js';
import { defer } from '../../../support/scope.js';
import type { TableName } from '../../interface.js';
import { tableSql } from '../../interface.js';
import { recordsOf } from '../../metadata/managed-tables.js';
import type { BuildSite, QuerySite } from '../../model-site.js';
import { DUCKDB_DIALECT } from '../dialects.js';
import { DuckDbCatalog, describeQuery } from './catalog.js';
import type { ChangeRecorder } from './change-records.js';
import type { Attachment } from './lock.js';
import { explainingDialect } from './postgres-functions.js';
import { searchIn, UNNAMED_INDEX } from './transaction.js';

/** Models on DuckDB. The file has one user at a time, so one transaction is both the snapshot and the publishing. */

export function querySiteOn(connection: Connection, attachment: Attachment, hasModelTables: boolean): QuerySite {
  const catalog = new DuckDbCatalog(connection, attachment);
  return {
    dialect: DUCKDB_DIALECT,
    hasModelTables,
    memo: attachment.memo,
    run: (sql) => connection.run(sql),
    rows: (sql) => connection.rows(sql),
    async objects(tables) {
      const objects = [];
      for (const table of tables) objects.push(await catalog.object(table));
      return objects;
    },
    functions: (names) => catalog.functions(names),
    describe: (sql) => explainingDialect(sql, (text) => describeQuery(connection, text)),
    async tryDescribe(sql) {
      await connection.run("set current_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'");
      return describeQuery(connection, sql);
    },
    lines: async (sql) =>
      (await connection.rows<{ line: string }>(await jsonLinesSql(sql, connection))).map(({ line }) => line),
    async fetch(sql) {
      const table = `memory.main.${uniqueName('scratch')}`;
      defer(() => engine.run(`drop table if exists ${table}`));
      await connection.run(`create table ${table} as ${sql}`);
      return describe(`select * from ${table}`);
    },
    settled: (value, { type }) => (isFloat(type) ? `printf('%.11e', cast(${value} as double) + 0)` : value),
    async searchIn(schema) {
      if (schema === DUCKDB_DIALECT.defaultSchema) return;
      const exists = await hasRows(
        `from duckdb_schemas() where database_name = current_database() and lower(schema_name) = lower(${literal(schema)})`,
        connection,
      );
      attachment.spare = undefined;
      if (exists) await searchIn(connection, schema);
    },
    async defineMacro(statement) {
      attachment.spare = undefined;
      catalog.forgetFunctions();
      await explainingDialect(statement, (sql) => connection.run(sql.replace(/^create or replace /, '$&temp ')));
    },
    rowIdentity: (values) => `row(${values.join(', ')})`,
    async temporary(sql) {
      attachment.spare = undefined;
      const table = `temp.main.${uniqueName('rowsmith_work')}`;
      const [created] = await connection.rows<{ Count: string }>(`create temp table ${table} as ${sql}`);
      return { table, rows: Number(created?.Count) };
    },
  };
}

export function buildSiteOn(connection: Connection, attachment: Attachment, recorder: ChangeRecorder): BuildSite {
  const catalog = new DuckDbCatalog(connection, attachment);
  const run = (sql: string): Promise<number> => {
    recorder.hasWritten = true;
    return connection.run(sql);
  };
  /** The user's own indexes on the table that is being replaced. */
  let indexes: string[] = [];

  const makeWay = async (table: TableName): Promise<void> => {
    const old = await catalog.find(table);
    if (old?.hasIndexes) {
      const own = await connection.rows<{ sql: string }>(`
        select sql from duckdb_indexes()
        where database_name = current_database() and ${recordsOf(table)} and not starts_with(index_name, 'rowsmith_')`);
      indexes = own.map(({ sql }) => sql);
    }
    if (old) await run(`drop ${old.view === undefined ? 'table' : 'view'} ${tableSql(table)}`);
    else if (!(await catalog.hasTablesIn(table.schema)))
      await run(`create schema if not exists ${ident(table.schema)}`);
  };

  return {
    ...querySiteOn(connection, attachment, true),
    run,
    changes: recorder,
    snapshotNumber: 0,
    beginSnapshot: async () => {},
    beginPublishing: async () => {},
    async defineMacro(statement) {
      catalog.forgetFunctions();
      await explainingDialect(statement, run);
    },
    async createDraft(table, draft, sql) {
      if (table !== draft) await makeWay(table);
      recorder.hasWritten = true;
      const [created] = await connection.rows<{ Count: string }>(`create table ${tableSql(table)} as\n${sql}\n`);
      if (table !== draft) await catalog.note({ table, hasIndexes: indexes.length > 0 });
      return { table, rows: Number(created?.Count) };
    },
    async publish(table, source, { keepsIndexes }) {
      if ('draft' in source) {
        for (const statement of keepsIndexes ? indexes : []) await run(statement);
        return;
      }
      await makeWay(table);
      await run(`create view ${tableSql(table)} as\n${source.view}\n`);
      // Later runs find the query as DuckDB spells it, so this one must too.
      const [spelled] = await connection.rows<{ sql: string }>(
        `select json_deserialize_sql(json_serialize_sql(${literal(source.view)})) as sql`,
      );
      await catalog.note({ table, view: spelled?.sql });
    },
    async runOwn(statement) {
      attachment.spare = undefined;
      if (!UNNAMED_INDEX.test(statement)) await explainingDialect(statement, run);
    },
    async sizes(tables) {
      const [counts = {}] = await connection.rows<Record<string, string>>(
        `select ${tables.map((table, index) => `(select count(*) from ${tableSql(table)}) as c${index}`).join(', ')}`,
      );
      return tables.map((_, index) => Number(counts[`c${index}`]));
    },
    // A scan of one column is quick here, and an index would slow every load.
    makeSearchable: async () => {},
    rowAddress: (alias) => `${alias}.rowid`,
    deleteAt: (table, addresses) => run(`delete from ${tableSql(table)} where rowid in (${addresses})`),
  };
}
