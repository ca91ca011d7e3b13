import { expect, test } from 'vitest';
import { writeDatabaseFile } from '../src/engine/database-file.js';
import { countRows, engine, withConnection } from '../src/engine/session.js';
import { fileLiteral } from '../src/engine/sql.js';
import { folder } from './support/folder.js';

test('a checkpoint is written whole while another transaction has been reading the catalog', async () => {
  const place = folder();
  await withConnection((load) =>
    writeDatabaseFile(engine, place.path('rows.duckdb'), async (catalog) => {
      await load.run('begin; select count(*) from duckdb_columns()');
      await engine.run(`create table ${catalog}.kept as from range(10)`);
    }),
  );
  expect(place.has('rows.duckdb.wal')).toBe(false);
  expect(await countRows(`from read_duckdb(${fileLiteral(place.path('rows.duckdb'))})`)).toBe(10);
});
