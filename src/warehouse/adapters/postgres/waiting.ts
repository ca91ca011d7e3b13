import type { Postgres } from '../../../connectors/postgres/connection.js';
import { environment } from '../../../support/environment.js';
import { ConnectionError, codeOf } from '../../../support/errors.js';
import { currentScope, pause } from '../../../support/scope.js';
import { digest } from '../../table-id.js';

/** Locks on PostgreSQL. Each belongs to a transaction, so that it holds through a pooler. No wait is silent or endless. */

const NOTICE_MILLISECONDS = 2000;

/** Others queue behind a session that waits for a table, so it waits only this long at a time. */
const TABLE_WAIT = '40ms';

export const lockWaitSeconds = (usual: number): number => Number(environment().ROWSMITH_LOCK_WAIT ?? usual);

/** The bytes of "rowsmith", as the key of the advisory lock that loads take turns at. */
export const WRITERS_LOCK = String(Buffer.from('rowsmith').readBigInt64BE());

/** The two numbers of an advisory lock. */
export const lockKey = (name: string): string =>
  `${Buffer.from('rows').readInt32BE()}, ${Number.parseInt(digest(name).slice(0, 8), 16) | 0}`;

/** Repeats `attempt` until it succeeds. `what` follows "waiting for". */
export async function waitFor(what: string, attempt: () => Promise<boolean>, usualSeconds = 3600): Promise<void> {
  const [began, seconds] = [Date.now(), lockWaitSeconds(usualSeconds)];
  let hasTold = false;
  for (let delay = 10; !(await attempt()); delay = Math.min(delay * 1.5, 400)) {
    if (Date.now() - began > seconds * 1000)
      throw new ConnectionError(`gave up waiting for ${what} after ${seconds} s`, {
        hint: 'Run again later, or wait longer with ROWSMITH_LOCK_WAIT=SECONDS.',
      });
    if (!hasTold && Date.now() - began > NOTICE_MILLISECONDS) {
      hasTold = true;
      currentScope().inform?.(`waiting for ${what}`);
    }
    await pause(delay * (0.5 + Math.random()));
  }
}

export const tryLockSql = (key: string): string => `select pg_try_advisory_xact_lock(${key}) as is_locked`;

/** Runs statements of which the last is a `tryLockSql`. */
export const isLocked = async (postgres: Postgres, sql: string): Promise<boolean> =>
  (await postgres.rows<{ is_locked: boolean }>(sql))[0]?.is_locked === true;

export const takeTurn = (postgres: Postgres, key: string, what: string): Promise<void> =>
  waitFor(what, () => isLocked(postgres, tryLockSql(key)));

export const isLockTimeout = (error: unknown): boolean => codeOf((error as Error).cause) === '55P03';

/** Runs statements that lock tables, unless that would make others wait. */
export async function unlessBusy(postgres: Postgres, statements: string): Promise<boolean> {
  try {
    await postgres.run(
      `savepoint locking; set local lock_timeout = '${TABLE_WAIT}'; ${statements}; release locking; ${usualLockTimeout()}`,
    );
    return true;
  } catch (error) {
    if (!isLockTimeout(error)) throw error;
    await postgres.run('rollback to locking; release locking');
    return false;
  }
}

/** The same, until it has had its turn. */
export const whenFree = (postgres: Postgres, statements: string, table: string, usualSeconds = 600): Promise<void> =>
  waitFor(`the transactions that are using ${table}`, () => unlessBusy(postgres, statements), usualSeconds);

export const usualLockTimeout = (): string =>
  `set local lock_timeout = '${Math.max(1, Math.round(lockWaitSeconds(600)))}s'`;
