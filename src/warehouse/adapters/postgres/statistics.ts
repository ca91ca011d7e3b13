import { hasRows } from '../../../engine/duckdb/session.js';
import { literal, literals } from '../../../sql/quote.js';
import { warn } from '../../../support/scope.js';
import type { TableName, Warehouse } from '../../interface.js';
import { tableSql } from '../../interface.js';
import type { Transaction } from '../../transaction.js';

/** These tables with their partitions, and the materialized views over them, each after those that it reads. */
const holdersOf = (tables: readonly TableName[]): string => `
  with recursive edges as (
    select refobjid as source, ev_class as reader
    from pg_depend join pg_rewrite on classid = 'pg_rewrite'::regclass and pg_rewrite.oid = objid
    where refclassid = 'pg_class'::regclass and ev_class <> refobjid
    union
    select inhparent, inhrelid from pg_inherits
  ), found as (
    select to_regclass(name)::oid as id, 0 as depth from unnest(array[${literals(tables.map(tableSql))}]) as name
    union
    select reader, depth + 1 from edges join found on source = id where depth < 100
  )
  select class.oid::regclass::text as name, relkind = 'm' and relispopulated as is_view,
    pg_has_role(relowner, 'usage') as is_own
  from pg_class as class left join found on id = class.oid
  where relkind in ('r', 'p', 'm') and (id is not null or relnamespace = 'rowsmith'::regnamespace)
  group by class.oid
  order by max(depth)`;

/** Renews the statistics and materialized views that PostgreSQL has made from these tables, and from Rowsmith's own. */
export function renewDerived(warehouse: Warehouse, tables: readonly TableName[]): Promise<void> {
  return warehouse.transaction(async (transaction) => {
    const holders = await transaction.rows<{ name: string; is_view: boolean; is_own: boolean }>(holdersOf(tables));
    for (const { name, is_view: isView, is_own: isOwn } of holders) {
      if (!isOwn) {
        warn(
          `${name} belongs to another user, who must ${isView ? 'refresh and ' : ''}analyze it to remove the values`,
        );
        continue;
      }
      if (isView) await transaction.run(`refresh materialized view ${name}`);
      await remakeExtendedStatistics(transaction, name);
      await transaction.run(`analyze ${name}`);
      if (!(await hasRows(`select 1 from ${name}`, transaction))) await dropStatistics(transaction, name);
    }
  });
}

/** ANALYZE may leave what these hold, as when the table is empty, and only a superuser may delete that. */
async function remakeExtendedStatistics(transaction: Transaction, table: string): Promise<void> {
  const found = await transaction.rows<{ name: string; is_own: boolean; remake: string }>(`
    select name, pg_has_role(stxowner, 'usage') and has_schema_privilege(stxnamespace, 'create')
        and has_schema_privilege(stxowner, stxnamespace, 'create') as is_own,
      format('drop statistics %1$s; %2$s; alter statistics %1$s set statistics %3$s; comment on statistics %1$s is %4$L; alter statistics %1$s owner to %5$s',
        name, pg_get_statisticsobjdef(oid), coalesce(stxstattarget, -1), obj_description(oid, 'pg_statistic_ext'), stxowner::regrole) as remake
    from pg_statistic_ext, format('%s.%I', stxnamespace::regnamespace, stxname) as name
    where stxrelid = ${literal(table)}::regclass`);
  for (const { name, is_own: isOwn, remake } of found) {
    if (isOwn) await transaction.run(remake);
    else warn(`the statistics ${name} may keep the values, until their owner drops and creates them again`);
  }
}

/** ANALYZE leaves the statistics of an empty table as they were. */
async function dropStatistics(transaction: Transaction, name: string): Promise<void> {
  const table = `${literal(name)}::regclass`;
  const statistics = `
    select 1 from pg_stats
    join pg_namespace on nspname = schemaname
    join pg_class on relnamespace = pg_namespace.oid and relname = tablename
    where pg_class.oid = ${table}`;
  if (!(await hasRows(statistics, transaction))) return;
  if (await hasRows("select 1 where has_table_privilege('pg_catalog.pg_statistic', 'delete')", transaction))
    await transaction.run(
      `delete from pg_catalog.pg_statistic where starelid = ${table} or starelid in (select indexrelid from pg_index where indrelid = ${table})`,
    );
  else if (!name.startsWith('rowsmith.'))
    warn(`${name} is empty, so PostgreSQL keeps its old statistics; analyze it once it has a row again`);
}
