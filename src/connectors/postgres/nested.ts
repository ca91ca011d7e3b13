import { hasRows } from '../../engine/duckdb/session.js';
import { warn } from '../../support/scope.js';
import type { Postgres } from './connection.js';
import { isScalar } from './types.js';

/** Arrays and composite values become JSON. One that JSON would change becomes a JSON string of its own spelling. */

/** What a type is, and what its values hold at any depth. */
export interface NestedType {
  isArray: boolean;
  holdsArrays: boolean;
  holdsFloats: boolean;
  holdsJson: boolean;
}

/** The catalog's vectors are not counted as arrays, since they always start at 0. */
const NESTED_TYPES = `
  with recursive parts(root, oid) as (
    select oid, oid from pg_catalog.pg_type where oid = any($1) and typcategory in ('A', 'C')
    union
    select root, part.oid
    from parts
    join pg_catalog.pg_type t on t.oid = parts.oid
    cross join lateral (
      select unnest(array[t.typelem, t.typbasetype])
      union all
      select atttypid from pg_catalog.pg_attribute where attrelid = t.typrelid and attnum > 0
    ) as part(oid)
  )
  select root as oid,
    bool_or(oid = root and typinput = 'pg_catalog.array_in'::regproc) as "isArray",
    bool_or(oid <> root and typinput = 'pg_catalog.array_in'::regproc) as "holdsArrays",
    bool_or(oid in (700, 701)) as "holdsFloats",
    bool_or(oid in (114, 3802)) as "holdsJson"
  from parts
  join pg_catalog.pg_type using (oid)
  group by root`;

/** Those of the types that are nested, by their oid. */
export async function nestedTypes(postgres: Postgres, oids: readonly number[]): Promise<Map<number, NestedType>> {
  if (oids.every(isScalar)) return new Map();
  const rows = await postgres.rows<NestedType & { oid: string }>(NESTED_TYPES, [oids]);
  return new Map(rows.map((row) => [Number(row.oid), row]));
}

/** PostgreSQL's SQL for a nested value as JSON. A needless match only costs the value its JSON form. */
export function asJson(value: string, { isArray, holdsArrays, holdsFloats, holdsJson }: NestedType): string {
  // Dollar quotes mean the same whatever the session makes of backslashes.
  const matches = (text: string, pattern: string): string => `${text} ~ $$${pattern}$$`;
  const colons = (json: string): string => `length(regexp_replace(${json}::text, '[^:]+', '', 'g'))`;
  const text = `${value}::text`;
  const losses = [
    // A lower bound other than 1.
    isArray && matches(`array_dims(${value})`, '[[](?!1:)'),
    holdsArrays && matches(text, ':-?[0-9]+[]]=[{]'),
    // The sign of a zero.
    holdsFloats && matches(text, '[{(,]-0[,)}]'),
    // JSON's null would look like SQL's, and a second dimension like a JSON array.
    holdsJson && matches(text, String.raw`[{(,][\\"]*null[\\"]*[,)}]|^[{][{]`),
    // A key that an object has twice.
    holdsJson && `${colons(`to_json(${value})`)} <> ${colons(`to_jsonb(${value})`)}`,
  ].filter(Boolean);
  const json = `to_jsonb(${value})`;
  return losses.length > 0 ? `case when ${losses.join(' or ')} then to_jsonb(${text}) else ${json} end` : json;
}

/** `text` is a column of `source` that `asJson` has filled. */
export async function warnOfSpelled(name: string, text: string, source: string): Promise<void> {
  if (await hasRows(`from ${source} where starts_with(${text}, '"')`))
    warn(
      `column "${name}" has values that JSON would change, such as an array that does not start at 1, so each of those is a string, as PostgreSQL spells it`,
    );
}
