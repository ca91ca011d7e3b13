import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { DataError } from '../../support/errors.js';
import { shownPath, textOf } from '../files/source.js';

/** A file that a person wrote, such as SQL. Its encoding is not guessed, since a wrong guess would change its strings. */
export async function readText(path: string, label = shownPath(path)): Promise<string> {
  const bytes = await readFile(path);
  if (isUtf8(bytes) && !bytes.includes(0)) return new TextDecoder().decode(bytes);
  if (/^(fffe|feff)/.test(bytes.toString('hex', 0, 2))) return text(textOf({ path, label, gzip: false }, 'utf-16'));
  const lines = bytes.toString('latin1').split('\n');
  const line = lines.findIndex((one) => one.includes('\0') || !isUtf8(Buffer.from(one, 'latin1'))) + 1;
  throw new DataError('the text is not UTF-8', { place: { file: label, line }, hint: 'Save the file as UTF-8.' });
}
