import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import type { Postgres } from '../../connectors/postgres/connection.js';
import { type Column, namesOf, type Relation } from '../../engine/relation.js';
import { scratchPath } from '../../engine/scratch.js';
import { engine } from '../../engine/session.js';
import { ident, idents, literal } from '../../engine/sql.js';

/** PostgreSQL's text cannot hold a NUL, so each is stored as the symbol for one. */
export const NUL_SYMBOL = '\u2400';
const NUL_BYTES = Buffer.from(NUL_SYMBOL).toString('latin1');

/** SQL for a value as PostgreSQL reads it. */
function spelled({ name, type }: Column): string {
  const value = ident(name);
  if (type === 'BLOB') return `'\\x' || hex(${value})`;
  if (type !== 'JSON') return value;
  // An escaped NUL becomes a real one, to be counted with the others. An escaped backslash is first put out of the way.
  const unescaped = String.raw`replace(replace(replace(${value}, '\\', chr(1)), '\u0000', chr(0)), chr(1), '\\')`;
  return String.raw`if(contains(${value}, '\u0000'), ${unescaped}, cast(${value} as varchar))`;
}

/** Copies scratch rows into a table. Returns how many there were, and how many NULs they held. */
export async function copyInto(
  postgres: Postgres,
  table: string,
  { sql, columns }: Relation,
): Promise<{ rows: number; nuls: number }> {
  const path = scratchPath('.csv');
  // Unquoted, a lone \. would end the data, and an empty text would be null.
  const rows = await engine.run(
    `copy (select ${columns.map(spelled).join(', ')} from (${sql})) to ${literal(path)} (format csv, header false, force_quote *)`,
  );
  let nuls = 0;
  async function* withoutNuls(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      const parts = chunk.includes(0) ? chunk.toString('latin1').split('\0') : undefined;
      nuls += parts ? parts.length - 1 : 0;
      yield parts ? Buffer.from(parts.join(NUL_BYTES), 'latin1') : chunk;
    }
  }
  if (rows > 0) {
    const { from } = (await import('pg-copy-streams')).default;
    const copy = postgres.client.query(from(`copy ${table} (${idents(namesOf(columns))}) from stdin (format csv)`));
    await postgres.guarded(() => pipeline(createReadStream(path, { highWaterMark: 2 ** 20 }), withoutNuls, copy));
  }
  await rm(path, { force: true });
  return { rows, nuls };
}
