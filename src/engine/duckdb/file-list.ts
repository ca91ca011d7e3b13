import { fileLiteral, literals } from '../../sql/quote.js';
import { type FileVersion, versionMark } from './file-versions.js';

/** One scan of a list of files costs far less to plan, and to hold in memory, than a scan for each. */

export interface ListedFile {
  path: string;
  version?: FileVersion;
}

/** The first argument of one of DuckDB's readers. */
export function fileList(files: readonly ListedFile[]): string {
  return `[${files.map(({ path, version }) => fileLiteral(path) + versionMark(version)).join(', ')}]`;
}

/** SQL for the name of a row's file, in a query of a reader that was given the files in this order. */
export function nameOfFile(names: readonly string[]): string {
  return `[${literals(names)}][file_index::bigint + 1]`;
}

/** Cuts a list where an item cannot share a scan with the one before. */
export function adjacentGroups<T>(items: readonly T[], isAlike: (a: T, b: T) => boolean): [T, ...T[]][] {
  const groups: [T, ...T[]][] = [];
  for (const item of items) {
    const group = groups.at(-1);
    if (group && isAlike(group[0], item)) group.push(item);
    else groups.push([item]);
  }
  return groups;
}
