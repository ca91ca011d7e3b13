import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { literal } from '../../sql/quote.js';
import { uninterrupted } from '../../support/scope.js';
import { writeDatabaseFile } from '../duckdb/database-file.js';
import { currentEngine, type Engine, inEngine } from '../duckdb/instance.js';
import { scratchFolder, uniqueName } from '../duckdb/scratch.js';
import { countRows, engine } from '../duckdb/session.js';
import { checkRowCount, type Relation } from './relation.js';

/**
 * Copies a relation's rows from the engine that built it, whose tables, parameters and macros its SQL may use, into the
 * current one. The copy lasts as long as the current engine, since any later step may read it.
 */
export async function copyFrom(home: Engine, relation: Relation): Promise<Relation> {
  const path = join(scratchFolder(), `${uniqueName('file')}.duckdb`);
  const table = `memory.main.${uniqueName('scratch')}`;
  const catalog = uniqueName('rowsmith_file');
  currentEngine().preventReuse();
  try {
    await inEngine(home, () =>
      writeDatabaseFile(engine, path, (file) => engine.run(`create table ${file}.copied as ${relation.sql}`)),
    );
    await engine.run(`attach ${literal(path)} as ${catalog} (type duckdb, read_only, hidden true)`);
    await engine
      .run(`create table ${table} as from ${catalog}.copied`)
      .finally(() => uninterrupted(() => engine.run(`detach ${catalog}`)));
  } finally {
    await rm(path, { force: true });
  }
  const rows = await countRows(`from ${table}`);
  checkRowCount(relation, rows);
  return { ...relation, sql: `select * from ${table}`, table, rows };
}
