import { createReadStream, existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import type { Postgres } from '../../../connectors/postgres/connection.js';
import { scratchPath } from '../../../engine/duckdb/scratch.js';
import { engine } from '../../../engine/duckdb/session.js';
import { type Column, checkRowCount, namesOf, type Relation } from '../../../engine/frame/relation.js';
import { isNumeric } from '../../../engine/types/rules.js';
import { ident, idents, literal } from '../../../sql/quote.js';
import { pause } from '../../../support/scope.js';

/** PostgreSQL's text cannot hold a NUL, so each is stored as the symbol for one. */
export const NUL_SYMBOL = '\u2400';
const NUL_BYTES = Buffer.from(NUL_SYMBOL).toString('latin1');
const NEVER_QUOTED = /^(BOOLEAN|DATE|TIME|UUID)/;

/** SQL for a value as PostgreSQL reads it. */
function spelled({ name, type }: Column): string {
  const value = ident(name);
  if (type === 'BLOB') return `'\\x' || hex(${value})`;
  if (type !== 'JSON') return value;
  // An escaped NUL becomes a real one, to be counted with the others. An escaped backslash is first put out of the way.
  const unescaped = String.raw`replace(replace(replace(${value}, '\\', chr(1)), '\u0000', chr(0)), chr(1), '\\')`;
  return String.raw`if(contains(${value}, '\u0000'), ${unescaped}, cast(${value} as varchar))`;
}

/** The bytes of a file that `writing` is still adding to, until that ends. */
async function* growing(path: string, writing: Promise<unknown>): AsyncGenerator<Buffer> {
  let isWritten = false;
  const written = writing.finally(() => {
    isWritten = true;
  });
  written.catch(() => {});
  let start = 0;
  for (let isLast = false; !isLast; ) {
    await Promise.race([written, pause(5)]);
    isLast = isWritten;
    if (!existsSync(path)) continue;
    try {
      for await (const chunk of createReadStream(path, { start, highWaterMark: 2 ** 20 })) {
        start += (chunk as Buffer).length;
        yield chunk as Buffer;
      }
    } catch (error) {
      // A COPY that fails deletes its file, and its own error is the one to report.
      await written;
      throw error;
    }
  }
  await written;
}

/** Copies scratch rows into a table. Returns how many there were, and how many NULs they held. */
export async function copyInto(
  postgres: Postgres,
  table: string,
  { sql, columns }: Relation,
): Promise<{ rows: number; nuls: number }> {
  const { from } = (await import('pg-copy-streams')).default;
  const path = scratchPath('.csv');
  // Unquoted, a lone \. would end the data, and an empty text would be null. Other quotes only slow the server.
  const quoted = columns.flatMap(({ type }, index) => (isNumeric(type) || NEVER_QUOTED.test(type) ? [] : `c${index}`));
  const writing = engine.run(`
    copy (select ${columns.map((column, index) => `${spelled(column)} as c${index}`).join(', ')} from (${sql})) to ${literal(path)}
    (format csv, header false, use_tmp_file false${quoted.length > 0 ? `, force_quote (${quoted})` : ''})`);
  let nuls = 0;
  async function* withoutNuls(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      const parts = chunk.includes(0) ? chunk.toString('latin1').split('\0') : undefined;
      nuls += parts ? parts.length - 1 : 0;
      yield parts ? Buffer.from(parts.join(NUL_BYTES), 'latin1') : chunk;
    }
  }
  const finished = writing.catch(() => {});
  try {
    const copy = from(`copy ${table} (${idents(namesOf(columns))}) from stdin (format csv)`);
    // The server takes the first rows while the later ones are still being written.
    await postgres.guarded(() => pipeline(growing(path, writing), withoutNuls, postgres.client.query(copy)));
    checkRowCount({ rows: await writing }, copy.rowCount);
    return { rows: copy.rowCount, nuls };
  } finally {
    await finished;
    await rm(path, { force: true });
  }
}
