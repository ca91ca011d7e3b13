import { literal, literals } from '../../../sql/quote.js';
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

/**
 * Renews the statistics and materialized views that PostgreSQL has made from these tables, and from Rowsmith's own.
 * Returns a line for each that may still hold the values, with its mend.
 */
export function renewDerived(warehouse: Warehouse, tables: readonly TableName[]): Promise<string[]> {
  return warehouse.transaction(async (transaction) => {
    const holders = await transaction.rows<{ name: string; is_view: boolean; is_own: boolean }>(holdersOf(tables));
    const left: string[] = [];
    for (const { name, is_view: isView, is_own: isOwn } of holders) {
      if (!isOwn) {
        left.push(`${name}, which belongs to another user: grant this user its owner's role`);
        continue;
      }
      if (isView) await transaction.run(`refresh materialized view ${name}`);
      left.push(...(await clearExtendedStatistics(transaction, name)));
      await transaction.run(`analyze ${name}`);
      left.push(...(await clearColumnStatistics(transaction, name)));
    }
    return left;
  });
}

const oidOf = (table: string): string => `${literal(table)}::regclass`;

/**
 * Whether ANALYZE finds no row for the statistics `shown`, and so leaves them as they were. Before PostgreSQL 15,
 * extended ones do not say whether they cover the table's children.
 */
const lacksRows = (table: string): string => `
  case when coalesce((to_jsonb(shown) ->> 'inherited')::boolean, (select relkind = 'p' from pg_class where oid = ${oidOf(table)}))
    then not exists (select from ${table}) else not exists (select from only ${table}) end`;

/**
 * ANALYZE renews these whoever owns them, unless it has no rows or a target of 0. Only a superuser may delete what they
 * hold, so they are made again. Returns those that keep their values.
 */
async function clearExtendedStatistics(transaction: Transaction, table: string): Promise<string[]> {
  const found = await transaction.rows<{
    name: string;
    owner: string;
    is_own: boolean;
    stays: boolean;
    remake: string;
  }>(`
    select name, stxowner::regrole::text as owner,
      current_setting('is_superuser')::boolean or pg_has_role(stxowner, 'usage') and has_schema_privilege(stxnamespace, 'create')
        and has_schema_privilege(stxowner, stxnamespace, 'create') as is_own,
      exists (
        select from pg_stats_ext as shown
        where to_regnamespace(quote_ident(statistics_schemaname)) = stxnamespace and statistics_name = stxname
          and (most_common_vals is not null or 'e' = any (stxkind))
          and (stxstattarget = 0 or ${lacksRows(table)}
            or exists (select from pg_attribute where attrelid = stxrelid and attnum = any (stxkeys) and attstattarget = 0))
      ) as stays,
      format('drop statistics %1$s; %2$s; alter statistics %1$s set statistics %3$s; comment on statistics %1$s is %4$L; alter statistics %1$s owner to %5$s',
        name, pg_get_statisticsobjdef(oid), coalesce(stxstattarget, -1), obj_description(oid, 'pg_statistic_ext'), stxowner::regrole) as remake
    from pg_statistic_ext, format('%s.%I', stxnamespace::regnamespace, stxname) as name
    where stxrelid = ${oidOf(table)}`);
  for (const { is_own: isOwn, remake } of found) if (isOwn) await transaction.run(remake);
  return found
    .filter(({ is_own: isOwn, stays }) => stays && !isOwn)
    .map(({ name, owner }) => `the statistics ${name}: have ${owner} drop them and create them again`);
}

/**
 * Removes the values that ANALYZE has left, or returns a line on them. For a user who may not delete them, a column
 * loses them when it is given its type again. That resets some of its settings too, so users' tables are spared.
 */
async function clearColumnStatistics(transaction: Transaction, table: string): Promise<string[]> {
  const stale = await transaction.rows<{ clear: string | null }>(`
    select case
      when has_table_privilege('pg_catalog.pg_statistic', 'delete') then
        format('delete from pg_catalog.pg_statistic where (starelid, staattnum, stainherit) = (%s, %s, %L)', attrelid, attnum, inherited)
      when nspname = 'rowsmith' and relkind = 'r' and not exists (
        select from pg_depend where classid = 'pg_rewrite'::regclass and refobjid = attrelid and refobjsubid = attnum
      ) then format('alter table %s alter %I type %s', attrelid::regclass, shown.attname,
        concat_ws(' collate ', format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation))
      end as clear
    from pg_stats as shown
    join pg_namespace on nspname = schemaname
    join pg_class on relnamespace = pg_namespace.oid and relname = tablename
    join pg_attribute on attrelid = pg_class.oid and pg_attribute.attname = shown.attname
    where pg_class.oid in (select ${oidOf(table)}::oid union select indexrelid from pg_index where indrelid = ${oidOf(table)})
      and (attstattarget = 0 or ${lacksRows(table)})
      and (num_nonnulls(most_common_vals, histogram_bounds, most_common_elems) > 0
        or exists (select from pg_type where oid = atttypid and typtype in ('r', 'm')))`);
  for (const { clear } of stale) if (clear) await transaction.run(clear);
  return stale.every(({ clear }) => clear)
    ? []
    : [`the statistics of ${table}, which ANALYZE skips: give it a row, and no column a statistics target of 0`];
}
