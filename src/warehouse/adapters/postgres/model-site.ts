import type { Postgres } from '../../../connectors/postgres/connection.js';
import { readQuery } from '../../../connectors/postgres/read.js';
import { uniqueName } from '../../../engine/duckdb/scratch.js';
import { isFloat } from '../../../engine/types/rules.js';
import { ident, literal } from '../../../sql/quote.js';
import { MIN_SEARCHED_ROWS } from '../../change-tracking.js';
import type { TableName } from '../../interface.js';
import { tableLabel, tableSql } from '../../interface.js';
import { createSchema } from '../../load/schema-evolution.js';
import type { BuildSite, Draft, QuerySite } from '../../model-site.js';
import { POSTGRES_DIALECT } from '../dialects.js';
import type { CatalogMemo } from './catalog.js';
import { describeQuery, objectsOf, routinesOf } from './catalog.js';
import type { Transactions } from './change-records.js';
import { TriggerTracking } from './change-records.js';
import type { Session } from './dependent-views.js';
import { Replacements } from './differences.js';
import { indexConcurrently, indexOwn } from './indexes.js';
import { refuseJointly } from './joint-build.js';
import { publish } from './publish.js';
import { allowWrites } from './replica-identity.js';
import type { Surroundings } from './surroundings.js';
import { beginStatement } from './surroundings.js';
import { transactionOn } from './transaction.js';
import { isLocked, isLockTimeout, lockKey, takeTurn, tryLockSql, WRITERS_LOCK, waitFor } from './waiting.js';

/**
 * Models on PostgreSQL. A rebuild fills a draft from one snapshot, and a second, short transaction puts the draft in
 * the table's place. A first build and an incremental refresh are the one transaction of their snapshot.
 */

/** The rows that a refresh searches for are few and mostly cached, and its tables are too short-lived to study closely. */
const REFRESH_SETTINGS = `
  set local random_page_cost = 1.1; set local default_statistics_target = 1; set local max_parallel_workers_per_gather = 0;
  set local from_collapse_limit = 12; set local join_collapse_limit = 12`;

const searchStatement = (schema: string): string =>
  `select set_config('search_path', concat_ws(', ', ${literal(ident(schema))}, nullif(current_setting('search_path'), '')), true)`;

export function querySiteOn(postgres: Postgres, memo: CatalogMemo, { format, recordSchemas }: Surroundings): QuerySite {
  return {
    dialect: POSTGRES_DIALECT,
    format,
    recordSchemas,
    run: (sql) => postgres.run(sql),
    rows: (sql) => postgres.rows(sql),
    objects: (tables) => objectsOf(postgres, tables, format > 0),
    routines: (names) => routinesOf(postgres, memo, names),
    describe: (sql) => describeQuery(postgres, memo, sql),
    async tryDescribe(sql) {
      await postgres.run('savepoint describing');
      try {
        return await describeQuery(postgres, memo, sql);
      } finally {
        await postgres.run('rollback to describing; release describing');
      }
    },
    lines: async (sql) =>
      (await postgres.rows<{ line: string }>(`select row_to_json(shown.*) as line from (${sql}) as shown`)).map(
        ({ line }) => line,
      ),
    fetch: (sql) => readQuery(postgres, sql),
    settled: (value, { type }) =>
      isFloat(type) ? `to_char(${value}, '${type === 'FLOAT' ? '9.9999' : '9.99999999999'}EEEE')` : value,
    searchIn: async (schema) => void (await postgres.run(searchStatement(schema))),
    async defineMacro(statement) {
      memo.builtIns.clear();
      await postgres.run(`set local check_function_bodies = off; ${statement}`);
    },
    async temporary(sql) {
      const table = `pg_temp.${uniqueName('rowsmith_work')}`;
      const rows = await postgres.run(`create temp table ${table} on commit drop as ${sql}`);
      await postgres.run(`analyze ${table}`);
      return { table, rows };
    },
  };
}

export class PostgresBuild implements Transactions, Session {
  readonly postgres: Postgres;
  readonly site: BuildSite;
  readonly emptied = new Set<string>();
  readonly replacements: Replacements;
  readonly hasPublications: boolean;
  jointId: string | undefined;
  readonly #tracking = new TriggerTracking(this);
  readonly #table: TableName;
  #searchSchema: string | undefined;
  #exists = true;

  constructor(postgres: Postgres, url: string, memo: CatalogMemo, surroundings: Surroundings, table: TableName) {
    this.postgres = postgres;
    this.replacements = new Replacements(postgres);
    this.hasPublications = surroundings.hasPublications;
    this.#table = table;
    const base = querySiteOn(postgres, memo, surroundings);
    const isTracked = surroundings.recordSchemas[0] === 'rowsmith';
    const allowingWrites = (written: TableName): string =>
      this.hasPublications ? `${allowWrites(literal(tableSql(written)))};` : '';
    this.site = {
      ...base,
      changes: this.#tracking,
      fetchOnCommit: base.fetch,
      searchIn: async (schema) => {
        this.#searchSchema = schema;
        await base.searchIn(schema);
      },
      beginSnapshot: (tables) => this.#beginSnapshot(tables),
      beginRefresh: async () => void (await postgres.run(REFRESH_SETTINGS)),
      beginPublishing: () => (this.#exists ? this.begin() : Promise.resolve()),
      createStage: async (stage, sql) =>
        (await this.#create(stage, sql, `alter table ${tableSql(stage)} replica identity full`)).rows,
      createDraft: (own, spare, sql) => this.#create(this.#exists ? spare : own, sql),
      publish: async (own, source, publication) => {
        const { made, record } = await publish(this, own, source, {
          ...publication,
          isTracked: isTracked && publication.isTracked,
        });
        if (record) this.#tracking.notePublished(record);
        return made;
      },
      dropStages: (prefix, kept) => this.#dropStages(surroundings.recordSchemas[0] as string, prefix, kept),
      runOwn: async (statement) => void (await postgres.run(statement)),
      makeSearchable: (searched, column) => indexOwn(postgres, searched, column),
      indexInputs: async (columns) => {
        await postgres.run('commit');
        await indexConcurrently(postgres, url, columns).finally(() => postgres.run('begin'));
      },
      deleteAt: (from, addresses) =>
        postgres.run(`${allowingWrites(from)} delete from ${tableSql(from)} where ctid = any(array(${addresses}))`),
      clear: async (cleared) => {
        await this.replacements.begin(cleared);
        await postgres.run(`${allowingWrites(cleared)} delete from ${tableSql(cleared)}`);
      },
    };
  }

  /** Whatever is open is only a step on the way, so the last commit is the one that waits for the disk. */
  readonly beginAnother = async (): Promise<void> => {
    if (this.jointId) await refuseJointly();
    await this.postgres.run(`set local synchronous_commit = off; commit; ${beginStatement('read committed')}`);
  };

  /** Begins a transaction as the table's only builder. `isFirst` says that none is open. */
  async begin(isFirst = false): Promise<void> {
    const search = this.#searchSchema ? `${searchStatement(this.#searchSchema)};` : '';
    const opening = `${isFirst ? '' : 'set local synchronous_commit = off; commit;'} ${beginStatement('read committed')}; ${search}`;
    if (!(await isLocked(this.postgres, `${opening} ${tryLockSql(this.#lock)}`)))
      await takeTurn(this.postgres, this.#lock, this.#rival);
  }

  get #lock(): string {
    return lockKey(tableSql(this.#table));
  }

  get #rival(): string {
    return `another run that is building ${this.#table.schema === 'rowsmith' ? 'models' : tableLabel(this.#table)}`;
  }

  /** The locks come before the snapshot, and are never waited for while others are held, so that nobody is deadlocked. */
  async #beginSnapshot(tables: readonly TableName[]): Promise<void> {
    const { postgres } = this;
    const [found] = await postgres.rows<{ names: string | null; has_schema: boolean; has_table: boolean }>(
      `select (
        select string_agg(distinct oid::regclass::text, ', ')
        from pg_class
        where oid = any(array(select to_regclass(name) from unnest($1::text[]) as name)) and relkind in ('r', 'p', 'v')
          and has_table_privilege(oid, 'select')
      ) as names, to_regnamespace($2) is not null as has_schema, to_regclass($3) is not null as has_table`,
      [tables.map(tableSql), ident(this.#table.schema), tableSql(this.#table)],
    );
    this.#exists = found?.has_table ?? true;
    if (!found?.has_schema) {
      // A load or another model may be creating it too, which `if not exists` alone would not see.
      await takeTurn(postgres, WRITERS_LOCK, 'a load that may be creating the same schema');
      await createSchema(transactionOn(this), this.#table.schema);
    }
    const locking = found?.names ? `lock table ${found.names} in access share mode nowait;` : '';
    await waitFor(`a lock on the inputs of ${tableLabel(this.#table)}, or for ${this.#rival}`, () =>
      isLocked(
        postgres,
        `set local synchronous_commit = off; commit; ${beginStatement('repeatable read')}; ${locking} ${tryLockSql(this.#lock)}`,
      ).catch(async (error: unknown) => {
        if (!isLockTimeout(error)) throw error;
        await postgres.run('rollback; begin');
        return false;
      }),
    );
  }

  async #create(table: TableName, sql: string, afterwards = ''): Promise<Draft> {
    const rows = await this.postgres.run(`create table ${tableSql(table)} as\n${sql}\n`);
    const statements = [afterwards, rows >= MIN_SEARCHED_ROWS ? `analyze ${tableSql(table)}` : ''].filter(Boolean);
    if (statements.length > 0) await this.postgres.run(statements.join(';'));
    return { table, rows };
  }

  async #dropStages(schema: string, prefix: string, kept: readonly TableName[]): Promise<void> {
    const tables = await this.postgres.rows<{ name: string }>(
      "select oid::regclass::text as name from pg_class where relname like $2 and relnamespace = to_regnamespace($1) and relkind = 'r' and relname <> all($3)",
      [ident(schema), `${prefix.replaceAll('_', '\\_')}%`, kept.map(({ name }) => name)],
    );
    if (tables.length > 0) await this.postgres.run(`drop table ${tables.map(({ name }) => name).join(', ')}`);
  }
}
