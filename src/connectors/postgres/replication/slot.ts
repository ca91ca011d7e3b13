import { randomBytes } from 'node:crypto';
import type { Relation } from '../../../engine/frame/relation.js';
import { ident, literal } from '../../../engine/sql/quote.js';
import { AccessError, ConfigError, DataError } from '../../../support/errors.js';
import { Postgres, withPostgres } from '../connection.js';
import { readQuery } from '../read.js';
import { parseLsn } from './pgoutput.js';
import { columnNames, type FollowedTable } from './tables.js';

/** The slot and the publication, which share a name, and snapshots that line up with the stream. */

export const RESYNC_HINT = 'Run with --full-refresh to take a new snapshot; the history so far is kept.';

export const connectForReplication = (url: string): Promise<Postgres> =>
  Postgres.connect(url, { replication: 'database' });

/** Filters on rows and columns came with PostgreSQL 15, so they are looked for by way of JSON. */
const PUBLISHED = `
  select prrelid as oid,
    pubinsert and pubupdate and pubdelete and pubtruncate and (pubviaroot or relkind is distinct from 'p')
      and coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') is null as "isWhole"
  from pg_publication p
  left join pg_publication_rel r on r.prpubid = p.oid
  left join pg_class c on c.oid = r.prrelid
  where pubname = $1`;

/** Makes the publication hold just these tables. One that already does is left alone, so an owner can make it. */
export async function publishTables(postgres: Postgres, name: string, tables: readonly FollowedTable[]): Promise<void> {
  const published = await postgres.rows<{ oid: string | null; isWhole: boolean }>(PUBLISHED, [name]);
  if (published.some(({ isWhole }) => !isWhole)) {
    throw new ConfigError(`the publication ${name} leaves out some changes, rows or columns`, {
      hint: 'Make it with no filters, with every operation, and with publish_via_partition_root = true; or choose another slot.',
    });
  }
  const oids = published.map(({ oid }) => Number(oid));
  if (oids.length === tables.length && tables.every(({ oid }) => oids.includes(oid))) return;
  const list = tables.map(({ sql }) => sql).join(', ');
  const statement =
    published.length > 0
      ? `alter publication ${ident(name)} set table ${list}`
      : `create publication ${ident(name)} for table ${list} with (publish_via_partition_root = true)`;
  await postgres.run(statement).catch((error: unknown) => {
    throw error instanceof AccessError
      ? new AccessError(error.message, { hint: `Have the tables' owner run: ${statement};` })
      : error;
  });
}

/** Refuses to go on from `lsn` if the slot no longer holds all that came after it. */
export async function checkSlot(postgres: Postgres, name: string, lsn: bigint): Promise<void> {
  const [slot] = await postgres.rows<{ confirmed: string | null; status: string }>(
    'select confirmed_flush_lsn as confirmed, wal_status as status from pg_replication_slots where slot_name = $1 and database = current_database()',
    [name],
  );
  const isWhole = slot?.confirmed && slot.status !== 'lost' && parseLsn(slot.confirmed) <= lsn;
  if (isWhole) return;
  const fault = !slot
    ? 'is gone'
    : slot.status === 'lost'
      ? 'fell too far behind and was given up'
      : 'has been read past what this warehouse holds';
  throw new DataError(`the replication slot ${name} ${fault}, so changes would be missed`, { hint: RESYNC_HINT });
}

/** A slot that the user named may hold another reader's position. */
export async function refuseTakenSlot(postgres: Postgres, name: string): Promise<void> {
  if ((await postgres.rows('select 1 from pg_replication_slots where slot_name = $1', [name])).length === 0) return;
  throw new ConfigError(`the replication slot ${name} exists, and this warehouse has not read from it`, {
    hint: 'Choose another name. If nothing else needs it, --full-refresh replaces it.',
  });
}

/** Returns whether there was one. */
export async function dropSlot(postgres: Postgres, name: string): Promise<boolean> {
  const dropped = await postgres.rows(
    'select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = $1 and database = current_database()',
    [name],
  );
  return dropped.length > 0;
}

export interface Snapshot {
  /** It holds exactly the transactions that commit before this. */
  lsn: bigint;
  tables: Map<string, Relation>;
}

/** Makes a slot, a temporary one unless it is named, and reads the tables as they were at its start. */
export async function takeSnapshot(url: string, tables: readonly FollowedTable[], slot?: string): Promise<Snapshot> {
  const holder = await connectForReplication(url);
  try {
    return await withPostgres(url, async (reader) => {
      const [{ now } = { now: '' }] = await reader.rows<{ now: string }>('select now()');
      const name = slot ? ident(slot) : `rowsmith_snapshot_${randomBytes(6).toString('hex')} TEMPORARY`;
      const [made] = await holder.rows<{ consistent_point: string; snapshot_name: string }>(
        `CREATE_REPLICATION_SLOT ${name} LOGICAL pgoutput EXPORT_SNAPSHOT`,
      );
      // Row security would hide rows that the stream then changes; with it off, that is an error instead.
      await reader.run(`
        begin isolation level repeatable read read only;
        set transaction snapshot ${literal(made?.snapshot_name)};
        set local row_security = off;
        set local statement_timeout = 0;
        set local idle_in_transaction_session_timeout = 0;
        lock table ${tables.map(({ sql }) => sql).join(', ')} in access share mode`);
      const snapshot: Snapshot = { lsn: parseLsn(made?.consistent_point ?? ''), tables: new Map() };
      for (const { name: table, schema, sql, columns, key } of tables) {
        const names = columnNames(columns);
        const items = columns.map((column) => `${ident(column)} as ${ident(names.get(column) ?? column)}`);
        const rows = await readQuery(reader, `select ${items.join(', ')} from ${sql}`, { nestedAsText: true });
        const changes = `select *, 'upsert' as __op, ${literal(now)}::timestamptz as __at, null::varchar[] as __unavailable from (${rows.sql})`;
        snapshot.tables.set(table, {
          ...rows,
          sql: changes,
          key: key.map((column) => names.get(column) ?? column),
          extent: 'changes',
          completeAt: now,
          source: { schema, table },
        });
      }
      return snapshot;
    });
  } finally {
    await holder.close();
  }
}
