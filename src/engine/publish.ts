import { randomBytes } from 'node:crypto';
import { mkdir, open, readdir, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { codeOf } from './errors.js';
import { currentScope } from './scope.js';

const ABANDONED = /^\.rowsmith-(\d+)-[\da-f]{8}\.tmp/;
const FLUSH_MILLISECONDS = 200;

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

/** Has `write` make a file under a private name, then renames it: readers see the old file or the whole new one. */
export async function publish<T>(path: string, write: (draft: string) => Promise<T>): Promise<T> {
  await mkdir(dirname(path), { recursive: true });
  const draft = join(dirname(path), `.rowsmith-${process.pid}-${randomBytes(4).toString('hex')}.tmp`);
  try {
    const result = await write(draft);
    const file = await open(draft, 'r+');
    await file.sync().finally(() => file.close());
    currentScope().signal.throwIfAborted();
    await rename(draft, path);
    return result;
  } finally {
    await rm(draft, { force: true });
  }
}

/** Sends a large draft to the disk as it grows, so that `publish` has little left to wait for. */
export async function whileFlushing<T>(draft: string, write: () => Promise<T>): Promise<T> {
  const file = await open(draft, 'a');
  let flushed: Promise<void> = Promise.resolve();
  const timer = setInterval(() => {
    flushed = flushed.then(() => file.datasync());
    // A failure is reported below, once the writer has stopped.
    flushed.catch(() => {});
  }, FLUSH_MILLISECONDS);
  try {
    return await write();
  } finally {
    clearInterval(timer);
    await flushed.finally(() => file.close());
  }
}

/** Removes the drafts that killed processes left in a folder. */
export async function removeAbandonedDrafts(folder: string): Promise<void> {
  for (const name of await readdir(folder).catch(() => [])) {
    const pid = ABANDONED.exec(basename(name))?.[1];
    if (pid && !isRunning(Number(pid))) await rm(join(folder, name), { force: true });
  }
}
