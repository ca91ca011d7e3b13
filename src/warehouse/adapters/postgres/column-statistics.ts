import { literal } from '../../../sql/quote.js';
import { QueryError } from '../../../support/errors.js';
import type { TableName } from '../../interface.js';
import { tableSql } from '../../interface.js';
import type { Transaction } from '../../transaction.js';
import { LINKED_PRIVILEGES, revoking, SETTINGS } from './belongings.js';
import { withReaders } from './dependent-views.js';

/** The statistics of columns that ANALYZE skips, since there are no rows or the target is 0, and their removal. */

export const oidOf = (table: string): string => `${literal(table)}::regclass`;

export interface Holder {
  name: string;
  /** False for a materialized view WITH NO DATA, which cannot be queried. */
  is_filled: boolean;
}

/**
 * Whether ANALYZE finds no row for the statistics `shown`, and so leaves them as they were. Before PostgreSQL 15,
 * extended ones do not say whether they cover the table's children.
 */
export function lacksRows({ name, is_filled: isFilled }: Holder): string {
  if (!isFilled) return 'true';
  return `
    case when coalesce((to_jsonb(shown) ->> 'inherited')::boolean, (select relkind = 'p' from pg_class where oid = ${oidOf(name)}))
      then not exists (select from ${name}) else not exists (select from only ${name}) end`;
}

/** `__current` says nothing of a record, and as a partition key it could not be altered. */
const skipped = (holder: Holder): string => `
  select attrelid, attnum, inherited
  from pg_stats as shown
  join pg_namespace on nspname = schemaname
  join pg_class on relnamespace = pg_namespace.oid and relname = tablename
  join pg_attribute on attrelid = pg_class.oid and pg_attribute.attname = shown.attname
  where pg_class.oid in (select ${oidOf(holder.name)}::oid union select indexrelid from pg_index where indrelid = ${oidOf(holder.name)})
    and (attstattarget = 0 or ${lacksRows(holder)})
    and (shown.attname, atttypid) <> ('__current', 'boolean'::regtype)
    and (num_nonnulls(most_common_vals, histogram_bounds, most_common_elems) > 0
      or exists (select from pg_type where oid = atttypid and typtype in ('r', 'm')))`;

export async function hasSkippedStatistics(transaction: Transaction, holder: Holder): Promise<boolean> {
  return (await transaction.rows(`${skipped(holder)} limit 1`)).length > 0;
}

/**
 * Only a superuser may delete them. For an owner, a column loses them when it is given its type again, which writes no
 * row, so no trigger or publication hears of it. A materialized view's cannot be altered, so that is made again.
 */
export async function clearSkippedStatistics(transaction: Transaction, holder: Holder): Promise<void> {
  const [found] = await transaction.rows<TableName & { may_delete: boolean; is_view: boolean }>(`
    select nspname as schema, relname as name, relkind = 'm' as is_view,
      has_table_privilege('pg_catalog.pg_statistic', 'delete') as may_delete
    from pg_class join pg_namespace on pg_namespace.oid = relnamespace
    where pg_class.oid = coalesce(pg_partition_root(${oidOf(holder.name)}), ${oidOf(holder.name)})`);
  if (!found) return;
  if (found.may_delete) {
    await transaction.run(
      `delete from pg_catalog.pg_statistic where (starelid, staattnum, stainherit) in (${skipped(holder)})`,
    );
    return;
  }
  const root = { schema: found.schema, name: found.name };
  const statements = await transaction.rows<{ sql: string }>(found.is_view ? remaking(holder) : retyping(holder, root));
  await keepingSettings(transaction, root, () =>
    transaction.keepingViews(root, async () => {
      for (const { sql } of statements) await transaction.run(sql);
    }),
  );
  if (found.is_view && holder.is_filled) await transaction.run(`refresh materialized view ${holder.name}`);
  // The other partitions have lost theirs too.
  await transaction.run(`analyze ${tableSql(root)}`);
  if (await hasSkippedStatistics(transaction, holder)) throw new QueryError('only a superuser can delete them');
}

const remaking = ({ name }: Holder): string => `
  select format('drop materialized view %1$s; create materialized view %1$s using %2$I as %3$s with no data',
    pg_class.oid::regclass, amname, rtrim(pg_get_viewdef(pg_class.oid), ';')) as sql
  from pg_class join pg_am on pg_am.oid = relam where pg_class.oid = ${oidOf(name)}`;

/** An index on an expression is made again, without statistics, when a column that it reads is altered. */
const retyping = (holder: Holder, root: TableName): string => `
  with skipped as (${skipped(holder)})
  select ${literal(`alter table ${tableSql(root)} `)} || string_agg(format('alter %I type %s', attname,
    concat_ws(' collate ', format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation)), ', ') as sql
  from pg_attribute
  where attrelid = ${oidOf(holder.name)} and (attrelid, attnum) in (
    select attrelid, attnum::integer from skipped
    union
    select refobjid, refobjsubid from pg_depend join skipped on classid = 'pg_class'::regclass and objid = attrelid)
  having count(*) > 0`;

/** Runs `work`, and restores what it has reset on a table, its partitions and its views. Throws if anything still differs. */
async function keepingSettings(transaction: Transaction, table: TableName, work: () => Promise<void>): Promise<void> {
  const list = async (kind = SETTINGS): Promise<string[]> => {
    const rows = await transaction.rows<{ statement: string }>(`
      ${withReaders([table])}
      select statement from pg_class as class, unnest(${kind}) with ordinality as listed(statement, place)
      where class.oid in (select id from found) order by class.oid, place`);
    return rows.map(({ statement }) => statement);
  };
  const without = (all: string[], others: string[]): string[] => all.filter((one) => !others.includes(one));
  const [before, linked] = [await list(), await list(LINKED_PRIVILEGES)];
  await work();
  const after = await list();
  // Default privileges apply to a view that is made again.
  for (const grant of without(after, before).filter((statement) => statement.startsWith('grant ')))
    await transaction.run(revoking(grant));
  for (const statement of without(before, await list())) await transaction.run(statement);
  const restored = await list();
  const lost = without(linked, await list(LINKED_PRIVILEGES));
  const [changed] = [...without(before, restored), ...without(restored, before), ...lost];
  if (changed) throw new QueryError(`this would change: ${changed}`);
}
