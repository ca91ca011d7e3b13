import { hasRows, type Queryable } from '../../engine/duckdb/session.js';
import { ConfigError } from '../../support/errors.js';
import type { Dialect } from '../dialect.js';
import type { Warehouse } from '../interface.js';
import { migrateLiveModels } from './change-tables.js';
import { OWNERSHIP_TABLES } from './ownership-tables.js';
import { migratePositionFills } from './position-fills.js';
import { SCHEDULE_TABLE } from './schedules.js';
import { OWN_TABLES } from './schema.js';

/** The first turns format 1 into format 2, and so on. A released entry is never edited; a change is a new entry. */
const MIGRATIONS: readonly (string | ((database: Queryable, dialect: Dialect) => Promise<void>))[] = [
  `alter table rowsmith.position add column description text;
  update rowsmith.position as own
  set description = '{"format1Fills":' || fills.value || '}'
  from rowsmith.position as fills
  where fills.source = own.source || ' fills';
  delete from rowsmith.position where source like '% fills';

  create table rowsmith.source_schema (
    step text not null,
    target text not null,
    value text not null,
    committed_at timestamptz not null
  );
  create table rowsmith.resync_match (schema_name text not null, table_name text not null, id bigint not null);
  create view metadb.base_table as
  select
    own.schema_name,
    own.table_name,
    coalesce(cast(root.entry as json) -> 'feeds' -> 0 ->> 'step', '') as source_name,
    own.table_name <> own.root_name as transformed,
    case when own.table_name <> own.root_name then own.schema_name else '' end as parent_schema_name,
    case when own.table_name <> own.root_name then own.root_name else '' end as parent_table_name
  from rowsmith.managed_table as own
  join rowsmith.managed_table as root on root.schema_name = own.schema_name and root.table_name = own.root_name
  where (cast(own.entry as json) ->> 'kind') = 'history';
  create table rowsmith.model (
    model_id text not null,
    schema_name text not null,
    table_name text not null,
    state text not null
  );
  create table rowsmith.model_input (
    model_id text not null,
    table_id text not null,
    version bigint not null,
    keeps_rows boolean not null
  );
  create table rowsmith.tracked_table (
    table_id text not null,
    schema_name text not null,
    table_name text not null,
    version bigint not null,
    reset_version bigint not null,
    reset_reason text not null,
    keeps_rows boolean not null,
    row_limit bigint not null,
    logged_rows bigint not null,
    seal text
  );
  create table rowsmith.macro (name text not null, definition text not null);
  create table rowsmith.file_seal (epoch bigint not null, modified_at bigint not null);
  insert into rowsmith.file_seal values (0, 0);`,

  async (database, dialect) => {
    await database.run(OWNERSHIP_TABLES);
    await migrateLiveModels(database, dialect);
    await database.run(SCHEDULE_TABLE);
    await migratePositionFills(database);
  },
];

export const WAREHOUSE_FORMAT = MIGRATIONS.length + 1;
/** The first that has the tables of models. */
export const MODELS_FORMAT = 2;

/** The format of Rowsmith's own tables, 0 if there are none yet. A newer one is refused. */
export async function checkFormat(database: Queryable, label: string): Promise<number> {
  const exists = await hasRows(
    `select 1 from information_schema.tables
     where table_catalog = current_database() and table_schema = 'rowsmith' and table_name = 'format'`,
    database,
  );
  const [{ version = 0 } = {}] = exists
    ? await database.rows<{ version?: number }>('select version from rowsmith.format')
    : [];
  if (version <= WAREHOUSE_FORMAT) return version;
  throw new ConfigError(
    `${label} has format ${version}, and this version of Rowsmith knows formats up to ${WAREHOUSE_FORMAT}`,
    {
      hint: 'Upgrade Rowsmith. Nothing was changed.',
    },
  );
}

/**
 * Call inside a transaction, before anything else. `functions` creates or replaces the dialect's own, and `prepare`
 * runs before and after each step.
 */
export async function migrate(
  database: Queryable,
  { label, dialect }: Pick<Warehouse, 'label' | 'dialect'>,
  functions: string,
  prepare?: () => Promise<void>,
): Promise<void> {
  const format = await checkFormat(database, label);
  if (format === WAREHOUSE_FORMAT) return;
  for (const migration of format === 0 ? [OWN_TABLES] : MIGRATIONS.slice(format - 1)) {
    await prepare?.();
    await (typeof migration === 'string' ? database.run(migration) : migration(database, dialect));
  }
  await database.run(functions);
  await prepare?.();
  await database.run(`update rowsmith.format set version = ${WAREHOUSE_FORMAT}`);
}
