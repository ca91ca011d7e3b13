import { open, rm } from 'node:fs/promises';
import { StringDecoder } from 'node:string_decoder';
import { setTimeout } from 'node:timers/promises';
import { literal } from '../../sql/quote.js';
import { adjustScope, currentScope } from '../../support/scope.js';
import { scratchPath } from '../duckdb/scratch.js';
import { engine } from '../duckdb/session.js';
import { AS_JSON_LINES } from '../json/output.js';
import { checkRowCount } from './relation.js';

const READ_BYTES = 2 ** 20;
const POLL_MILLISECONDS = 5;

/**
 * The lines that a query gives, `size` at a time. Through a file, DuckDB uses all its threads, and text is decoded by
 * the block rather than by the value. The file is read while it grows.
 */
export async function* spooledLines(sql: string, size: number): AsyncGenerator<string[]> {
  const path = scratchPath('.jsonl');
  const file = await open(path, 'w+');
  const abandon = new AbortController();
  const signal = AbortSignal.any([currentScope().signal, abandon.signal]);
  const copy = adjustScope({ signal }, () =>
    engine.run(`copy (${sql}) to ${literal(path)} (${AS_JSON_LINES}, use_tmp_file false)`),
  );
  let hasEnded = false;
  const ended = Promise.allSettled([copy]).then(() => (hasEnded = true));
  const [buffer, decoder] = [Buffer.allocUnsafe(READ_BYTES), new StringDecoder()];
  let [lines, rest, count]: [string[], string, number] = [[], '', 0];
  try {
    for (;;) {
      signal.throwIfAborted();
      const isWhole = hasEnded;
      if (isWhole) await copy;
      const { bytesRead } = await file.read(buffer, 0, READ_BYTES, null);
      if (bytesRead === 0 && isWhole) break;
      if (bytesRead === 0) await Promise.race([ended, setTimeout(POLL_MILLISECONDS)]);
      const found = decoder.write(buffer.subarray(0, bytesRead)).split('\n');
      found[0] = rest + found[0];
      rest = found.pop() as string;
      count += found.length;
      lines = lines.concat(found);
      while (lines.length >= size) yield lines.splice(0, size);
    }
    checkRowCount({ rows: await copy }, count);
  } finally {
    abandon.abort();
    await ended;
    await file.close();
    await rm(path, { force: true });
  }
  if (lines.length > 0) yield lines;
}
