import { ident, idents } from '../../engine/sql/quote.js';
import type { QuerySite } from '../../warehouse/model-site.js';
import { SUM_COLUMNS } from '../analysis/refresh-plan.js';

/** Changes are rows with a `__sign`: 1 for one that was added, and -1 for one that was taken away. */

/** The incremental refresh cannot go on, or is not worth it. The message says why. */
export class NeedsRebuild extends Error {}

/** A temporary table of changes, none of which cancels another. */
export interface Changes {
  table: string;
  rows: number;
  columns: readonly string[];
}

/** The added or the removed rows, or both, as something to put after FROM. */
export function rowsOf({ table, columns }: Changes, sign?: 1 | -1): string {
  return `(select ${idents(columns)} from ${table}${sign ? ` where __sign = ${sign}` : ''})`;
}

/**
 * The rows of `signed` that are left once each pair of equal rows with opposite signs is taken out.
 * `signed` has `columns`, then `extra`, which end in `__sign`.
 */
export function netSql(
  site: QuerySite,
  signed: string,
  columns: readonly string[],
  extra = ['__sign'],
  compared = columns.map((name) => ident(name)),
): string {
  const all = idents([...columns, ...extra]);
  return `
    select ${all}
    from (
      select *,
        sum(__sign) over (partition by __identity) as __net,
        row_number() over (partition by __identity, __sign) as __nth
      from (select *, ${site.rowIdentity(compared)} as __identity from (${signed}) as signed(${all})) as identified
    ) as counted
    where __nth <= __net * __sign`;
}

/** Undefined if nothing is left. */
export async function netChanges(
  site: QuerySite,
  signed: string,
  columns: readonly string[],
): Promise<Changes | undefined> {
  const { table, rows } = await site.temporary(netSql(site, signed, columns));
  return rows > 0 ? { table, rows, columns } : undefined;
}

/** SQL that is true where these expressions equal a row of `keys`. */
export const isAmong = (expressions: readonly string[], keys: string): string =>
  `((${expressions.join(', ')}) in (select * from ${keys}))`;

/**
 * Conditions that between them, and without overlap, choose the rows whose key is in a table of keys, nulls included.
 * IS NOT DISTINCT FROM would do it in one, but no index or hash join serves that.
 */
export async function keyConditions(
  site: QuerySite,
  keys: string,
  count: number,
): Promise<((expressions: readonly string[]) => string)[]> {
  const names = Array.from({ length: count }, (_, index) => SUM_COLUMNS.key(index));
  if (count === 0) return [() => 'true'];
  const patterns = await site.rows<Record<string, boolean>>(
    `select distinct ${names.map((name) => `${name} is null as ${name}`).join(', ')} from ${keys}`,
  );
  return patterns.map((isNull) => (expressions) => {
    const present = names.filter((name) => !isNull[name]);
    const same = names.map((name) => `${name} is ${isNull[name] ? '' : 'not '}null`).join(' and ');
    const among = isAmong(
      expressions.filter((_, index) => !isNull[names[index] as string]),
      `(select ${present.join(', ')} from ${keys} where ${same}) as wanted`,
    );
    const nulls = expressions
      .filter((_, index) => isNull[names[index] as string])
      .map((expression) => `${expression} is null`);
    return [...(present.length > 0 ? [among] : []), ...nulls].join(' and ');
  });
}
