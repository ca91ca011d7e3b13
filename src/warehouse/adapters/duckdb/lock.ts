import { existsSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { uniqueName } from '../../../engine/duckdb/scratch.js';
import { engine } from '../../../engine/duckdb/session.js';
import { literal } from '../../../engine/sql/quote.js';
import { ConnectionError, messageOf, RowsmithError } from '../../../support/errors.js';
import { pause, uninterrupted, unlessCancelled } from '../../../support/scope.js';
import { forgiveCheckpoint, storageOption } from './storage.js';

const LOCK_WAIT_SECONDS = Number(process.env.ROWSMITH_LOCK_WAIT ?? 30);

/** A DuckDB file starts with three headers, so one that is shorter holds nothing. */
const HEADER_BYTES = 3 * 4096;

/** Any query of the catalog in this process keeps a detached file open until it ends, which it does by itself. */
const STILL_OURS = /already attached by database "rowsmith_warehouse_/;

/** A process may attach a file only once, so its own users of one file take turns. */
const turns = new Map<string, Promise<unknown>>();

/** Attaches a DuckDB file for the length of `work`, which is all the time that its lock is held. */
export async function withAttached<T>(
  path: string,
  readOnly: boolean,
  work: (catalog: string) => Promise<T>,
): Promise<T> {
  const previous = turns.get(path) ?? Promise.resolve();
  const turn = unlessCancelled(previous).then(async () => {
    const catalog = await attach(path, readOnly);
    try {
      return await work(catalog);
    } finally {
      await uninterrupted(() => engine.run(`detach ${catalog}`)).catch((error) => forgiveCheckpoint(error, path));
    }
  });
  turns.set(
    path,
    Promise.allSettled([previous, turn]).then(() => {}),
  );
  return turn;
}

async function attach(path: string, readOnly: boolean): Promise<string> {
  const catalog = uniqueName('rowsmith_warehouse');
  if (!readOnly) mkdirSync(dirname(path), { recursive: true });
  const isNew = !existsSync(path);
  // Reading a warehouse that does not exist yet finds it empty, and does not create it.
  const statement =
    readOnly && isNew
      ? `attach ':memory:' as ${catalog}`
      : `attach ${literal(path)} as ${catalog} (type duckdb${readOnly ? ', read_only' : storageOption(isNew)})`;
  const deadline = Date.now() + LOCK_WAIT_SECONDS * 1000;
  for (;;) {
    try {
      await engine.run(statement);
      return catalog;
    } catch (error) {
      const message = messageOf(error);
      const isOurs = STILL_OURS.test(message);
      if (!isOurs && !/Could not set lock|used by another process/.test(message)) {
        if (error instanceof RowsmithError && error.exitCode !== 1) throw error;
        const size = statSync(path, { throwIfNoEntry: false })?.size;
        // A full disk leaves a stump that could never be opened.
        // A file that is merely not valid is one that another process has just begun.
        if (isNew && !message.includes('not a valid') && size !== undefined && size < HEADER_BYTES) rmSync(path);
        const ownHint = error instanceof RowsmithError ? error.hint : undefined;
        const hint = !isNew && size === 0 ? 'The file is empty. Delete it, and a new warehouse is made.' : ownHint;
        throw new RowsmithError(`the warehouse cannot be opened: ${message}`, { hint, cause: error });
      }
      if (!isOurs && Date.now() > deadline) {
        const holder = /held in (.*?\(PID \d+\))/.exec(message)?.[1] ?? 'another process';
        throw new ConnectionError(`${path} is locked by ${holder}, and still was after ${LOCK_WAIT_SECONDS} s`, {
          hint: 'Close that program, wait longer with ROWSMITH_LOCK_WAIT=SECONDS, or share a PostgreSQL warehouse.',
        });
      }
      await pause(10 + Math.random() * 40);
    }
  }
}
