import { countRows } from '../../../engine/duckdb/session.js';
import type { SourceTable } from '../../../engine/frame/relation.js';
import { ident, literal, literals } from '../../../sql/quote.js';
import { ConfigError, DataError } from '../../../support/errors.js';
import { counted } from '../../../support/messages.js';
import { type TableName, tableLabel, tableSql } from '../../interface.js';
import { type Entry, Family, missingTable, recordsOf } from '../../metadata/managed-tables.js';
import { log, noteUpdates } from '../../metadata/update-log.js';
import type { Transaction } from '../../transaction.js';
import { MAX_MISSING } from './events.js';
import { closingAt, type NumberedEvents, sameRecord, type Target } from './versions.js';

/**
 * A new snapshot says nothing of the rows that its source has lost. During a resync, loads note the open versions that
 * their events match. At its end, the open versions that are neither new nor noted are closed.
 */

/** Records which feed fills an origin of a history, and refuses its namesake table of another database. */
export function noteFeed(family: Family, origin: string, { feed, database }: SourceTable, force = false): void {
  const { root } = family;
  const known = root.feeds?.find((other) => other.origin === origin && other.step === feed);
  if (known?.database && database && known.database !== database && !force) {
    throw new ConfigError(`${family.label(root)} holds the rows of ${known.database}, and these are of ${database}`, {
      hint: 'Keep them apart with schema_name: "{db}_{schema}" or with an origin. If it is one database under a new name, run once with --force.',
    });
  }
  const own = { origin, step: feed, database: database ?? known?.database };
  root.feeds = [...(root.feeds ?? []).filter((other) => other !== known), own].sort((a, b) =>
    a.origin.localeCompare(b.origin, 'en'),
  );
}

export async function noteMatches(transaction: Transaction, main: Target, { table }: NumberedEvents): Promise<void> {
  if (!main.entry.resync) return;
  await transaction.run(`
    insert into rowsmith.resync_match
    select ${literals([main.main.schema, main.entry.name])}, stored.__id
    from ${tableSql(main.main)} as stored
    join ${table} as event on event.step = 1 and ${sameRecord(main, 'stored', 'event')}
    where stored.__current and stored.__id <= ${main.entry.resync.lastId}`);
}

async function historyOf(transaction: Transaction, table: TableName): Promise<Family> {
  const family = await Family.find(transaction, table);
  if (!family && !(await transaction.columns(table))) throw await missingTable(transaction, table);
  if (family?.root.kind !== 'history') throw new ConfigError(`${tableLabel(table)} keeps no history`);
  return family;
}

const forgetMatches = (transaction: Transaction, family: Family): Promise<unknown> =>
  transaction.run(`delete from rowsmith.resync_match where ${recordsOf(family.table(family.root))}`);

/** Starts a resync of a table, or starts it again. Returns the table's label. */
export async function startResync(transaction: Transaction, table: TableName, step: string): Promise<string> {
  const family = await historyOf(transaction, table);
  const { root } = family;
  if (root.resync && root.resync.step !== step)
    throw new ConfigError(`${family.label(root)} is being resynced from ${root.resync.step}`, {
      hint: `End that first, with rowsmith endsync ${root.resync.step}.`,
    });
  root.resync = { step, lastId: root.lastId ?? 0 };
  await forgetMatches(transaction, family);
  await family.save();
  await log(transaction, 'INFO', `resync of ${family.label(root)} started`);
  return family.label(root);
}

/** Ends a resync, and unless it is cancelled closes what the snapshot lacked. Undefined if the table is in none. */
export async function endResync(
  transaction: Transaction,
  table: TableName,
  step: string,
  { force = false, cancel = false },
): Promise<{ table: string; closed: number } | undefined> {
  const family = await historyOf(transaction, table);
  const { root } = family;
  if (root.resync?.step !== step) return undefined;
  const closed = cancel ? 0 : await closeUnmatched(transaction, family, root.resync, force);
  root.resync = undefined;
  await forgetMatches(transaction, family);
  await family.save();
  await log(transaction, 'INFO', `resync of ${family.label(root)} ended, and closed ${counted(closed, 'record')}`);
  return { table: family.label(root), closed };
}

async function closeUnmatched(
  transaction: Transaction,
  family: Family,
  { step, lastId }: NonNullable<Entry['resync']>,
  force: boolean,
): Promise<number> {
  const began = performance.now();
  const { root } = family;
  const main = family.storedIn(root);
  const others = (root.feeds ?? []).filter((feed) => feed.step !== step).map(({ origin }) => origin);
  const own = (root.feeds ?? []).filter((feed) => feed.step === step).map(({ origin }) => origin);
  if (own.length === 0 && others.length > 0)
    throw new ConfigError(`nothing in ${family.label(root)} has come from ${step} under that name`, {
      hint: 'Load the new snapshot first.',
    });
  const sharer = root.feeds?.find((feed) => feed.step !== step && own.includes(feed.origin));
  if (sharer && !force)
    throw new ConfigError(`${family.label(root)} has records from ${sharer.step} too, which would close as well`, {
      hint: 'If that is an earlier name of this step, or its source took a snapshot too, add --force.',
    });
  const open = `${tableSql(main)} as stored where stored.__current${own.length > 0 ? ` and stored.__origin in (${literals(own)})` : ''}`;
  const key = root.key ?? [];
  const gone = await transaction.temporary(`
    select ${['stored.__id', 'stored.__origin', ...key.map((name) => ident('stored', name))].join(', ')}
    from ${open} and stored.__id <= ${lastId} and not exists (
      select 1 from rowsmith.resync_match where ${recordsOf(family.table(root))} and id = stored.__id
    )`);
  if (gone.rows === 0) return 0;
  const total = await countRows(`select 1 from ${open}`, transaction);
  if (gone.rows > total * MAX_MISSING && !force) {
    const share = `${counted(gone.rows, 'record')} of ${counted(total, 'open one')}`;
    throw new DataError(`the new snapshot lacks ${share} in ${family.label(root)}, which is more than 20%`, {
      hint: 'Nothing was changed. Wait until all of it has been loaded; if it has, close them with --force.',
    });
  }

  const closing = closingAt(`cast(${literal(new Date().toISOString())} as timestamptz)`);
  const from = `${gone.table} as gone`;
  const children = family.members.filter((member) => member.kind === 'history' && member.key);
  for (const child of children) {
    const sameKey = key.map(
      (name, index) =>
        `cast(${ident('gone', name)} as text) = cast(${ident('stored', child.key?.[index] ?? name)} as text)`,
    );
    const where = ['stored.__current', 'stored.__origin = gone.__origin', ...sameKey].join(' and ');
    await transaction.update(family.storedIn(child), closing, { from, where });
  }
  await transaction.update(main, closing, { from, where: 'stored.__current and stored.__id = gone.__id' });
  await noteUpdates(
    transaction,
    [root, ...family.members].map((entry) => family.table(entry)),
    began,
  );
  return gone.rows;
}
