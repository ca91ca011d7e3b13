import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MAIN } from '../../support/folder.js';
import { hasPostgres, psql, useSharedPostgres } from '../../support/postgres.js';
import { warehouseAt } from '../../support/warehouses.js';

/** A load that says that it failed has stored nothing, and one that has committed says so. */

const APPEND = { mode: 'append' };

test('on a disk that fills, the exit code tells whether the rows are stored', async () => {
  const { home, url, load, values } = warehouseAt();
  await load([{ id: 0, name: 'first' }], 's.t');
  copyFileSync(url, home.path('first.duckdb'));
  home.write({
    'big.csv': `id,name\n${Array.from({ length: 20_000 }, (_, id) => `${id},n${(id * 2654435761) % 1e9}\n`).join('')}`,
  });
  const outcomes = [];
  // A cap on a file's size, in blocks of 512 bytes, stands in for the disk: too low for the log, then for the warehouse.
  for (const blocks of [100, Math.ceil(statSync(url).size / 512)]) {
    rmSync(`${url}.wal`, { force: true });
    copyFileSync(home.path('first.duckdb'), url);
    const command = [
      process.execPath,
      MAIN,
      'load',
      'big.csv',
      '--into',
      's.t',
      '--mode',
      'append',
      '--strict',
      '--warehouse',
      url,
    ];
    const { status, stderr } = spawnSync('sh', ['-c', `ulimit -f ${blocks}; exec "$@"`, 'sh', ...command], {
      cwd: home.path(),
    });
    const [[rows]] = await values('select count(*) from s.t');
    outcomes.push({ status, rows, isInLog: String(stderr).includes('are committed, but are still in') });
  }
  expect(outcomes).toEqual([
    { status: 1, rows: 1, isInLog: false },
    { status: 0, rows: 20_001, isInLog: true },
  ]);
});

test('a load is done although nothing about its run can be written', async () => {
  const { home, run, values, warnings } = warehouseAt();
  const onEvent = ({ type }) => {
    if (type !== 'started') return;
    const folder = home.path(`.rowsmith/runs/${readdirSync(home.path('.rowsmith/runs'))[0]}`);
    for (const name of ['data', 'run.json']) rmSync(`${folder}/${name}`, { recursive: true, force: true });
    writeFileSync(`${folder}/data`, '');
    mkdirSync(`${folder}/run.json`);
  };
  const rows = { sql: 'select 1 as id' };
  const { status } = await run({ rows, keep: { load: 's.t', from: 'rows', ...APPEND } }, { onEvent });
  expect(status).toBe('done');
  expect(warnings.join()).toContain('the run is done, but');
  expect(await values('from s.t')).toEqual([[1]]);
});

describe.skipIf(!hasPostgres)('on PostgreSQL', () => {
  const server = useSharedPostgres();

  /** A way to the server on which `atCommit` decides what becomes of the first COMMIT. */
  async function relay(url: string, atCommit: (pass: () => void, client, upstream) => void) {
    let isFirst = true;
    const listener = createServer((client) => {
      const upstream = connect(server.port, '127.0.0.1');
      for (const socket of [client, upstream]) socket.on('error', () => {});
      upstream.pipe(client);
      client.on('close', () => upstream.end());
      client.on('data', (bytes) => {
        if (!isFirst || !bytes.subarray(5).equals(Buffer.from('commit\0'))) return void upstream.write(bytes);
        isFirst = false;
        upstream.unpipe(client).resume();
        atCommit(() => upstream.write(bytes), client, upstream);
      });
    }).listen(0, '127.0.0.1');
    await once(listener, 'listening');
    onTestFinished(() => void listener.close());
    return url.replace(`:${server.port}/`, `:${listener.address().port}/`);
  }

  test.each([
    ['the answer to COMMIT is lost', 1, (pass, client) => [pass(), client.destroy()]],
    ['COMMIT is lost', 0, (_, client) => client.destroy()],
    [
      'the run is cancelled before the answer comes',
      1,
      (pass, _, upstream, stop) => [pass(), upstream.once('data', () => stop.abort())],
    ],
  ])('when %s, the load reports what happened', async (_, stored, atCommit) => {
    const url = await server.database('create table t (id bigint)');
    const stop = new AbortController();
    const { load } = warehouseAt(await relay(url, (...parts) => atCommit(...parts, stop)));
    const isDone = await load(
      [{ id: 1 }],
      'public.t',
      { ...APPEND, retry: { attempts: 1 } },
      { signal: stop.signal },
    ).then(
      () => true,
      (error) => void expect(error.message).toContain('out of reach'),
    );
    expect([isDone ? 1 : 0, (await psql(url, 'table t')).length]).toEqual([stored, stored]);
  });
});
