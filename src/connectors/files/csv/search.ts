import { open } from 'node:fs/promises';
import { Matcher } from '../../../engine/inference/matcher.js';
import { currentScope } from '../../../support/scope.js';
import { bytesOf, type SourceFile } from '../source.js';
import type { CsvFile } from './file.js';
import type { CsvRecord } from './grammar.js';
import { CsvScanner } from './scanner.js';

/** Looks for rows that are no data before a file is surveyed: first at its end, and only then in every record. */

export const PROBE_BYTES = 2 ** 14;

/** A file's last bytes, unless it is compressed. */
export async function lastBytes(source: SourceFile): Promise<Buffer | undefined> {
  if (source.gzip) return undefined;
  const handle = await open(source.path);
  try {
    const position = Math.max(0, (await handle.stat()).size - PROBE_BYTES);
    const { buffer, bytesRead } = await handle.read({ buffer: Buffer.alloc(PROBE_BYTES), position });
    return buffer.subarray(0, bytesRead);
  } finally {
    await handle.close();
  }
}

/** Parses the records below the header. Returns false if `isDone` ended that early. */
export async function eachRecord(
  file: CsvFile,
  onRecord: (record: CsvRecord, line: number) => void,
  isDone: () => boolean,
): Promise<boolean> {
  const visitor = { matcher: new Matcher(() => undefined), onRun() {}, onRecord };
  const scanner = new CsvScanner(file.layout, visitor, file.source.label);
  for await (const chunk of file.content ? [file.content] : bytesOf(file.source)) {
    currentScope().signal.throwIfAborted();
    scanner.write(chunk as Buffer);
    if (isDone()) return false;
  }
  scanner.end();
  return true;
}
