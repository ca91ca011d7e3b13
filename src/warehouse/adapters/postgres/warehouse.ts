import { Postgres, withPostgres } from '../../../connectors/postgres/connection.js';
import { readQuery } from '../../../connectors/postgres/read.js';
import { materialize, type Relation, rootedAt, type StoredRelation } from '../../../engine/frame/relation.js';
import { warn, withScope } from '../../../support/scope.js';
import type { Reader, TableRequest } from '../../interface.js';
import { type Console, type TableName, tableLabel, tableSql, type Warehouse } from '../../interface.js';
import { missingTable } from '../../metadata/managed-tables.js';
import { checkFormat, MODELS_FORMAT, migrate, WAREHOUSE_FORMAT } from '../../metadata/migrations.js';
import type { BuildSite, QuerySite } from '../../model-site.js';
import { readNeededPart } from '../../needed-part.js';
import type { Transaction } from '../../transaction.js';
import { POSTGRES_DIALECT } from '../dialects.js';
import type { CatalogMemo } from './catalog.js';
import { describeQuery } from './catalog.js';
import { RECORD_CHANGES } from './change-records.js';
import { commit } from './commit.js';
import { execute } from './console.js';
import { lockKey, PostgresBuild, querySiteOn, WRITERS_LOCK } from './model-site.js';
import { transactionOn } from './transaction.js';
import { columnsOf } from './types.js';

/** Compiling pays for long statements, and these are many and short. */
const BEGIN = `
  begin isolation level read committed;
  select pg_advisory_xact_lock(${WRITERS_LOCK});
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
  end $$;
  ${RECORD_CHANGES}`;

/** How long a connection waits for the next model. */
const IDLE_MILLISECONDS = 1000;

export class PostgresWarehouse implements Warehouse {
  readonly label: string;
  readonly dialect = POSTGRES_DIALECT;
  readonly #url: string;
  readonly #idle = new Map<Postgres, NodeJS.Timeout>();
  readonly #memo: CatalogMemo = { types: new Map(), builtIns: new Map() };
  #format: number | undefined;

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

  build<T>(table: TableName, work: (site: BuildSite) => Promise<T>): Promise<T> {
    return this.#pooled(async (postgres) => {
      if (this.#format !== WAREHOUSE_FORMAT && (await checkFormat(postgres, this.label)) < WAREHOUSE_FORMAT)
        await this.transaction(async () => {});
      this.#format = WAREHOUSE_FORMAT;
      const lock = lockKey(tableSql(table));
      await postgres.run(`select pg_advisory_lock(${lock}); begin`);
      const build = new PostgresBuild(postgres, this.#memo, table);
      const result = await withScope({}, () => work(build.site));
      for (const view of build.emptied) await postgres.run(`refresh materialized view ${view}`);
      await commit(postgres, this.#url);
      // The model is published, and a connection that fails now lets go of the lock by closing.
      await build.tracking
        .afterCommit()
        .then(() => postgres.run(`select pg_advisory_unlock(${lock})`))
        .catch(() => postgres.close());
      return result;
    });
  }

  rehearse<T>(work: (site: QuerySite) => Promise<T>): Promise<T> {
    return this.#pooled(async (postgres) => {
      await postgres.run('begin isolation level repeatable read');
      this.#format ??= await checkFormat(postgres, this.label);
      const result = await work(querySiteOn(postgres, this.#memo, this.#format >= MODELS_FORMAT));
      await postgres.run('rollback');
      return result;
    });
  }

  async release(): Promise<void> {
    await Promise.all([...this.#idle.keys()].map((postgres) => this.#take(postgres).close()));
  }

  /** Connecting costs more than a small model does. A connection on which anything failed is closed, which ends its locks. */
  async #pooled<T>(work: (postgres: Postgres) => Promise<T>): Promise<T> {
    const [idle] = this.#idle.keys();
    const postgres = idle ? this.#take(idle) : await Postgres.connect(this.#url);
    const result = await work(postgres).catch(async (error: unknown) => {
      await postgres.close();
      throw error;
    });
    if (!postgres.client.connection.stream.destroyed)
      this.#idle.set(
        postgres,
        setTimeout(() => void this.#take(postgres).close(), IDLE_MILLISECONDS),
      );
    return result;
  }

  #take(postgres: Postgres): Postgres {
    clearTimeout(this.#idle.get(postgres));
    this.#idle.delete(postgres);
    return postgres;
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
    tables: readonly TableRequest[],
    build: (tables: Relation[]) => Promise<Relation>,
    needsRows = true,
  ): Promise<StoredRelation> {
    return withPostgres(this.#url, async (postgres) => {
      await postgres.run('begin isolation level repeatable read, read only');
      await checkFormat(postgres, this.label);
      const relations: Relation[] = [];
      for (const table of tables) {
        const source = tableSql(await spelledAsStored(postgres, table));
        const columns = await describeQuery(postgres, this.#memo, `select * from ${source}`);
        const read = (sql: string): Promise<Relation> => readQuery(postgres, needsRows ? sql : `${sql} limit 0`);
        relations.push(rootedAt(tableLabel(table), await readNeededPart(source, columns, table.need, read)));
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
