import { isUtf8 } from 'node:buffer';
import { markedEncoding, refuseUnmarkedUtf16 } from '../../../support/decode.js';
import { DataError } from '../../../support/errors.js';
import { warn } from '../../../support/scope.js';
import type { SourceFile } from '../source.js';
import { findInBytes } from './search.js';

/** A letter of UTF-8, read as Latin-1. Western text has such bytes too where a sign follows an accent, as in `CAFÉ’S`. */
const UTF8_LETTER =
  /[\xc2-\xc5][\x80-\xbf]|[\xc6-\xf4](?![\x85\x91-\x94\x96\x97\x99\xa0\xab\xae\xbb]+(?![\x80-\xbf]))(?:(?<=[\xc6-\xdf])|[\x80-\xbf])[\x80-\xbf]/;

/** What Western text does not hold, and that of other encodings does. The bytes are read as Latin-1. */
const NOT_WESTERN = new RegExp(
  [
    // A letter of UTF-8, or a word of another script.
    UTF8_LETTER,
    /[\x80-\xff]{3}/,
    // Rare letters, such as Ž and ý, where Czech, Turkish and a Mac have common ones.
    /[\x8a\x8e\x9a\x9e\x9f\xd0\xdd\xde\xf0\xfd\xfe]|\xec[a-z]|\xf5[^e]/,
    // A sign or a capital inside a word, as ³ for the Polish ł, or „ for the ä of DOS.
    /[A-Za-z][\x82-\x84\x86-\x89\xa1-\xa3\xb3\xb9\xba\xbe\xbf][a-z\xe0-\xff]|[a-z][\xc0-\xd6\xd8-\xdc][a-z]/,
  ]
    .map(({ source }) => source)
    .join('|'),
);

/**
 * The encoding of a CSV file that names none, from whole lines of it: UTF-8, or windows-1252, in
 * which spreadsheets save CSV. Anything else fails as UTF-8.
 */
export function defaultEncoding(lines: Buffer, label: string): string {
  refuseUnmarkedUtf16(lines, label);
  const marked = markedEncoding(lines);
  const whole = lines.subarray(0, lines.findLastIndex((byte) => byte < 0x80) + 1);
  if (marked || isUtf8(whole) || NOT_WESTERN.test(lines.toString('latin1'))) return marked ?? 'UTF-8';
  warn(`${label} is not UTF-8, and is read as windows-1252; set its encoding to confirm or change that`);
  return 'windows-1252';
}

/** For a file that was taken for windows-1252 by its start alone. */
export async function refuseLateUtf8(source: SourceFile): Promise<void> {
  const found = await findInBytes(source, UTF8_LETTER);
  if (!found) return;
  throw new DataError('this line seems to be UTF-8, but the start of the file is not', {
    place: { file: source.label, line: found.line },
    hint: 'If it was joined from files of two encodings, read those apart. Otherwise set the encoding option.',
  });
}
