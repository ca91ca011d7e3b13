import { ConfigError } from '../engine/errors.js';
import { hasRows, type Queryable } from '../engine/session.js';

/** Entry N turns format N into format N + 1. A released entry is never edited; a change is a new entry. */
const MIGRATIONS: readonly string[] = [
  `create schema if not exists rowsmith;
   create table rowsmith.format (version integer not null);
   insert into rowsmith.format values (0);
   create table rowsmith.receipt (
     run_id text not null,
     task text not null,
     fingerprint text not null,
     report text not null,
     committed_at timestamptz not null
   );
   create table rowsmith.position (
     source text not null,
     value text not null,
     committed_at timestamptz not null
   );
   create table rowsmith.column_name (
     schema_name text not null,
     table_name text not null,
     source_key text not null,
     column_name text not null,
     untyped boolean not null
   );`,
];

export const WAREHOUSE_FORMAT = MIGRATIONS.length;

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

/** Call inside a transaction, before anything else. */
export async function migrate(database: Queryable, label: string): Promise<void> {
  const pending = MIGRATIONS.slice(await checkFormat(database, label));
  for (const migration of pending) await database.run(migration);
  if (pending.length > 0) await database.run(`update rowsmith.format set version = ${WAREHOUSE_FORMAT}`);
}
