import { chmodSync, chownSync, realpathSync, renameSync, rmSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { uniqueName } from '../../../engine/duckdb/scratch.js';
import { engine } from '../../../engine/duckdb/session.js';
import { literal } from '../../../sql/quote.js';
import { draftBeside, removeAbandonedDrafts } from '../../../support/atomic-file.js';
import { uninterrupted } from '../../../support/scope.js';
import type { Console, Warehouse } from '../../interface.js';

async function firstRow<Row>(console: Console, sql: string): Promise<Row> {
  const result = await console.execute(sql);
  const lines: string[] = [];
  if ('lines' in result) for await (const chunk of result.lines) lines.push(...chunk);
  return JSON.parse(lines[0] ?? '{}') as Row;
}

/**
 * Replaces a warehouse's file with a copy of what it holds. DuckDB only marks a row as deleted, and leaves freed blocks
 * as they were. Both files are locked until the copy has the name, so that no other process writes between.
 */
export async function rewriteFile(warehouse: Warehouse): Promise<void> {
  const path = realpathSync(warehouse.label);
  const [draft, copy] = [draftBeside(path), uniqueName('rowsmith_warehouse')];
  await removeAbandonedDrafts(dirname(path));
  try {
    await warehouse.console(
      async (console) => {
        const { name, storage } = await firstRow<{ name: string; storage: string }>(
          console,
          `select database_name as name, rtrim(tags['storage_version'], '+') as storage
           from duckdb_databases() where database_name = current_database()`,
        );
        await console.execute(`attach ${literal(draft)} as ${copy} (type duckdb, storage_version ${literal(storage)})`);
        keepAccess(path, draft);
        for (const sql of [`copy from database ${name} to ${copy}`, `checkpoint ${copy}`, `checkpoint ${name}`])
          await console.execute(sql);
        renameSync(draft, path);
      },
      { readOnly: false },
    );
  } finally {
    await uninterrupted(() => engine.run(`detach database if exists ${copy}`));
    for (const name of [draft, `${draft}.wal`]) rmSync(name, { force: true });
  }
}

function keepAccess(original: string, copy: string): void {
  const { mode, uid, gid } = statSync(original);
  try {
    chmodSync(copy, mode);
    chownSync(copy, uid, gid);
  } catch {
    // Only root may give a file away, and some file systems have no owners.
  }
}
