import { statSync } from 'node:fs';
import { DataError } from '../../support/errors.js';

/**
 * A file is surveyed for its types first and read later. Each statement that reads a file therefore carries the version
 * that was surveyed, and fails if the file has changed since.
 */

export interface FileVersion {
  path: string;
  /** The file's name in messages. */
  label: string;
  stamp: string;
}

export class FileChangedError extends DataError {
  override readonly retryable: boolean = true;

  constructor(label: string) {
    super(`${label} changed while it was being read`, { hint: 'Run again once it is complete.' });
  }
}

/** Includes ctime, which changes even when a copy keeps the size and the modification time. */
function stampOf(path: string): string {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false });
  return found ? [found.ino, found.size, found.mtimeNs, found.ctimeNs].join() : '';
}

export function versionOf(path: string, label: string): FileVersion {
  return { path, label, stamp: stampOf(path) };
}

export function checkVersions(versions: readonly (FileVersion | undefined)[]): void {
  const changed = versions.find((version) => version && stampOf(version.path) !== version.stamp);
  if (changed) throw new FileChangedError(changed.label);
}

/** A SQL comment that makes any statement containing it check this version of the file. */
export function versionMark(version: FileVersion | undefined): string {
  return version ? `/* rowsmith_file ${Buffer.from(JSON.stringify(version)).toString('base64url')} */` : '';
}

export function versionsIn(sql: string): FileVersion[] {
  const marks = new Set(Array.from(sql.matchAll(/\/\* rowsmith_file ([\w-]+) \*\//g), ([, mark = '']) => mark));
  return [...marks].flatMap((mark) => {
    try {
      const version = JSON.parse(Buffer.from(mark, 'base64url').toString()) as FileVersion;
      return typeof version.path === 'string' ? [version] : [];
    } catch {
      // A user's SQL held a comment that only looked like a version mark.
      return [];
    }
  });
}
