import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, lstatSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { loader } from 'rowsmith';
import { describe, expect, test } from 'vitest';
import { OWNER } from '../../src/support/orphaned-files.js';
import { folder, MAIN } from '../support/folder.js';
import { workplace } from '../support/pipeline.js';
import { readCsv, readJsonl } from '../support/read.js';
import { record, schema, state, tap } from '../support/singer.js';

const FILES = { 'a.csv': 'id\n1\n' };
const a = { read: 'a.csv' };
const NO_PROCESS = 2 ** 22 + 1;
const withCode = (body: string, files = {}) =>
  folder({
    'x.ts': `import { loader } from 'rowsmith'; export default loader(async () => { ${body} });`,
    'rowsmith.yaml': 'steps: {x: {code: x.ts}, out: {write: "-", from: x}}',
    ...files,
  });

describe('a write', () => {
  test('keeps the permissions of the file, and a link to it', async () => {
    const place = workplace({ ...FILES, 'real.csv': 'old' });
    chmodSync(place.path('real.csv'), 0o600);
    symlinkSync('real.csv', place.path('link.csv'));
    await place.run({ a, out: { write: 'link.csv', from: 'a' } });
    expect(place.read('real.csv')).toBe('id\n1\n');
    expect(statSync(place.path('real.csv')).mode & 0o777).toBe(0o600);
    expect(lstatSync(place.path('link.csv')).isSymbolicLink()).toBe(true);
  });

  test.each([
    ['pipe.csv', 'a device or a pipe'],
    ['gs://bucket/a.csv', 'gs:// is not a kind of place'],
    ['~/a.csv', 'home folder'],
  ])('to %s is refused', async (write, message) => {
    const place = workplace(FILES);
    execFileSync('mkfifo', [place.path('pipe.csv')]);
    await expect(place.run({ a, out: { write, from: 'a' } })).rejects.toThrow(message);
  });

  test.each([{ write: 'out.csv' }, { load: 's.t' }])('%o twice needs an order', async (sink) => {
    const place = workplace(FILES);
    const one = { ...sink, from: 'a' };
    await expect(place.run({ a, one, two: one })).rejects.toThrow('"one" also fills');
    expect((await place.run({ a, one, two: { ...one, after: 'one' } })).status).toBe('done');
  });
});

test("a killed process's files are removed, but not those of another machine", async () => {
  const dead = OWNER.replace(/\d+$/, `${NO_PROCESS}`);
  const foreign = `.rowsmith-elsewhere-${NO_PROCESS}-0.tmp`;
  const place = folder({
    ...FILES,
    'rowsmith.yaml': 'steps: {a: {read: a.csv}, out: {write: out/a.csv, from: a}}',
    [`.tmp/rowsmith-${dead}-abcdef/config.json`]: '{}',
    [`out/.rowsmith-${dead}-0.tmp`]: '',
    [`out/${foreign}`]: '',
  });
  await place.ok('run');
  expect([readdirSync(place.path('.tmp')), readdirSync(place.path('out')).sort()]).toEqual([[], [foreign, 'a.csv']]);
});

test('a warehouse that cannot be written leaves no stump, and an empty file is explained', async () => {
  const place = folder({ 'empty.duckdb': '' });
  const noRoom = ['-c', 'ulimit -f 0; exec "$@"', 'sh', process.execPath, MAIN, 'sql', 'create table t (n int)'];
  const { stderr } = spawnSync('sh', noRoom, { cwd: place.path(), encoding: 'utf8' });
  expect(stderr).toContain('cannot be opened');
  expect(place.has('warehouse.duckdb')).toBe(false);
  expect((await place.run('sql', 'select 1', '--warehouse', 'empty.duckdb')).stderr).toContain('The file is empty');
});

test('a damaged run record does not stop later commands', async () => {
  const place = folder({ ...FILES, '.rowsmith/runs/20200101-000000000-0000/run.json': '' });
  expect((await place.ok('load', 'a.csv', '--into', 's.t')).stderr).toContain('run.json is damaged');
});

describe('code', () => {
  test.each([
    ['process.exit(0)', 'called process.exit'],
    ['await new Promise(() => {})', 'nothing will settle'],
  ])('that ends in %s fails the command', async (body, message) => {
    expect(await withCode(body).run('run')).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });

  test('logs beside the data, not in it', async () => {
    const done = await withCode('console.log("hello"); return [{ id: 1 }]').ok('run');
    expect(done).toMatchObject({ stdout: '{"id":1}\n', stderr: expect.stringContaining('hello') });
  });

  test('does not give away a secret that it read itself', async () => {
    const place = withCode('throw new Error("refused " + process.env.SHOP_TOKEN)', { '.env': 'SHOP_TOKEN=abc123xyz' });
    expect((await place.run('run')).stderr).toContain('refused ***');
  });
});

test('a column that is named like a secret is no secret', async () => {
  const place = workplace();
  const rows = { code: loader(() => [{ token: 1 }]) };
  const steps = (name, expectation) => ({
    rows,
    renamed: { rename: { token: name }, from: 'rows', checkpoint: true },
    out: { write: 'out.csv', from: 'renamed', expect: expectation },
  });
  const error = await place.run(steps('first_name', { notNull: ['second_name'] })).catch((thrown) => thrown);
  expect(JSON.stringify(error.run.steps.out.error)).toContain('first_name');
  await place.run(steps('second_name', { notNull: ['second_name'] }), { retry: error.run.id });
  expect(place.read('out.csv')).toBe('second_name\n1\n');
});

test('--var keeps the type of a number or a boolean', async () => {
  const place = folder({
    'rowsmith.yaml': 'vars: {n: 5, b: false, code: 1}\nsteps: {a: {sql: "select $n + 1 n, $b b, $code code"}}',
  });
  const { stdout } = await place.ok('show', 'a', '--json', '--var', 'n=7', '--var', 'b=true', '--var', 'code=007');
  expect(stdout).toBe('{"n":8,"b":true,"code":"007"}\n');
});

test('a record with one key twice can be set aside', async () => {
  const rejects = [];
  const { rows } = await readJsonl('{"a":1,"n":{"a":":"}}\n{"a":2,"a":3}\n', { reject: (one) => rejects.push(one) });
  expect([rows.length, rejects]).toMatchObject([1, [{ line: 2, cause: 'the record has the same key twice: "a"' }]]);
});

test('a declared date takes midnight, and no other time', async () => {
  const options = { columns: { day: 'date' } };
  const { rows } = await readCsv('day\n2024-01-02 00:00:00\n2024-01-03T00:00:00.000+00:00\n2024-01-04\n', options);
  expect(rows.map(({ day }) => day)).toEqual(['2024-01-02', '2024-01-03', '2024-01-04']);
  await expect(readCsv('day\n2024-01-02T00:00:00+02:00\n', options)).rejects.toThrow('does not fit date');
});

describe('a tap', () => {
  const sync = (place, script) => place.run({ tap: tap(script), keep: { load: 's', from: 'tap' } });

  test.each([
    ['date-time', '2024-01-02T03:04:05Z', '2024-01-02T03:04:05.123456789Z'],
    ['time', '03:04:05', '03:04:05+02:00'],
  ])('may send any valid %s', async (format, plain, odd) => {
    const place = workplace();
    const values = [...Array(20).fill(plain), odd, plain];
    const properties = { id: { type: 'integer' }, v: { type: 'string', format } };
    const run = await sync(place, [schema(properties), ...values.map((v, id) => record({ id, v }))]);
    expect(run.steps.tap.warnings.join()).toContain('"v" is read as text');
    expect((await place.select('select v from s.t order by id')).map(({ v }) => v)).toEqual(values);
  });

  test('that fails while it starts a table anew moves no bookmark past rows', async () => {
    const place = workplace();
    const restart = { type: 'ACTIVATE_VERSION', stream: 't', version: 2 };
    await expect(sync(place, [schema(), record(1), state(1), restart, { exit: 1 }])).rejects.toThrow('exited');
    await sync(place, [schema()]);
    expect(JSON.parse(place.read('calls.jsonl').trim().split('\n').at(-1)).state).toBeUndefined();
  });
});
