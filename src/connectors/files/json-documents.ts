import { MAX_RECORD_BYTES } from '../../engine/json/infer.js';
import { DataError } from '../../support/errors.js';
import { bytesOf, type SourceFile } from './source.js';

/** A string, whole or cut off by the chunk's end; a bracket, comma or line end; or a bare value. */
const TOKEN = /"[^"\\\n]*(?:\\.[^"\\\n]*)*(?:"|\\?$|(?=\n))|[{}[\],\n]|[^\s"{}[\],:]+/g;

/**
 * Rewrites a JSON array, or documents that span lines, as one record a line. It only finds where records start and
 * end; the survey checks what is in them. `startLines` receives each record's line in the original.
 */
export async function* documentsAsLines(file: SourceFile, startLines: number[]): AsyncGenerator<Buffer> {
  let [rest, scanned, line, depth] = ['', 0, 1, 0];
  let isInArray = false;
  const fail = (message: string): never => {
    throw new DataError(message, { place: { file: file.label, line: depth > 0 ? startLines.at(-1) : line } });
  };

  const consume = (text: string, isFinal: boolean): Buffer => {
    let [records, start] = ['', 0];
    const tokens = new RegExp(TOKEN);
    tokens.lastIndex = scanned;
    for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
      const [token] = match;
      if (!isFinal && tokens.lastIndex === text.length) break;
      scanned = tokens.lastIndex;
      if (token === '\n') line++;
      if (token === '\n' || token === ',') continue;
      if (depth === 0 && token === (isInArray ? ']' : '[')) {
        isInArray = !isInArray;
        continue;
      }
      if (depth === 0) {
        start = match.index;
        startLines.push(line);
      }
      if (token === '{' || token === '[') depth++;
      if ((token === '}' || token === ']') && --depth < 0) fail(`not valid JSON (an unexpected ${token})`);
      if (depth === 0) records += `${joinLines(text.slice(start, scanned))}\n`;
    }
    const keepFrom = depth > 0 ? start : scanned;
    [rest, scanned] = [text.slice(keepFrom), scanned - keepFrom];
    if (rest.length > MAX_RECORD_BYTES) fail('the record is larger than the limit of 64 MiB');
    return Buffer.from(records, 'latin1');
  };

  for await (const chunk of bytesOf(file)) yield consume(rest + (chunk as Buffer).toString('latin1'), false);
  yield consume(rest, true);
  if (depth > 0 || isInArray) fail('not valid JSON (the file ends before a bracket is closed)');
}

/** A tab is white space between values and an error inside a string, just as the line end was. */
function joinLines(record: string): string {
  return record.replace(/\r?\n[ \t]*/g, '\t');
}
