import type { Compared } from '../../dialect.js';

/** Rows as multisets, in DuckDB's SQL. */

/** An array of a fixed size is listed only so that `identity` takes its hash. */
const INEXACT = /\b(FLOAT|DOUBLE|INTERVAL|VARIANT|UNION|GEOMETRY|TIME WITH TIME ZONE)\b|\[\d+\]/i;

export const isExact = (type: string): boolean => !INEXACT.test(type);

/** The bytes of a value's text tell apart what equality does not: `30 days` and `1 month`, or `0.0` and `-0.0`. */
const identityParts = (values: readonly Compared[], beside = (sql: string): string => sql): string[] =>
  values.flatMap(({ sql, isExact: exact }) => (exact ? sql : [beside(sql), `encode(cast(${sql} as varchar))`]));

/** DuckDB 2.0.0 crashes when it joins or sorts by a row that holds an array of a fixed size. */
export const identity = (values: readonly Compared[]): string =>
  `row(${identityParts(values, (sql) => `hash(${sql})`).join(', ') || 'true'})`;

/** Its own columns have names that no table's do. */
export function net(signed: string, values: readonly Compared[], sign: string, address?: string): string {
  const [total, places, copy] = ['rowsmith_net', 'rowsmith_places', 'rowsmith_copy'];
  const items = values.map(({ sql }) => sql);
  const addresses = address ? `, list(${address}) as ${places}` : '';
  const copies = address
    ? `unnest(case when ${total} > 0 then list_resize(cast([] as bigint[]), ${total}) else list_sort(${places}, 'asc', 'nulls last')[1:-${total}] end)`
    : `unnest(range(abs(${total})))`;
  const kept = [...items, `cast(sign(${total}) as integer) as ${sign}`];
  return `
    select * ${address ? '' : `exclude (${copy})`}
    from (
      select ${kept.join(', ')}, ${copies} as ${address ?? copy}
      from (
        select ${[...items, `cast(sum(${sign}) as bigint) as ${total}`].join(', ')}${addresses}
        from (${signed}) as signed
        group by ${identityParts(values.map(({ sql, isExact: exact }) => ({ sql: `signed.${sql}`, isExact: exact }))).join(', ') || '()'}
      )
      where ${total} <> 0
    )`;
}
