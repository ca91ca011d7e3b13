import { statSync } from 'node:fs';
import { DataError } from '../../support/errors.js';

/**
 * A file is surveyed first and read later, with the types that the survey found. So a statement that reads a file
 * carries the version that was surveyed, however it was put together, and fails if the file is no longer that.
 */

export interface FileVersion {
  path: string;
  /** What messages call it. */
  label: string;
  stamp: string;
}

export class FileChangedError extends DataError {
  override readonly retryable: boolean = true;

  constructor(label: string) {
    super(`${label} changed while it was being read`, { hint: 'Run again once it is complete.' });
  }
}

/** The change time catches a copy that keeps the size and the modification time. */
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

/** A comment that ties any statement which holds it to this version of a file. */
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
      // A user's text only looked like a mark.
      return [];
    }
  });
}
