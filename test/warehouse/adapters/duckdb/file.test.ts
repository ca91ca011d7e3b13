import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { DuckDBInstance } from '@duckdb/node-api';
import { afterEach, expect, test, vi } from 'vitest';
import { engine } from '../../../../src/engine/duckdb/session.js';
import { literal } from '../../../../src/sql/quote.js';
import { WarehouseFile } from '../../../../src/warehouse/adapters/duckdb/lock.js';
import { locateWarehouse } from '../../../../src/warehouse/open.js';
import { folder, MAIN } from '../../../support/folder.js';
import { warehouseAt } from '../../../support/warehouses.js';

afterEach(() => vi.unstubAllEnvs());

/** As the file's header has it: 64 for DuckDB 1.0, 67 for 1.4. */
const storageOf = (path: string) => Number(readFileSync(path).readBigUInt64LE(12));
const HISTORY = [[{ id: 1, doc: { a: 1 } }], 's.t', { mode: 'history', key: ['id'] }];

test('a new warehouse has the storage of DuckDB 1.4, and keeps it', async () => {
  const { url, load } = warehouseAt();
  await load(...HISTORY);
  await load([{ id: 1 }], 's.other');
  expect(storageOf(url)).toBe(67);
});

test('a file that DuckDB 1.0 can open takes documents, and stays so', async () => {
  const { url, load, values } = warehouseAt();
  await engine.run(`attach ${literal(url)} as old (storage_version 'v1.0.0'); detach old`);
  await load(...HISTORY);
  expect([storageOf(url), await values('select doc from s.t')]).toEqual([64, [[{ a: 1 }]]]);
});

test('a type that needs newer storage names the way to it', async () => {
  const { run, values } = warehouseAt();
  const steps = { rows: { sql: 'select 1::variant as v' }, keep: { load: 's.t', from: 'rows' } };
  await expect(run(steps)).rejects.toMatchObject({
    message: 'step "keep": VARIANT columns need the storage of DuckDB v1.5.0',
    hint: expect.stringContaining('ROWSMITH_DUCKDB_STORAGE=v1.5.0'),
  });
  vi.stubEnv('ROWSMITH_DUCKDB_STORAGE', 'v1.5.0');
  await run(steps);
  vi.unstubAllEnvs();
  await run(steps);
  expect(await values('select typeof(v), v::int from s.t')).toEqual([['VARIANT', 1]]);
});

test.each([':memory:', ':memory:shared', 'md:sales', 'jdbc:postgresql://db/sales', 'host=db dbname=sales'])(
  'the warehouse %s is refused, and makes no file',
  async (location) => {
    const { home, load } = warehouseAt(location);
    await expect(load([{ id: 1 }], 's.t')).rejects.toThrow(/in memory|neither a URL nor/);
    expect(home.has(location)).toBe(false);
  },
);

test('a path may start at the home folder, or be unusual', () => {
  expect(locateWarehouse('~/w.duckdb', '/project')).toBe(join(homedir(), 'w.duckdb'));
  expect(locateWarehouse('./md:w', '/project')).toBe('/project/md:w');
});

test("a stored JSON function gives a number's text as it is written, as on PostgreSQL", async () => {
  expect(await warehouseAt().values(`select jsonb_extract_path_text('{"a": 1.10}', 'a')`)).toEqual([['1.10']]);
});

test('a warehouse that cannot be written leaves no stump, and an empty file is explained', async () => {
  const place = folder({ 'empty.duckdb': '' });
  const noRoom = ['-c', 'ulimit -f 0; exec "$@"', 'sh', process.execPath, MAIN, 'sql', 'create table t (n int)'];
  const { stderr } = spawnSync('sh', noRoom, { cwd: place.path(), encoding: 'utf8' });
  expect(stderr).toContain('cannot be opened');
  expect(place.has('warehouse.duckdb')).toBe(false);
  expect((await place.run('sql', 'select 1', '--warehouse', 'empty.duckdb')).stderr).toContain('The file is empty');
});

test('a locked warehouse is waited for, and then named', async () => {
  const place = folder({}, { ROWSMITH_LOCK_WAIT: '0.2' });
  const holder = await DuckDBInstance.create(place.path('warehouse.duckdb'));
  const { code, stderr } = await place.run('sql', 'select 1');
  holder.closeSync();
  expect([code, stderr]).toEqual([1, expect.stringContaining(`PID ${process.pid}`)]);
});

test('releasing a file waits for a release that has already begun', async () => {
  const file = new WarehouseFile(folder().path('warehouse.duckdb'));
  await file.use({ readOnly: false, lingers: true }, ({ catalog }) => engine.run(`create table ${catalog}.t (a int)`));
  let isDetached = false;
  const first = file.release().then(() => (isDetached = true));
  await new Promise((resolve) => process.nextTick(resolve));
  await file.release();
  await new Promise((resolve) => process.nextTick(resolve));
  expect(isDetached).toBe(true);
  await first;
});

test('a file that is in constant use is let go for a process that waits, and for nobody else', async () => {
  const place = folder({}, { ROWSMITH_LOCK_WAIT: '15' });
  const file = new WarehouseFile(place.path('warehouse.duckdb'));
  const catalogs = new Set();
  const use = () => file.use({ readOnly: false, lingers: true }, async ({ catalog }) => catalogs.add(catalog));
  await use();
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 10_000 });
  await use().finally(() => vi.useRealTimers());
  expect(catalogs.size).toBe(1);

  let outcome: { code: number } | undefined;
  void place.run('sql', 'select 1').then((ended) => (outcome = ended));
  while (!outcome) await use().then(() => setTimeout(5));
  await file.release();
  expect([outcome.code, catalogs.size > 1, place.has('warehouse.duckdb.wait')]).toEqual([0, true, false]);
});
