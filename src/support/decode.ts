import { createRequire } from 'node:module';
import type Iconv from 'iconv-lite';
import { DataError } from './errors.js';

/** The one place where bytes become text. Bytes that do not fit their encoding are an error, never U+FFFD. */

export interface TextOrigin {
  /** What messages call it. */
  label: string;
  /** UTF-8 unless set. A byte order mark overrules it, and is left out of the text. */
  encoding?: string;
  /** How to mend a misfit, where that is not the `encoding` option. */
  hint?: string;
}

/** Takes a text's bytes piece by piece. The last piece says that it is, or is nothing. */
export type Decoder = (bytes?: Uint8Array, isLast?: boolean) => string;

const ENCODING_HINT = 'Set the encoding option to what the file was saved as, such as utf-8, windows-1252 or utf-16.';
const BYTE_ORDER_MARKS = { efbbbf: 'UTF-8', fffe0000: 'UTF-32LE', fffe: 'UTF-16LE', feff: 'UTF-16BE' };

/** The encoding that a byte order mark announces. */
export function markedEncoding(start: Uint8Array): string | undefined {
  const hex = Buffer.from(start.subarray(0, 4)).toString('hex');
  return Object.entries(BYTE_ORDER_MARKS).find(([mark]) => hex.startsWith(mark))?.[1];
}

/** Its zero bytes are valid UTF-8, so decoding such a text need not fail. */
export function refuseUnmarkedUtf16(start: Buffer, label: string): void {
  const bytes = start.toString('latin1', 0, 1024);
  if (!bytes.includes('\0') || bytes.includes('\0\0\0') || markedEncoding(start)) return;
  const separators = [...bytes.matchAll(/[\t\n ",;|]/g)].map(({ index }) => index);
  for (const [side, encoding] of ['utf-16le', 'utf-16be'].entries()) {
    const wide = separators.filter((at) => at % 2 === side && bytes[at ^ 1] === '\0').length;
    if (wide > 1 && wide > 0.75 * separators.length)
      throw new DataError(`${label} seems to be UTF-16 without a byte order mark`, {
        hint: `Set the encoding option to ${encoding}.`,
      });
  }
}

export const isUtf8Name = (encoding: string): boolean => /^utf[-_]?8([-_]sig)?$/i.test(encoding);

export function notEncodedAs({ label, encoding = 'UTF-8', hint = ENCODING_HINT }: TextOrigin): DataError {
  return new DataError(`${label} is not valid ${encoding}`, { hint });
}

/** A whole text. Node decodes UTF-8 several times faster when it has no later piece to wait for. */
export const decodeText = (bytes: Uint8Array, origin: TextOrigin): string => decoderFor(origin)(bytes, true);

export function decoderFor(origin: TextOrigin): Decoder {
  let [{ encoding = 'UTF-8' }, decode]: [TextOrigin, Decoder?] = [origin];
  return (bytes, isLast = !bytes) => {
    if (!decode && bytes) encoding = markedEncoding(bytes) ?? encoding;
    decode ??= strictDecoder(encoding, origin);
    try {
      return decode(bytes, isLast);
    } catch {
      throw notEncodedAs({ ...origin, encoding });
    }
  };
}

let loaded: typeof Iconv | undefined;

function codePages(): typeof Iconv {
  loaded ??= createRequire(import.meta.url)('iconv-lite') as typeof Iconv;
  return loaded;
}

export function byteLength(text: string, encoding: string): number {
  return isUtf8Name(encoding) ? Buffer.byteLength(text) : codePages().encode(text, encoding).length;
}

function strictDecoder(encoding: string, { label, hint = ENCODING_HINT }: TextOrigin): Decoder {
  const unicode = isUtf8Name(encoding) ? 'utf-8' : /^utf-16([lb]e)?$/i.exec(encoding)?.[0];
  if (unicode) {
    const decoder = new TextDecoder(unicode, { fatal: true });
    return (bytes, isLast) => decoder.decode(bytes, { stream: !isLast });
  }
  // Node lacks the DOS code pages, and its version 20 reads windows-1252 as Latin-1.
  const iconv = codePages();
  if (!iconv.encodingExists(encoding)) throw new DataError(`${label}: "${encoding}" is not an encoding`, { hint });
  const decoder = iconv.getDecoder(encoding);
  return (bytes, isLast) => {
    const text = (bytes ? decoder.write(Buffer.from(bytes)) : '') + ((isLast && decoder.end()) || '');
    if (text.includes('\uFFFD')) throw new RangeError('a byte has no letter');
    return text;
  };
}
