import type { Warehouse } from '../interface.js';
import type { Transaction } from '../transaction.js';

/**
 * Metadb's views of Rowsmith's own tables, and `mdblog()`. A warehouse gets them with the first thing that Metadb's
 * users would look up there: a history table, a run list, an erasure, one of its statements, or a query that names them.
 */

const LOG = { schema: 'metadb', name: 'log' };

const VIEWS = `
  create schema if not exists metadb;
  create or replace view metadb.table_update as select * from rowsmith.table_update;
  create or replace view metadb.log as select * from rowsmith.log;
  create or replace view metadb.base_table as
  select
    own.schema_name,
    own.table_name,
    coalesce(cast(root.entry as json) -> 'feeds' -> 0 ->> 'step', '') as source_name,
    own.table_name <> own.root_name as transformed,
    case when own.table_name <> own.root_name then own.schema_name else '' end as parent_schema_name,
    case when own.table_name <> own.root_name then own.root_name else '' end as parent_table_name
  from rowsmith.managed_table as own
  join rowsmith.managed_table as root on root.schema_name = own.schema_name and root.table_name = own.root_name
  where (cast(own.entry as json) ->> 'kind') = 'history'`;

export const namesMetadb = (sql: string): boolean =>
  /\bmetadb"?\s*\.\s*"?(table_update|base_table|log)\b|\bmdblog"?\s*\(/i.test(sql);

export async function provideMetadb(transaction: Transaction): Promise<void> {
  if (await transaction.columns(LOG)) return;
  await transaction.run(VIEWS);
  await transaction.defineMdblog();
}

/** Writes only if they are missing, so that a user who may only read can call it. */
export async function provideMetadbIn(warehouse: Warehouse): Promise<void> {
  if (!(await warehouse.read((reader) => reader.columns(LOG)))) await warehouse.transaction(provideMetadb);
}
