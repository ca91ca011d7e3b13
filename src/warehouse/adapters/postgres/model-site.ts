import { randomUUID } from 'node:crypto';
import type { Postgres } from '../../../connectors/postgres/connection.js';
import { readQuery } from '../../../connectors/postgres/read.js';
import { countRows } from '../../../engine/duckdb/session.js';
import { ident, literal } from '../../../engine/sql/quote.js';
import { isFloat } from '../../../engine/types/rules.js';
import { MIN_SEARCHED_ROWS } from '../../../models/incremental/indexes.js';
import { codeOf } from '../../../support/errors.js';
import { pause } from '../../../support/scope.js';
import type { TableName } from '../../interface.js';
import { ANY_NUMBER, tableSql } from '../../interface.js';
import { createSchema } from '../../load/schema-evolution.js';
import { restoreAccess } from '../../metadata/grants.js';
import type { BuildSite, QuerySite } from '../../model-site.js';
import { digest, tableId } from '../../table-id.js';
import { POSTGRES_DIALECT } from '../dialects.js';
import type { CatalogMemo } from './catalog.js';
import { describeQuery, functionsOf, objectsOf } from './catalog.js';
import type { Transactions } from './change-records.js';
import { TriggerTracking } from './change-records.js';
import { keepingTable } from './dependent-views.js';
import { stagingOn, transactionOn } from './transaction.js';

/**
 * Models on PostgreSQL. A rebuild fills a draft from one snapshot, and a second, short transaction puts the draft in
 * the table's place. An incremental refresh is the one transaction of its snapshot.
 */

/** The bytes of "rowsmith", as the key of the advisory lock that loads take turns at. */
export const WRITERS_LOCK = Buffer.from('rowsmith').readBigInt64BE();

/** The first number of a two-part advisory lock. */
const LOCK_SPACE = Buffer.from('rows').readInt32BE();

export const lockKey = (name: string): string => `${LOCK_SPACE}, ${Number.parseInt(digest(name).slice(0, 8), 16) | 0}`;

/** Compiling pays for long statements, and most of these are short. */
const SETTINGS = "set local jit = off; set local work_mem = '64MB'";

/** A hash index takes a text of any length, which a B-tree would refuse in the middle of a load. */
const indexMethod = (type: string): string | undefined =>
  /^(text|character)/.test(type) && !type.endsWith(']')
    ? 'hash'
    : /^(smallint|integer|bigint|numeric|uuid|date|timestamp)[^\]]*$/.test(type)
      ? 'btree'
      : undefined;

/** With fewer values than this among its first rows, a column is not worth an index. */
const MIN_SPREAD = 100;

const searchStatement = (schema: string): string =>
  `select set_config('search_path', concat_ws(', ', ${literal(ident(schema))}, nullif(current_setting('search_path'), '')), true)`;

export function querySiteOn(postgres: Postgres, memo: CatalogMemo, hasModelTables: boolean): QuerySite {
  return {
    dialect: POSTGRES_DIALECT,
    hasModelTables,
    run: (sql) => postgres.run(sql),
    rows: (sql) => postgres.rows(sql),
    objects: (tables) => objectsOf(postgres, tables, hasModelTables),
    functions: (names) => functionsOf(postgres, memo, names),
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
      isFloat(type)
        ? `to_char(${value} + 0, '9.99999999999EEEE')`
        : type === ANY_NUMBER
          ? `trim_scale(${value})`
          : value,
    searchIn: async (schema) => void (await postgres.run(searchStatement(schema))),
    async defineMacro(statement) {
      memo.builtIns.clear();
      await postgres.run(`set local check_function_bodies = off; ${statement}`);
    },
    // Not every type has an equality, and 1.0 equals 1.00.
    rowIdentity: (values) => `cast(row(${values.join(', ')}) as text) collate "C"`,
    temporary: stagingOn(postgres).temporary,
  };
}

export class PostgresBuild implements Transactions {
  readonly postgres: Postgres;
  readonly site: BuildSite;
  readonly tracking = new TriggerTracking(this);
  /** Materialized views that are to be filled again before the commit. */
  readonly emptied = new Set<string>();
  readonly #table: TableName;
  #searchSchema: string | undefined;
  #snapshots = 0;

  constructor(postgres: Postgres, memo: CatalogMemo, table: TableName) {
    this.postgres = postgres;
    this.#table = table;
    const base = querySiteOn(postgres, memo, true);
    const snapshots = (): number => this.#snapshots;
    this.site = {
      ...base,
      changes: this.tracking,
      get snapshotNumber() {
        return snapshots();
      },
      searchIn: (schema) => {
        this.#searchSchema = schema;
        return base.searchIn(schema);
      },
      beginSnapshot: (tables) => this.#beginSnapshot(tables),
      beginPublishing: () => this.#begin(''),
      createDraft: (...request) => this.#createDraft(...request),
      publish: (...request) => this.#publish(...request),
      runOwn: async (statement) => void (await postgres.run(statement)),
      sizes: this.sizes,
      makeSearchable: (searched, column) => this.#makeSearchable(searched, column),
      rowAddress: (alias) => `${alias}.ctid`,
      deleteAt: (from, addresses) =>
        postgres.run(`delete from ${tableSql(from)} where ctid = any(array(${addresses}))`),
    };
  }

  readonly aside = async <T>(work: () => Promise<T>): Promise<T> => {
    await this.#begin('');
    const result = await work();
    await this.#begin('');
    return result;
  };

  /** The planner's own estimate, scaled to the table's present size. A small table is counted. */
  readonly sizes = async (tables: readonly TableName[]): Promise<number[]> => {
    const estimates = await this.postgres.rows<{ pages: string; estimate: string }>(
      `select sum(pages) as pages, sum(pages * case when reltuples > 0 and relpages > 0 then reltuples / relpages else 80 end) as estimate
      from unnest($1::text[]) with ordinality as wanted(name, place)
      left join pg_class as class on class.oid = any(
        array[to_regclass(name)::oid] || array(select inhrelid from pg_inherits where inhparent = to_regclass(name))),
        lateral (select pg_relation_size(class.oid) / current_setting('block_size')::integer as pages) as measured
      group by place
      order by place`,
      [tables.map(tableSql)],
    );
    const sizes = [];
    for (const [index, { pages, estimate }] of estimates.entries()) {
      const isSmall = pages !== null && Number(pages) < 200;
      sizes.push(
        isSmall
          ? await countRows(`select 1 from ${tableSql(tables[index] as TableName)}`, this.postgres)
          : Math.round(Number(estimate)),
      );
    }
    return sizes;
  };

  /** Whatever is open is only a step on the way, so the last commit is the one that waits for the disk. */
  async #begin(how: string): Promise<void> {
    this.#snapshots++;
    const search = this.#searchSchema && !how ? searchStatement(this.#searchSchema) : '';
    await this.postgres.run(`set local synchronous_commit = off; commit; begin ${how}; ${SETTINGS}; ${search}`);
  }

  /** The locks come before the snapshot, and are never waited for while others are held, so that no load is deadlocked. */
  async #beginSnapshot(tables: readonly TableName[]): Promise<void> {
    const { postgres } = this;
    const [found] = await postgres.rows<{ names: string | null; has_schema: boolean }>(
      `select (
        select string_agg(distinct (pg_identify_object(tableoid, coalesce(pg_partition_root(oid), oid), 0)).identity, ', ')
        from pg_class
        where oid = any(array(select to_regclass(name) from unnest($1::text[]) as name)) and relkind in ('r', 'p', 'v')
      ) as names, to_regnamespace($2) is not null as has_schema`,
      [tables.map(tableSql), ident(this.#table.schema)],
    );
    if (!found?.has_schema) {
      // A load or another model may be creating it too, which `if not exists` alone would not see.
      await this.#begin('isolation level read committed');
      await postgres.run(`select pg_advisory_xact_lock(${WRITERS_LOCK})`);
      await createSchema(transactionOn(this), this.#table.schema);
    }
    for (;;) {
      await this.#begin('isolation level repeatable read');
      try {
        if (found?.names) await postgres.run(`lock table ${found.names} in access share mode nowait`);
        return;
      } catch (error) {
        if (codeOf((error as Error).cause) !== '55P03') throw error;
        await postgres.run('rollback; begin');
        await pause(50);
      }
    }
  }

  /** A model's draft is in the model's own schema, so that it gets that schema's default privileges. */
  async #createDraft(table: TableName, free: TableName, sql: string): Promise<{ table: TableName; rows: number }> {
    const draft =
      table === free ? table : { schema: table.schema, name: `rowsmith_draft_${tableId(table, POSTGRES_DIALECT)}` };
    const rows = await this.postgres.run(
      `drop table if exists ${tableSql(draft)}; create table ${tableSql(draft)} as\n${sql}\n`,
    );
    if (rows >= MIN_SEARCHED_ROWS) await this.postgres.run(`analyze ${tableSql(draft)}`);
    return { table: draft, rows };
  }

  async #publish(
    table: TableName,
    source: { draft: TableName } | { view: string },
    { keepsIndexes }: { keepsIndexes: boolean },
  ): Promise<void> {
    const { postgres } = this;
    const [old] = await postgres.rows<{ kind: string; is_bare: boolean }>(
      `select case relkind when 'v' then 'view' when 'm' then 'materialized view' else 'table' end as kind,
        relacl is null
          and not exists (select from pg_attribute where attrelid = class.oid and attacl is not null)
          and not exists (select from pg_index where indrelid = class.oid)
          and not exists (select from pg_depend where refclassid = 'pg_class'::regclass and refobjid = class.oid and deptype = 'n') as is_bare
      from pg_class as class where oid = to_regclass($1)`,
      [tableSql(table)],
    );
    const create =
      'draft' in source
        ? `alter table ${tableSql(source.draft)} rename to ${ident(table.name)}`
        : `create view ${tableSql(table)} as\n${source.view}\n`;
    const replace = async (): Promise<void> =>
      void (await postgres.run(`${old ? `drop ${old.kind} ${tableSql(table)};` : ''} ${create}`));
    if (!old || old.is_bare) await replace();
    else {
      // Two models may share a view, which each would drop and make again.
      await postgres.run(`select pg_advisory_xact_lock(${lockKey('views')})`);
      await keepingTable(this, table, replace, { keepsIndexes: keepsIndexes && 'draft' in source, isModel: true });
    }
    if (!old) await restoreAccess(transactionOn(this), [table]);
  }

  async #makeSearchable(table: TableName, column: string): Promise<void> {
    const { postgres } = this;
    const lacking = (): Promise<{ type: string }[]> =>
      postgres.rows(
        `select format_type(atttypid, null) as type
        from pg_attribute
        where attrelid = to_regclass($1) and attname = $2 and not exists (
          select from pg_index where indrelid = attrelid and indkey[0] = attnum and indisvalid and indpred is null)`,
        [tableSql(table), column],
      );
    const method = indexMethod((await lacking())[0]?.type ?? '');
    if (!method) return;
    const [sample] = await postgres.rows<{ is_worth: boolean }>(`
      select count(*) >= ${MIN_SEARCHED_ROWS} and count(distinct value) >= ${MIN_SPREAD} as is_worth
      from (select ${ident(column)} as value from ${tableSql(table)} limit ${MIN_SEARCHED_ROWS * 10}) as sampled`);
    if (!sample?.is_worth) return;
    const create = `create index rowsmith_by_${digest([table, column, randomUUID()])} on ${tableSql(table)} using ${method} (${ident(column)})`;
    const isOwn =
      table.schema === 'rowsmith' ||
      table.name.startsWith('rowsmith_draft_') ||
      tableSql(table) === tableSql(this.#table);
    if (isOwn) return void (await postgres.run(create));
    await this.aside(async () => {
      await postgres.run(`lock table ${tableSql(table)} in share row exclusive mode`);
      if ((await lacking()).length > 0) await postgres.run(`${create}; analyze ${tableSql(table)}`);
    });
  }
}
