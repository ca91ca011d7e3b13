import { countRows, hasRows } from '../../../engine/duckdb/session.js';
import { ident, literal } from '../../../sql/quote.js';
import { DataError } from '../../../support/errors.js';
import { counted } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';
import { tableLabel, tableSql } from '../../interface.js';
import type { Transaction } from '../../transaction.js';
import { keyAliases, type NumberedEvents, sameRecord, type Target } from './versions.js';

/**
 * Prepares events for the history algorithm. Events have `place`, `moment`, `gone`, the key's aliases, and a flag for
 * each unavailable column.
 */

/** The largest share of the open records that `missing: close` closes without `--force`. */
export const MAX_MISSING = 0.2;

/** Numbers each record's events. `key` has SQL for each part of the key. */
export async function numberEvents(
  transaction: Transaction,
  events: string,
  key: readonly string[],
  flags: readonly string[] = [],
  condition = 'true',
): Promise<NumberedEvents> {
  const items = key.map((sql, index) => `${sql} as k${index + 1}`);
  const record = `partition by ${key.join(', ')}`;
  const numbered = await transaction.temporary(`
    select ${['place', 'event.moment', 'gone', ...items, ...flags].join(', ')},
      row_number() over (${record} order by place) as step, count(*) over (${record}) as steps
    from ${events} as event
    where ${condition}`);
  return { ...numbered, hasRepeats: await hasRows(`select 1 from ${numbered.table} where step > 1`, transaction) };
}

const openIn = ({ main, origin }: Target): string =>
  `${tableSql(main)} as stored where stored.__current and stored.__origin = ${literal(origin)}`;

const missingFrom = (target: Target, events: string): string =>
  `${openIn(target)} and not exists (select 1 from ${events} as event where ${sameRecord(target, 'stored', 'event')})`;

/** A full refresh never drops history, so records that the source no longer has stay open. */
export async function warnOfMissing(transaction: Transaction, target: Target, events: string): Promise<void> {
  const missing = await countRows(`select 1 from ${missingFrom(target, events)}`, transaction);
  if (missing === 0) return;
  warn(
    `${tableLabel(target.main)} keeps ${counted(missing, 'current record')} that the input lacks, since --full-refresh never drops history; a snapshot loaded with missing: close closes such records`,
  );
}

/** Adds a delete for each open record that the snapshot lacks. `among` is true of the `stored` ones that it covers. */
export async function withMissing(
  transaction: Transaction,
  target: Target,
  events: string,
  { at, lastPlace, force, among = 'true' }: { at: string; lastPlace: number; force: boolean; among?: string },
): Promise<string> {
  const key = target.key.map(({ name }, index) => `${ident('stored', name)} as k${index + 1}`);
  const missing = await transaction.temporary(`
    select ${lastPlace} + row_number() over () as place, cast(${literal(at)} as timestamptz) as moment, true as gone, ${key.join(', ')}
    from ${missingFrom(target, events)} and ${among}`);
  const total = await countRows(`select 1 from ${openIn(target)}`, transaction);
  if (missing.rows > total * MAX_MISSING && !force) {
    const share = `${counted(missing.rows, 'record')} of ${counted(total, 'open one')}`;
    throw new DataError(`the input lacks ${share} in ${tableLabel(target.main)}, which is more than 20%`, {
      hint: 'Nothing was changed. If the input is complete, close them with --force.',
    });
  }
  return `(select * from ${events} as event union all select * from ${missing.table})`;
}

/** A file's row that is older than the open version is stale, not a change. */
export async function withoutStale(transaction: Transaction, target: Target, events: string): Promise<string> {
  const stale = await transaction.temporary(`
    select event.*
    from ${events} as event
    join ${tableSql(target.main)} as stored on ${sameRecord(target, 'stored', 'event')}
    where stored.__current and event.moment < stored.__start and not event.gone`);
  if (stale.rows === 0) return events;
  const fresh = `(select * from ${events} as event where not exists (select 1 from ${stale.table} as stale where stale.place = event.place))`;
  // A file that lists a record's versions has the old ones each time that it is loaded.
  const key = keyAliases(target.key).join(', ');
  const outdated = await countRows(
    `select ${key} from ${stale.table} except select ${key} from ${fresh} as fresh`,
    transaction,
  );
  if (outdated > 0)
    warn(`${counted(outdated, 'row')} left out, since ${tableLabel(target.main)} has a later version of each`);
  return fresh;
}

/**
 * Arrival order wins, so a change dated before the previous one takes effect at the previous one's time. An event that
 * changes nothing does not delay later ones, or the result would depend on where batches are cut.
 */
export async function inArrivalOrder(
  transaction: Transaction,
  target: Target,
  numbered: NumberedEvents,
  changes: string,
): Promise<void> {
  const key = keyAliases(target.key).join(', ');
  const known = await laterChanges(transaction, target, numbered);
  if (known.rows === 0 && !numbered.hasRepeats) return;
  const { table } = await transaction.temporary(`
    select *, min(earliest) over (partition by ${key} order by step desc) as effective
    from (
      select event.*, change.step is not null as is_change, greatest(
        event.moment,
        known.latest,
        max(case when change.step is not null then event.moment end) over (partition by ${key} order by step)
      ) as earliest
      from ${numbered.table} as event
      left join ${changes} as change using (${key}, step)
      left join ${known.table} as known using (${key})
    ) as floors`);
  const late = await countRows(
    `select 1 from ${table} as event where is_change and effective > event.moment`,
    transaction,
  );
  if (late > 0)
    warn(`${counted(late, 'change')} to ${tableLabel(target.main)} came late, and took effect with the change before`);
  await transaction.run(
    `update ${numbered.table} as event set moment = timed.effective from ${table} as timed where timed.place = event.place and timed.effective <> event.moment`,
  );
}

/**
 * When each record last changed, for the records that changed after the batch's earliest event. Usually there are none.
 */
async function laterChanges(
  transaction: Transaction,
  target: Target,
  numbered: NumberedEvents,
): Promise<{ table: string; rows: number }> {
  const [earliest] = await transaction.rows<{ at: string }>(
    `select cast(min(moment) as text) as "at" from ${numbered.table}`,
  );
  const key = keyAliases(target.key).map((alias) => `event.${alias}`);
  const changedAt = 'case when stored.__current then stored.__start else stored.__end end';
  return transaction.temporary(`
    select ${key.join(', ')}, max(${changedAt}) as latest
    from ${numbered.table} as event
    join ${tableSql(target.main)} as stored on ${sameRecord(target, 'stored', 'event')}
    where event.step = 1 and ${changedAt} > cast(${literal(earliest?.at)} as timestamptz)
    group by ${key.join(', ')}`);
}
