import { ident, literal, literals } from '../../../sql/quote.js';
import type { TableName } from '../../interface.js';
import { recordsOf } from '../../metadata/managed-tables.js';
import type { Transaction } from '../../transaction.js';
import type { Rows } from '../prepare-rows.js';

/**
 * Changes apply in arrival order, so applying a batch twice would undo the changes in between. A digest detects the
 * repeat.
 */

const MAX_REMEMBERED = 1000;

interface Digest {
  /** The digest of the first event alone. */
  opening: string;
  digest: string;
  latest: string;
}

/** Nulls leave no trace, so a column that only later events have does not alter the digest of earlier ones. */
async function digestOf(transaction: Transaction, rows: Rows, events: number): Promise<Digest> {
  const names = [
    ...rows.columns.map(({ name }) => name).sort(),
    ...(rows.nested?.arrays ?? []).map(({ column }) => column),
  ];
  const values = names.map((name) => `${literal(`${name}=`)} || cast(${ident(name)} as varchar)`);
  const [digest] = await transaction.scratch.rows<Digest>(`
    select bit_xor(hashed) filter (__place = 1) as opening, bit_xor(hashed) as digest, cast(max(__at) as varchar) as latest
    from (
      select __place, __at, md5_number(concat_ws(chr(30), ${['__place', '__op', '__at', '__unavailable', ...values].join(', ')})) as hashed
      from (${rows.sql})
      where __place <= ${events}
    )`);
  return digest as Digest;
}

/**
 * Records this batch, and returns how many of its first events repeat an earlier batch: all of them, or the old part of
 * a file that has grown.
 */
export async function replayedEvents(
  transaction: Transaction,
  table: TableName,
  origin: string,
  rows: Rows,
): Promise<number> {
  if (rows.rows === 0) return 0;
  const own = `${recordsOf(table)} and origin = ${literal(origin)}`;
  const whole = await digestOf(transaction, rows, rows.rows);
  // Within one instant a value may really go back and forth, so a batch counts only if it is the last or time has moved on.
  const candidates = await transaction.rows<{ events: string; digest: string }>(`
    select events, digest from rowsmith.batch
    where ${own} and opening = ${literal(whole.opening)} and events <= ${rows.rows}
      and (serial = (select max(serial) from rowsmith.batch where ${own})
        or latest < (select max(latest) from rowsmith.batch where ${own}))
    order by events desc`);
  let replayed = 0;
  for (const candidate of candidates) {
    const events = Number(candidate.events);
    if (events === rows.rows && candidate.digest === whole.digest) return events;
    if (events === rows.rows || candidate.digest !== (await digestOf(transaction, rows, events)).digest) continue;
    replayed = events;
    break;
  }
  await transaction.run(`
    insert into rowsmith.batch
    select ${literals([table.schema, table.name, origin])}, coalesce(max(serial), 0) + 1, ${literal(whole.opening)},
      ${rows.rows}, ${literal(whole.digest)}, cast(${literal(whole.latest)} as timestamptz)
    from rowsmith.batch where ${own}`);
  await transaction.run(`
    delete from rowsmith.batch
    where ${own} and serial <= (select max(serial) from rowsmith.batch where ${own}) - ${MAX_REMEMBERED}`);
  return replayed;
}
