import { existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { ConnectionError, messageOf, RowsmithError } from '../../engine/errors.js';
import { pause, unlessCancelled, withScope } from '../../engine/scope.js';
import { uniqueName } from '../../engine/scratch.js';
import { engine } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';

const LOCK_WAIT_SECONDS = Number(process.env.ROWSMITH_LOCK_WAIT ?? 30);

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
      await withScope({ signal: new AbortController().signal }, () => engine.run(`detach ${catalog}`));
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
  // Reading a warehouse that does not exist yet finds it empty, and does not create it.
  const statement =
    readOnly && !existsSync(path)
      ? `attach ':memory:' as ${catalog}`
      : `attach ${literal(path)} as ${catalog} (type duckdb${readOnly ? ', read_only' : ''})`;
  const deadline = Date.now() + LOCK_WAIT_SECONDS * 1000;
  for (;;) {
    try {
      await engine.run(statement);
      return catalog;
    } catch (error) {
      const message = messageOf(error);
      if (!/Could not set lock|used by another process/.test(message)) {
        if (error instanceof RowsmithError && error.exitCode !== 1) throw error;
        throw new RowsmithError(`the warehouse cannot be opened: ${message}`, { cause: error });
      }
      if (Date.now() > deadline) {
        const holder = /held in (.*?\(PID \d+\))/.exec(message)?.[1] ?? 'another process';
        throw new ConnectionError(`${path} is locked by ${holder}, and still was after ${LOCK_WAIT_SECONDS} s`, {
          hint: 'Close that program, wait longer with ROWSMITH_LOCK_WAIT=SECONDS, or share a PostgreSQL warehouse.',
        });
      }
      await pause(10 + Math.random() * 40);
    }
  }
}
