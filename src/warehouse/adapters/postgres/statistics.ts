import { InterruptedError, RowsmithError } from '../../../support/errors.js';
import type { TableName, Warehouse } from '../../interface.js';
import type { Transaction } from '../../transaction.js';
import { clearSkippedStatistics, type Holder, hasSkippedStatistics, lacksRows, oidOf } from './column-statistics.js';
import { withReaders } from './dependent-views.js';

type ListedHolder = Holder & { is_view: boolean; is_own: boolean; is_readable: boolean };

/** These tables with their partitions, and the materialized views over them, each after those that it reads. */
const holdersOf = (tables: readonly TableName[]): string => `
  ${withReaders(tables)}
  select class.oid::regclass::text as name, relkind = 'm' as is_view, relispopulated as is_filled,
    pg_has_role(relowner, 'usage') as is_own,
    has_table_privilege(class.oid, 'select') and has_schema_privilege(relnamespace, 'usage') as is_readable
  from pg_class as class left join found on id = class.oid
  where relkind in ('r', 'p', 'm') and (id is not null or relnamespace = 'rowsmith'::regnamespace)
  group by class.oid
  order by max(depth)`;

/**
 * Renews the statistics and materialized views that PostgreSQL has made from these tables, and from Rowsmith's own.
 * Returns a line for each that may still hold the values, with its mend.
 */
export async function renewDerived(warehouse: Warehouse, tables: readonly TableName[]): Promise<string[]> {
  const left: string[] = [];
  /** Each has a transaction of its own, so that its failure undoes no other. */
  const attempt = async <T>(
    subject: string,
    work: (transaction: Transaction) => Promise<T>,
  ): Promise<T | undefined> => {
    let hasBegun = false;
    try {
      return await warehouse.transaction((transaction) => {
        hasBegun = true;
        return work(transaction);
      });
    } catch (error) {
      if (!hasBegun || !(error instanceof RowsmithError) || error instanceof InterruptedError) throw error;
      left.push(`${subject} (${error.message}): mend that`);
      return undefined;
    }
  };

  for (const holder of await warehouse.transaction(({ rows }) => rows<ListedHolder>(holdersOf(tables)))) {
    const { name } = holder;
    if (!holder.is_own) {
      if (!(await warehouse.transaction((transaction) => holdsNothing(transaction, holder))))
        left.push(`${name}, which belongs to another user: grant this user its owner's role`);
      continue;
    }
    const hasSkipped = await attempt(name, async (transaction) => {
      if (holder.is_view && holder.is_filled) await transaction.run(`refresh materialized view ${name}`);
      left.push(...(await clearExtendedStatistics(transaction, holder)));
      await transaction.run(`analyze ${name}`);
      return hasSkippedStatistics(transaction, holder);
    });
    if (hasSkipped)
      await attempt(`the statistics of ${name}, which could not be cleared`, (transaction) =>
        clearSkippedStatistics(transaction, holder),
      );
  }
  return left;
}

/** A materialized view WITH NO DATA keeps the statistics of the rows that it once had. Only its readers see those. */
async function holdsNothing(transaction: Transaction, holder: ListedHolder): Promise<boolean> {
  if (holder.is_filled || !holder.is_readable) return false;
  const extended = await transaction.rows(`select 1 from pg_statistic_ext where stxrelid = ${oidOf(holder.name)}`);
  return extended.length === 0 && !(await hasSkippedStatistics(transaction, holder));
}

/**
 * ANALYZE renews these whoever owns them, unless it has no rows or a target of 0. Only a superuser may delete what they
 * hold, so they are made again. Returns those that keep their values.
 */
async function clearExtendedStatistics(transaction: Transaction, holder: Holder): Promise<string[]> {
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
          and (stxstattarget = 0 or ${lacksRows(holder)}
            or exists (select from pg_attribute where attrelid = stxrelid and attnum = any (stxkeys) and attstattarget = 0))
      ) as stays,
      format('drop statistics %1$s; %2$s; alter statistics %1$s set statistics %3$s; comment on statistics %1$s is %4$L; alter statistics %1$s owner to %5$s',
        name, pg_get_statisticsobjdef(oid), coalesce(stxstattarget, -1), obj_description(oid, 'pg_statistic_ext'), stxowner::regrole) as remake
    from pg_statistic_ext, format('%s.%I', stxnamespace::regnamespace, stxname) as name
    where stxrelid = ${oidOf(holder.name)}`);
  for (const { is_own: isOwn, remake } of found) if (isOwn) await transaction.run(remake);
  return found
    .filter(({ is_own: isOwn, stays }) => stays && !isOwn)
    .map(({ name, owner }) => `the statistics ${name}: have ${owner} drop them and create them again`);
}
