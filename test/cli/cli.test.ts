import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DuckDBInstance } from '@duckdb/node-api';
import { describe, expect, test } from 'vitest';
import { folder, jsonLines, MAIN, ROOT, until } from '../support/folder.js';

test('init, run, show, runs and sql work together, far from any node_modules', async () => {
  const place = folder({}, { TZ: 'Asia/Kolkata' });
  await place.ok('init', 'demo');
  expect((await place.ok('run', 'demo', '--var', 'today=2026-02-21')).stderr).toMatch(/notices +done +2 /);
  expect(place.read('demo/out/notices.csv')).toContain('00420,Zoë Côté,A Winter Atlas,40,4.00,final');
  expect(await place.query('select count(*) n from library.notice', '--project', 'demo')).toEqual([{ n: 2 }]);
  expect((await place.ok('show', 'overdue', '--project', 'demo', '--limit', '1', '--format', 'csv')).stdout).toBe(
    'barcode,name,title,daily_fine,days_late\n00420,Zoë Côté,A Winter Atlas,0.10,48\n',
  );
  expect(JSON.parse((await place.ok('runs', '--project', 'demo', '--json')).stdout)).toMatchObject([
    { pipeline: 'library', status: 'done' },
  ]);
  expect((await place.run('init', 'demo')).code).toBe(2);
});

test('a project can be written in TypeScript', async () => {
  const place = folder({
    'rowsmith.ts': `import { definePipeline, loader } from 'rowsmith';
      const rows: object[] = [{ id: 1 }];
      export default definePipeline({ steps: { a: { code: loader(() => rows), expect: { notNull: ['id'] } }, b: { write: '-', from: 'a' } } });`,
  });
  expect((await place.ok('run')).stdout).toBe('{"id":1}\n');
});

describe.each(readdirSync(join(ROOT, 'test/cases/files')))('the file case %s', (name) => {
  test('holds', async () => {
    const cases = join(ROOT, 'test/cases/files', name);
    const text = readFileSync(join(cases, 'expect.json'), 'utf8');
    const wanted = JSON.parse(text);
    const place = folder();
    const input = readdirSync(cases).find((file) => file !== 'expect.json');
    const { code, stderr } = await place.run('load', join(cases, input), '--into', 's.t', ...(wanted.flags ?? []));
    expect(code, stderr).toBe(wanted.rows ? 0 : 1);
    for (const pattern of wanted.says ?? []) expect(stderr.replaceAll(cases, '')).toMatch(new RegExp(pattern, 'i'));
    if (!wanted.rows) return;
    const { stdout } = await place.ok('sql', wanted.query ?? 'from s.t', '--format', 'jsonl');
    expect(jsonLines(stdout)).toEqual(wanted.rows);
    for (const digits of text.match(/[\d.]{16,}/g) ?? []) expect(stdout).toContain(digits);
  });
});

test('standard input is read, and exit codes tell usage from data', async () => {
  const place = folder();
  expect((await place.pipe('a;b\n1;x\n', 'load', '-', '--into', 's.t')).code).toBe(0);
  expect(await place.query('from s.t')).toEqual([{ a: 1, b: 'x' }]);
  const [missing, usage, broken] = await Promise.all([
    place.run('load', 'no.csv', '--into', 's.t'),
    place.run('load', '--nope'),
    place.run('sql', 'selec 1'),
  ]);
  expect([missing.code, usage.code, broken.code]).toEqual([1, 2, 1]);
  expect(missing.stderr + broken.stderr).not.toMatch(/\n\s+at /);
});

test('--help does not load DuckDB', () => {
  const probe =
    'data:text/javascript,process.on("exit", () => console.log(JSON.stringify(process.report.getReport().sharedObjects)))';
  const loaded = (...args) =>
    execFileSync(process.execPath, ['--import', probe, MAIN, ...args], {
      cwd: folder().path(),
      stdio: 'pipe',
    }).toString();
  expect(loaded('--help')).not.toMatch(/libduckdb/);
  expect(loaded('sql', 'select 1')).toMatch(/libduckdb/);
});

test('Ctrl-C stops a query cleanly, and retry goes on with mended code', async () => {
  const place = folder({
    'rowsmith.yaml': 'steps:\n  a: {code: a.ts}\n  b: {sql: b.sql}\n  c: {write: out.csv, from: b}',
    'a.ts': `import { loader } from 'rowsmith'; export default loader(() => [{ n: 1 }]);`,
    'b.sql': 'select sum(hash(range, n)) n from a, range(1000000000000)',
  });
  const { child, output, done } = place.start('run');
  await until(() => output.stderr.includes('c: started'));
  child.kill('SIGINT');
  expect((await done).code).toBe(130);
  expect(readdirSync(place.path('.tmp')).filter((name) => name.startsWith('rowsmith'))).toEqual([]);
  place.write({ 'b.sql': 'from a' });
  expect((await place.ok('retry')).stderr).toContain('a: reused');
  expect(place.read('out.csv')).toBe('n\n1\n');
});

test('a run that was killed on another host goes on in a copy of its project, once it is taken over', async () => {
  const there = folder({
    'rowsmith.yaml':
      'name: p\nsteps:\n  a: {read: a.csv}\n  keep: {load: s.t, from: a, mode: append}\n  b: {read: b.csv}',
    'a.csv': 'id\n1\n',
  });
  const { id } = JSON.parse((await there.run('run', '--json')).stdout);
  const file = `.rowsmith/runs/${id}/run.json`;
  const record = { ...JSON.parse(there.read(file)), status: 'running', process: { host: 'elsewhere', pid: 1 } };
  const here = folder({ 'b.csv': 'id\n2\n' });
  cpSync(there.path(), here.path(), { recursive: true });
  rmSync(there.path(), { recursive: true });
  here.write({ [file]: JSON.stringify(record) });

  expect(await here.run('retry')).toMatchObject({ code: 2, stderr: expect.stringContaining('--take-over') });
  await here.ok('retry', '--take-over');
  expect(await here.query('from s.t')).toEqual([{ id: 1 }]);
  expect(there.has('')).toBe(false);
});

test('a secret reaches neither the terminal nor the run folder', async () => {
  const place = folder({
    'rowsmith.yaml': 'vars: {key: "${API_TOKEN}"}\nsteps: {a: {code: a.ts}}',
    'a.ts': `import { loader, stepContext } from 'rowsmith';
      export default loader(() => { stepContext().log.info('using ' + stepContext().vars.key); throw new Error('bad ' + stepContext().vars.key); });`,
    '.env': 'API_TOKEN=s3cr3t-value',
  });
  const { stderr } = await place.run('run');
  const [id] = readdirSync(place.path('.rowsmith/runs'));
  expect(stderr).toContain('a.ts:2: Error: bad ***');
  expect(
    stderr + place.read(`.rowsmith/runs/${id}/run.json`) + place.read(`.rowsmith/runs/${id}/events.jsonl`),
  ).not.toContain('s3cr3t');
});

test('a locked warehouse is waited for, and then named', async () => {
  const place = folder({}, { ROWSMITH_LOCK_WAIT: '0.2' });
  const holder = await DuckDBInstance.create(place.path('warehouse.duckdb'));
  const { code, stderr } = await place.run('sql', 'select 1');
  holder.closeSync();
  expect([code, stderr]).toEqual([1, expect.stringContaining(`PID ${process.pid}`)]);
});

describe('kill -9', () => {
  const ROWS = 200_000;
  const input = `id,v\n${Array.from({ length: ROWS }, (_, id) => `${id},value ${id}\n`).join('')}`;
  const append = ['load', 'in.csv', '--into', 's.t', '--mode', 'append'];
  const count = async (place) => (await place.query('select count(*) n from s.t'))[0].n;

  test('at any moment leaves the old table or the new, and the same command then adds the rows once', async () => {
    const place = folder({ 'in.csv': input });
    const started = performance.now();
    await place.ok(...append);
    const duration = performance.now() - started;
    let loads = 1;
    for (const share of [0.5, 0.65, 0.8, 0.9]) {
      const { child, done } = place.start(...append);
      await sleep(duration * share);
      child.kill('SIGKILL');
      await done;
      expect([loads * ROWS, (loads + 1) * ROWS]).toContain(await count(place));
      const runs = JSON.parse((await place.ok('runs', '--json')).stdout);
      if (runs.filter(({ status }) => status === 'done').length === loads) await place.ok(...append);
      expect(await count(place)).toBe(++loads * ROWS);
    }
  });

  test('just after the commit, the receipt stops a second append', async () => {
    const place = folder({ 'in.csv': 'id\n1\n' });
    await place.ok(...append);
    const [id] = readdirSync(place.path('.rowsmith/runs'));
    const file = place.path(`.rowsmith/runs/${id}/run.json`);
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll('"done"', '"running"'));
    rmSync(place.path(`.rowsmith/runs/${id}/data`), { recursive: true, force: true });
    await place.ok('retry');
    expect(await count(place)).toBe(1);
  });
});
