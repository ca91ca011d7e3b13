import { mkdtempSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { OWNER, removeOrphanedFiles } from '../../support/orphaned-files.js';
import { defer } from '../../support/scope.js';

const PREFIX = 'rowsmith-';

let folder: string | undefined;
let serial = 0;

/** A name that nothing else in this process has. */
export function uniqueName(prefix: string): string {
  return `${prefix}_${++serial}`;
}

/** This process's private temporary folder, removed when it exits, or by the next process if it is killed. */
export function scratchFolder(): string {
  if (folder === undefined) {
    removeOrphanedFiles(tmpdir(), PREFIX);
    const made = mkdtempSync(join(tmpdir(), `${PREFIX}${OWNER}-`));
    process.once('exit', () => rmSync(made, { recursive: true, force: true }));
    folder = made;
  }
  return folder;
}

/** A path for a temporary file or folder, removed when the current scope ends. */
export function scratchPath(extension = ''): string {
  const path = join(scratchFolder(), uniqueName('file') + extension);
  defer(() => rm(path, { recursive: true, force: true }));
  return path;
}
