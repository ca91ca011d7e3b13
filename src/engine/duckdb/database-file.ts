import { literal } from '../../sql/quote.js';
import { uninterrupted } from '../../support/scope.js';
import { rowGroupOption } from './row-groups.js';
import { uniqueName } from './scratch.js';
import type { Queryable } from './session.js';

/** Calls `fill` to create tables in a new DuckDB file. The file is then complete, with no write-ahead log beside it. */
export async function writeDatabaseFile<T>(
  session: Queryable,
  path: string,
  fill: (catalog: string) => Promise<T>,
): Promise<T> {
  const catalog = uniqueName('rowsmith_file');
  // A query of the catalog opens a transaction on every visible database, and CHECKPOINT refuses to run beside one.
  await session.run(`attach ${literal(path)} as ${catalog} (type duckdb, hidden true${rowGroupOption()})`);
  try {
    const result = await fill(catalog);
    // DETACH would also do this, but would not report a full disk.
    await session.run(`checkpoint ${catalog}`);
    return result;
  } finally {
    await uninterrupted(() => session.run(`detach ${catalog}`));
  }
}
