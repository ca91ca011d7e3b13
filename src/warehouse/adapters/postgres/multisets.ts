import type { Compared } from '../../dialect.js';

/** Rows as multisets, in PostgreSQL's SQL. */

const EXACT =
  /^(boolean|smallint|integer|bigint|numeric\([\d,-]+\)|text|character varying(\(\d+\))?|character\(\d+\)|name|bytea|uuid|date|time(stamp)?(\(\d\))? without time zone|timestamp(\(\d\))? with time zone|oid|money|inet)(\[\])?$/;

export const isExact = (type: string): boolean => EXACT.test(type);

/** Not every type has an equality, and 1.0 equals 1.00. */
export const identity = (values: readonly Compared[]): string =>
  `cast(row(${values.map(({ sql }) => sql).join(', ')}) as text) collate "C"`;

/** Its own columns have names that no table's do. */
export function net(signed: string, values: readonly Compared[], sign: string, address?: string): string {
  const names = [...values.map(({ sql }) => sql), sign, ...(address ? [address] : [])].join(', ');
  // The nth copy of a row with one sign is left if the other sign has fewer.
  return `
    select ${names}
    from (
      select *, sum(${sign}) over same as rowsmith_net, row_number() over same as rowsmith_nth, count(*) over same as rowsmith_copies
      from (select *, ${identity(values)} as rowsmith_identity from (${signed}) as signed) as identified
      window same as (partition by rowsmith_identity order by ${sign} rows between unbounded preceding and unbounded following)
    ) as counted
    where rowsmith_nth <= -rowsmith_net or rowsmith_nth > rowsmith_copies - rowsmith_net`;
}
