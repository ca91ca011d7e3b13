import type { Compared } from '../../dialect.js';

/** Rows as multisets, in DuckDB's SQL. */

const INEXACT = /\b(FLOAT|DOUBLE|INTERVAL|VARIANT|UNION|GEOMETRY|TIME WITH TIME ZONE)\b/i;

export const isExact = (type: string): boolean => !INEXACT.test(type);

/** The bytes of a value's text tell apart what equality does not: `30 days` and `1 month`, or `0.0` and `-0.0`. */
const identityParts = (values: readonly Compared[]): string[] =>
  values.flatMap(({ sql, isExact: exact }) => (exact ? sql : [sql, `encode(cast(${sql} as varchar))`]));

export const identity = (values: readonly Compared[]): string => `row(${identityParts(values).join(', ') || 'true'})`;

export function net(signed: string, values: readonly Compared[], sign: string, address?: string): string {
  const items = values.map(({ sql, isExact: exact }) => (exact ? sql : `first(${sql}) as ${sql}`));
  const addresses = address ? `, list(${address}) as addresses` : '';
  const copies = address
    ? `unnest(case when net > 0 then list_resize(cast([] as bigint[]), net) else list_sort(addresses, 'asc', 'nulls last')[1:-net] end)`
    : 'unnest(range(abs(net)))';
  const kept = [...values.map(({ sql }) => sql), `cast(sign(net) as integer) as ${sign}`];
  return `
    select * ${address ? '' : 'exclude (copy)'}
    from (
      select ${kept.join(', ')}, ${copies} as ${address ?? 'copy'}
      from (
        select ${[...items, `cast(sum(${sign}) as bigint) as net`].join(', ')}${addresses}
        from (${signed}) as signed
        group by ${identityParts(values.map(({ sql, isExact: exact }) => ({ sql: `signed.${sql}`, isExact: exact }))).join(', ') || '()'}
      )
      where net <> 0
    )`;
}
