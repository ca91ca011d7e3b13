import { AccessError } from '../../support/errors.js';
import { pause } from '../../support/scope.js';
import type { OpenTransaction } from './driver.js';
import { UNLISTED } from './open-transactions.js';

type Query = (sql: string) => Promise<string[][]>;

/** InnoDB renews its list only once nobody has read it for a tenth of a second. */
const LIST_MILLISECONDS = 110;

/** Only those that write count, since MySQL dates a row by its statement and not by its transaction. */
export async function openTransactions(query: Query, probes: readonly string[]): Promise<OpenTransaction[]> {
  await query('commit');
  const ids = (await listed(query)) ?? ((await hasUncommittedRows(query, probes)) ? [UNLISTED] : []);
  return ids.map((id) => ({ id, hasWritten: true }));
}

/** Undefined if the user lacks the PROCESS privilege, or others keep the list from being renewed. */
async function listed(query: Query): Promise<string[] | undefined> {
  for (let attempt = 0; attempt < 3; attempt++) {
    // The list is fresh if it shows this very statement.
    const mark = `rowsmith ${Math.random()}`;
    await query('start transaction with consistent snapshot');
    try {
      const rows = await query(`/* ${mark} */
        select trx_id, trx_mysql_thread_id = connection_id(), trx_query like '%${mark}%',
          trx_rows_modified + trx_tables_locked > 0
        from information_schema.innodb_trx`);
      if (rows.some(([, isOwn, isFresh]) => Number(isOwn) && Number(isFresh)))
        return rows.filter(([, isOwn, , writes]) => !Number(isOwn) && Number(writes)).map(([id]) => String(id));
    } catch (error) {
      if (!(error instanceof AccessError)) throw error;
      return undefined;
    } finally {
      await query('commit');
    }
    await pause(LIST_MILLISECONDS);
  }
  return undefined;
}

async function hasUncommittedRows(query: Query, probes: readonly string[]): Promise<boolean> {
  const resultAt = async (level: string, probe: string): Promise<string> => {
    await query(`set session transaction isolation level ${level}`);
    return String(await query(probe));
  };
  for (const probe of probes)
    if ((await resultAt('read uncommitted', probe)) !== (await resultAt('repeatable read', probe))) return true;
  return false;
}
