import { type Postgres, withPostgres } from '../../../connectors/postgres/connection.js';
import { readQuery } from '../../../connectors/postgres/read.js';
import { materialize, type Relation, rootedAt, type StoredRelation } from '../../../engine/frame/relation.js';
import { warn, withScope } from '../../../support/scope.js';
import type { Reader } from '../../interface.js';
import { type Console, type TableName, tableLabel, tableSql, type Warehouse } from '../../interface.js';
import { missingTable } from '../../metadata/managed-tables.js';
import { checkFormat, migrate } from '../../metadata/migrations.js';
import type { Transaction } from '../../transaction.js';
import { commit } from './commit.js';
import { execute } from './console.js';
import { transactionOn } from './transaction.js';
import { columnsOf } from './types.js';

/** The bytes of "rowsmith", as the key of the advisory lock that writers take turns at. */
const LOCK = Buffer.from('rowsmith').readBigInt64BE();

/** Compiling pays for long statements, and these are many and short. */
const BEGIN = `
  begin isolation level read committed;
  select pg_advisory_xact_lock(${LOCK});
  set local jit = off;
  set local work_mem = '64MB'`;

const MDBLOG = `mdblog(span interval default interval '24 hours') returns setof metadb.log language sql stable
  as 'select * from metadb.log where log_time >= now() - span order by log_time'`;

/** Since PostgreSQL 15, not every user may create a function in `public`. */
const FUNCTIONS = `
  create or replace function metadb.${MDBLOG};
  do $$ begin
    create or replace function public.${MDBLOG};
  exception when insufficient_privilege or invalid_schema_name then null;
  end $$`;

export class PostgresWarehouse implements Warehouse {
  readonly label: string;
  readonly #url: string;

  constructor(url: string, label: string) {
    this.#url = url;
    this.label = label;
  }

  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return withPostgres(this.#url, async (postgres) => {
      await postgres.run(BEGIN);
      await migrate(postgres, this.label, FUNCTIONS);
      const emptied = new Set<string>();
      const result = await withScope({}, () => work(transactionOn({ postgres, emptied })));
      for (const view of emptied) await postgres.run(`refresh materialized view ${view}`);
      await commit(postgres, this.#url);
      return result;
    });
  }

  read<T>(work: (reader: Reader) => Promise<T>): Promise<T> {
    return withPostgres(this.#url, async (postgres) => {
      await postgres.run('begin isolation level repeatable read, read only');
      return work({
        format: await checkFormat(postgres, this.label),
        run: (sql) => postgres.run(sql),
        rows: (sql) => postgres.rows(sql),
        columns: (table) => columnsOf(postgres, table),
      });
    });
  }

  query(
    tables: readonly TableName[],
    build: (tables: Relation[]) => Promise<Relation>,
    needsRows = true,
  ): Promise<StoredRelation> {
    return withPostgres(this.#url, async (postgres) => {
      await postgres.run('begin isolation level repeatable read, read only');
      await checkFormat(postgres, this.label);
      const relations: Relation[] = [];
      for (const table of tables) {
        const found = await spelledAsStored(postgres, table);
        const sql = `select * from ${tableSql(found)}${needsRows ? '' : ' limit 0'}`;
        relations.push(rootedAt(tableLabel(table), await readQuery(postgres, sql)));
      }
      await postgres.run('commit');
      return materialize(await build(relations));
    });
  }

  console<T>(work: (console: Console) => Promise<T>): Promise<T> {
    return withPostgres(this.#url, async (postgres) => {
      await checkFormat(postgres, this.label);
      const result = await work({ execute: (sql) => execute(postgres, sql) });
      const open = await postgres.rows('select 1 where now() <> statement_timestamp()');
      if (open.length > 0) warn('a transaction was begun and not committed, so it was rolled back');
      return result;
    });
  }
}

/** A step's SQL is DuckDB's, in which the case of a name does not matter. */
async function spelledAsStored(postgres: Postgres, table: TableName): Promise<TableName> {
  for (const candidate of [table, { schema: table.schema.toLowerCase(), name: table.name.toLowerCase() }]) {
    if (await columnsOf(postgres, candidate)) return candidate;
  }
  throw await missingTable(postgres, table);
}
