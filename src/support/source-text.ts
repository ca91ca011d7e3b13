import { readFileSync } from 'node:fs';
import { decodeText } from './decode.js';

/** The text of a file that a person wrote, such as SQL or YAML. */
export function readSourceText(path: string): string {
  return decodeText(readFileSync(path), { label: path, hint: 'Save it with the encoding UTF-8.' });
}
