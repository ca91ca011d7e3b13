import { randomBytes } from 'node:crypto';
import type { Relation } from '../../../engine/frame/relation.js';
import { ident, literal } from '../../../sql/quote.js';
import { ConfigError, DataError } from '../../../support/errors.js';
import type { ReadRequest } from '../../files/options.js';
import { Postgres, withPostgres } from '../connection.js';
import { readQuery } from '../read.js';
import type { FollowedTable } from './followed-table.js';
import { withoutMisfits } from './misfits.js';
import { parseLsn } from './pgoutput.js';
import { columnNames } from './tables.js';

/** The slot, and snapshots that line up with the stream. */

export const RESYNC_HINT = 'Run with --full-refresh to take a new snapshot; the history so far is kept.';

export const connectForReplication = (url: string): Promise<Postgres> =>
  Postgres.connect(url, { replication: 'database' });

/** Refuses to go on from `lsn` if the slot no longer holds all that came after it. Returns where the slot stands. */
export async function checkSlot(postgres: Postgres, name: string, lsn: bigint): Promise<bigint> {
  const [slot] = await postgres.rows<{ confirmed: string | null; status: string }>(
    'select confirmed_flush_lsn as confirmed, wal_status as status from pg_replication_slots where slot_name = $1 and database = current_database()',
    [name],
  );
  if (slot?.confirmed && slot.status !== 'lost' && parseLsn(slot.confirmed) <= lsn) return parseLsn(slot.confirmed);
  const fault = !slot
    ? 'is gone'
    : slot.status === 'lost'
      ? 'fell too far behind and was given up'
      : 'has been read past what this warehouse holds';
  throw new DataError(`the replication slot ${name} ${fault}, so changes would be missed`, { hint: RESYNC_HINT });
}

export const hasSlot = async (postgres: Postgres, name: string): Promise<boolean> =>
  (await postgres.rows('select 1 from pg_replication_slots where slot_name = $1', [name])).length > 0;

/** A slot that the user named may hold another reader's position. */
export async function refuseTakenSlot(postgres: Postgres, name: string): Promise<void> {
  if (!(await hasSlot(postgres, name))) return;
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
export async function takeSnapshot(
  { url, reject }: Pick<ReadRequest, 'reject'> & { url: string },
  tables: readonly FollowedTable[],
  slot?: string,
): Promise<Snapshot> {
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
        const rows = await readQuery(reader, `select ${items.join(', ')} from ${sql}`, {
          nestedAsText: true,
          vet: (text) => withoutMisfits(text, `${schema}.${table}`, reject),
        });
        const changes = `select *, 'upsert' as __op, ${literal(now)}::timestamptz as __at, null::varchar[] as __unavailable from (${rows.sql})`;
        snapshot.tables.set(table, {
          ...rows,
          sql: changes,
          key: key.map((column) => names.get(column) ?? column),
          extent: 'changes',
          completeAt: now,
          source: { schema, table, columns: [...names.values()] },
        });
      }
      return snapshot;
    });
  } finally {
    await holder.close();
  }
}
