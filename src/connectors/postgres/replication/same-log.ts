import { DataError } from '../../../support/errors.js';
import type { Postgres } from '../connection.js';
import { formatLsn, type Message, parseLsn } from './pgoutput.js';
import { checkSlot, RESYNC_HINT } from './slot.js';
import type { WalStream } from './wal.js';

/** A source that is put back to an earlier copy writes other changes at the same places in its log. */

/** Tells a transaction from any other, even one that commits at the same place in another copy of the log. */
export const markOf = ({ commitLsn, microseconds }: Message & { tag: 'begin' }): string =>
  `${formatLsn(commitLsn)}@${microseconds}`;

export async function endOfLog(postgres: Postgres): Promise<bigint> {
  const [now] = await postgres.rows<{ lsn: string }>(
    'select case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_flush_lsn() end as lsn',
  );
  return parseLsn(now?.lsn ?? '');
}

export const restoredSource = ({ label }: Postgres): DataError =>
  new DataError(`the log of ${label} is not the one that was loaded, as after restoring it from a backup`, {
    hint: RESYNC_HINT,
  });

/**
 * Reads the stream from where the slot stands up to the stored position. That stretch must end with the transaction
 * that was loaded last, if it is recent enough to be there, and hold no later one.
 */
export async function replayLoaded(
  postgres: Postgres,
  wal: WalStream,
  { slot, lsn, last }: { slot: string; lsn: bigint; last: string },
  onRelation: (message: Message) => void,
): Promise<void> {
  let [replayed, isInTransaction] = ['', false];
  for (;;) {
    const item = wal.peek();
    if (item === undefined) {
      await wal.wait(50);
      continue;
    }
    if (item.tag === 'keepalive' && !isInTransaction && item.sentLsn >= lsn) break;
    if (item.tag === 'begin' && item.commitLsn >= lsn) break;
    wal.take();
    if (item.tag === 'begin') [replayed, isInTransaction] = [markOf(item), true];
    if (item.tag === 'commit') isInTransaction = false;
    if (item.tag === 'relation') onRelation(item);
  }
  if (replayed === last) return;
  // Until the stream began, the slot could still move on, at the word of a reader that has since ended.
  const isBeforeSlot = replayed === '' && parseLsn(last.split('@')[0] ?? '') < (await checkSlot(postgres, slot, lsn));
  if (!isBeforeSlot) throw restoredSource(postgres);
}
