import { statSync } from 'node:fs';

/** Changes when a file is written, replaced or removed. */
export function stampOf(path: string): string {
  const file = statSync(path, { throwIfNoEntry: false });
  return file ? `${file.ino} ${file.size} ${file.mtimeMs}` : '';
}
