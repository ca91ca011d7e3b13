import { literal } from '../../../sql/quote.js';
import type { Family } from '../../metadata/managed-tables.js';
import type { Transaction } from '../../transaction.js';

/** Drops one origin's versions that were closed before an instant, in every table of a history. */
export async function dropOldVersions(
  transaction: Transaction,
  family: Family,
  origin: string,
  before: Date,
): Promise<void> {
  const where = `not stored.__current and stored.__origin = ${literal(origin)}
    and stored.__end < cast(${literal(before.toISOString())} as timestamptz)`;
  for (const entry of [family.root, ...family.members].filter(({ kind }) => kind === 'history')) {
    const table = family.storedIn(entry);
    if (await transaction.columns(table)) await transaction.delete(table, { where });
  }
}
