import { randomBytes } from 'node:crypto';
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { chmod, mkdir, open, realpath, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ConfigError } from './errors.js';
import { OWNER, removeOrphanedFiles } from './orphaned-files.js';
import { currentScope } from './scope.js';

const DRAFT = '.rowsmith-';
const FLUSH_MILLISECONDS = 200;

/**
 * Calls `write` with a temporary path, then renames that file to `target`, so readers see the old file or the whole new
 * one. The old file's permissions are kept, and a symbolic link to it stays a link.
 */
export async function writeAtomically<T>(target: string, write: (draft: string) => Promise<T>): Promise<T> {
  const old = await stat(target).catch(() => undefined);
  if (old && !old.isFile()) {
    throw new ConfigError(
      `${target} is ${old.isDirectory() ? 'a folder' : 'a device or a pipe'}, not a file to replace`,
    );
  }
  const path = old ? await realpath(target) : target;
  await mkdir(dirname(path), { recursive: true });
  const draft = draftBeside(path);
  try {
    const result = await write(draft);
    const file = await open(draft, 'r+');
    await file.sync().finally(() => file.close());
    // Some network file systems have no permissions to set.
    if (old) await chmod(draft, old.mode).catch(() => {});
    currentScope().signal.throwIfAborted();
    await rename(draft, path);
    return result;
  } finally {
    await rm(draft, { force: true });
  }
}

/** As `writeAtomically`, for Rowsmith's own small records. They change at every event, so it does not wait for the disk. */
export function writeRecordAtomically(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true });
  const draft = draftBeside(path);
  try {
    writeFileSync(draft, text);
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}

/** A path for a temporary file that is to take the place of `path`. */
export function draftBeside(path: string): string {
  return join(dirname(path), `${DRAFT}${OWNER}-${randomBytes(4).toString('hex')}.tmp`);
}

/** Flushes a large temporary file as it grows, so that the final fsync of `writeAtomically` is short. */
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

/** Removes the temporary files that killed processes left in a folder. */
export async function removeAbandonedDrafts(folder: string): Promise<void> {
  removeOrphanedFiles(folder, DRAFT);
}
