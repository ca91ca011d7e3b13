import { ident, idents } from '../../../sql/quote.js';
import type { Postgres } from '../connection.js';

/** PostgreSQL logs a row by the rules of the partition that holds it, so each is checked, and not just their parent. */

/** The names of the columns in the replica identity index of the table `c`, or else in its primary key, as JSON. */
export const KEY_COLUMNS = `(
  select json_agg(a.attname order by k.place)
  from pg_index i
  cross join unnest(i.indkey) with ordinality as k(attnum, place)
  join pg_attribute a on a.attrelid = c.oid and a.attnum = k.attnum
  where i.indrelid = c.oid and k.place <= i.indnkeyatts and i.indimmediate and i.indisvalid
    and case c.relreplident when 'i' then i.indisreplident else i.indisprimary end
)`;

const HOLDERS = `
  select
    n.nspname as schema, c.relname as name, c.relreplident as identity, ${KEY_COLUMNS} as key,
    c.relkind = 'f' as "isForeign", c.relpersistence = 'p' as "isLogged",
    (
      select json_agg(attname) from pg_attribute where attrelid = c.oid and attgenerated <> '' and not attisdropped
    ) as generated,
    current_setting('server_version_num')::integer >= 180000 as "refusesGenerated"
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  where c.relkind <> 'p' and c.oid in (select $1::oid union select relid from pg_partition_tree($1::oid))
  order by 1, 2`;

interface Holder {
  schema: string;
  name: string;
  identity: string;
  key: string | null;
  isForeign: boolean;
  isLogged: boolean;
  generated: string | null;
  refusesGenerated: boolean;
}

export interface Unfitness {
  message: string;
  hint: string;
  /** Whether the source refuses updates and deletes for as long as the table is published. */
  blocksWrites?: boolean;
}

/** Why a table's changes cannot be followed by `key`, if there is a reason. */
export async function unfitnessOf(
  postgres: Postgres,
  oid: number,
  key: readonly string[],
): Promise<Unfitness | undefined> {
  const faults = (await postgres.rows<Holder>(HOLDERS, [oid])).flatMap((holder) => faultOf(holder, key) ?? []);
  return faults.find(({ blocksWrites }) => blocksWrites) ?? faults[0];
}

function faultOf(holder: Holder, key: readonly string[]): Unfitness | undefined {
  const [label, sql] = [`${holder.schema}.${holder.name}`, ident(holder.schema, holder.name)];
  const [own, generated] = [holder.key, holder.generated].map((names) => JSON.parse(names ?? '[]')) as [
    string[],
    string[],
  ];
  const isFull = holder.identity === 'f';
  const useKey = `Run ALTER TABLE ${sql} REPLICA IDENTITY USING INDEX on a unique index of (${idents(key)}), or REPLICA IDENTITY DEFAULT if that is its primary key.`;
  if (holder.isForeign)
    return { message: `${label} is a foreign table, whose changes never reach the log`, hint: 'Read it with extract.' };
  if (!holder.isLogged)
    return {
      message: `${label} is unlogged, so its changes never reach the log`,
      hint: `Run ALTER TABLE ${sql} SET LOGGED; or read it with extract.`,
    };
  if (holder.identity === 'n' || (!isFull && own.length === 0))
    return {
      message: `${label} has no replica identity, so once published it would refuse updates`,
      hint: useKey,
      blocksWrites: true,
    };
  const unsent = generated.find(
    (name) => key.includes(name) || (holder.refusesGenerated && (isFull || own.includes(name))),
  );
  if (unsent)
    return {
      message: `the replica identity of ${label} holds the generated column "${unsent}", which PostgreSQL does not send`,
      hint: key.includes(unsent) ? 'Give it a replica identity index without that column.' : useKey,
      blocksWrites: holder.refusesGenerated,
    };
  if (isFull || key.every((name) => own.includes(name))) return undefined;
  return {
    message: `${label} logs its rows by (${own.join(', ')}), which does not hold the key (${key.join(', ')})`,
    hint: useKey,
  };
}
