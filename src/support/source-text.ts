import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { warn } from './scope.js';

/** The text of a file that a person wrote, such as SQL or YAML, without its byte order mark. */
export function readSourceText(path: string): string {
  const bytes = readFileSync(path);
  // Not an error, since the letters may be in a comment.
  if (!isUtf8(bytes)) warn(`${path} is not UTF-8, so some of its letters are read as U+FFFD; save it as UTF-8`);
  return new TextDecoder().decode(bytes);
}
