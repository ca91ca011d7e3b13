import { diffTables, planPipeline, retryRun, runPipeline, testPipeline, traceLineage, verifyModels } from 'rowsmith';
import { describe, expect, test } from 'vitest';
import { ColumnGraph } from '../../src/run/inspect/column-graph.js';
import { served } from '../support/browser.js';
import { folder, jsonLines, project, until } from '../support/folder.js';
import { onBothWarehouses } from '../support/warehouses.js';

const shop = (warehouse, total = 'sum(amount)') =>
  project(
    {
      sales: { read: 'sales.csv', columns: { amount: 'integer' }, on_error: 'reject' },
      keep: { load: 's.sale', from: 'sales', mode: 'merge', key: 'id' },
      totals: {
        model: `select shop, ${total} as total from s.sale group by shop`,
        into: 'r.totals',
        expect: { unique: ['shop'] },
      },
    },
    { warehouse },
  );
const SALES = { 'sales.csv': 'id,shop,amount\n1,north,5\n2,south,7\n3,south,many\n' };

const printed = async (place, ...args) => JSON.parse((await place.run(...args, '--json')).stdout);
const lastRun = async (site) => (await site.get('runs')).runs[0];
const ended = (site) => until(async () => (await site.get('runs')).going === undefined);

onBothWarehouses((open, isPostgres) => {
  test('the library, the command and the page agree, in production and in an environment', async () => {
    const { url } = await open();
    const site = await served({ ...shop(url), ...SALES }, { env: 'dev' });
    const path = site.path();
    await runPipeline(path);
    const { id } = await runPipeline(path);

    const [run, { stdout: summary }] = [await site.get(`runs/${id}`), await site.ok('runs', id)];
    expect(run.records.keep.summary).toBe('s.sale merged, 0 new, 2 updated');
    for (const [name, record] of Object.entries(run.records))
      expect(summary.split('\n').find((line) => line.startsWith(`${name} `))).toContain(record.summary);
    expect(await site.get(`runs/${id}/rejects?step=sales`)).toEqual(
      jsonLines(site.read(/rejects of sales: (.*)/.exec(summary)[1])),
    );
    expect(await verifyModels(path)).toEqual(await printed(site, 'verify'));

    site.write(shop(url, 'sum(amount) * 2'));
    await runPipeline(path, { env: 'dev' });
    const differences = await diffTables(path, { env: 'dev' });
    expect(differences).toMatchObject([{ isEqual: false, changedColumns: { total: 2 } }]);
    expect(differences).toEqual(await printed(site, 'diff', '--env', 'dev'));
    const [{ facts, ...shown }] = await site.get('diff');
    expect([shown]).toEqual(differences);
    expect((await site.run('diff', '--env', 'dev')).stdout).toContain(facts.join('\n  '));
    expect(await planPipeline(path, { env: 'dev' })).toEqual(await printed(site, 'plan', '--env', 'dev'));
    expect(await site.get('verify?step=totals')).toEqual([(await site.ok('verify', '--env', 'dev')).stdout.trim()]);

    const lineage = await traceLineage(path, 'sales.amount', { env: 'dev', downstream: true });
    expect(lineage[0].next[0].next[0]).toMatchObject({ source: differences[0].after, column: 'total' });
    expect(lineage).toEqual(await printed(site, 'lineage', 'sales.amount', '--downstream', '--env', 'dev'));
    const graph = new ColumnGraph((await site.get('project')).steps);
    expect([graph.trace({ source: 'sales', column: 'amount', step: 'sales' }, 'downstream')]).toEqual(lineage);

    // A copy that equals production's says nothing of an edit that has not been built.
    site.write(shop(url, 'sum(amount + 0)'));
    await runPipeline(path, { env: 'dev' });
    site.write(shop(url, 'sum(amount) * 3'));
    const { error } = await printed(site, 'diff', '--env', 'dev');
    expect(error.message).toContain('no current copy of totals');
    expect(await site.get('diff')).toEqual({ detail: error.message, hint: error.hint });
    await expect(diffTables(path, { env: 'dev' })).rejects.toThrow(error.message);
  });

  test('a profile compares values as the warehouse does', async () => {
    const { url, sql, lines } = await open();
    const list = (items) => (isPostgres ? `array[${items}]` : `[${items}]`);
    await sql(`create schema s; create table s.t as select * from (values
      (interval '10 days', ${list(10)}, true, cast('{"a": 1.0}' as ${isPostgres ? 'jsonb' : 'json'}), cast('{}' as json)),
      (interval '9 days', ${list(9)}, false, '{"a": 1}', '{}'),
      (interval '216 hours', null, null, null, null)) as t(wait, list, flag, doc, plain)`);
    const site = await served(project({ a: { sql: 'select 1 as id' } }, { warehouse: url }));
    const profile = Object.fromEntries(
      (await site.get('profile?table=s.t')).rows.map(([name, , ...facts]) => [name, facts]),
    );
    const [line] = await lines('select count(distinct wait) as kinds, max(wait) as high from s.t');
    const { kinds, high } = JSON.parse(line);
    expect([kinds, profile.wait[1], profile.wait[3]]).toEqual([2, '2', high]);
    expect([profile.list, profile.flag]).toEqual([
      ['1', '2', '[9]', '[10]'],
      ['1', '2', 'false', 'true'],
    ]);
    if (isPostgres) expect([profile.doc[1], profile.plain[1]]).toEqual(['1', 'no order']);
  });

  test("a record is found by its key's value, and compared only with itself", async () => {
    const { url, run, file } = await open();
    const load = (origin, name, tags) => {
      const read = file([{ at: '2026-01-02T03:04:05Z', code: 'a,b', price: 1.5, name, tags }]);
      const rows = { read, columns: { at: 'timestamptz', price: 'decimal(6,2)' } };
      return run({
        rows,
        keep: { load: 's.t', from: 'rows', mode: 'history', key: ['at', 'code', 'price'], origin, normalize: true },
      });
    };
    await load('east', 'Al', ['x', 'y']);
    await load('west', 'Bo', ['p']);
    await load('east', 'Alf', ['x', 'z']);
    const site = await served(project({ a: { sql: 'select 1 as id' } }, { warehouse: url }));
    const { columns, rows } = await site.get('table?table=s.t');
    const key = [rows[0][columns.indexOf('at')], 'a,b', '1.5']
      .map((value) => `key=${encodeURIComponent(value)}`)
      .join('&');
    expect((await site.get(`versions?table=s.t&${key}`)).changed).toEqual([[], ['name'], []]);
    expect((await site.get(`versions?table=s.t__tags&${key}`)).changed.map(({ length }) => length)).toEqual([
      0, 0, 1, 0,
    ]);
    expect((await site.get(`versions?table=s.t&${key}01`)).rows).toEqual([]);
  });
});

test('unit tests give the library what they give the command', async () => {
  const place = folder({
    ...project({ a: { read: 'a.csv' }, twice: { sql: 'select id * 2 as id from a' } }),
    'a.csv': 'id\n1\n',
    'tests/twice.yaml': 'doubles: {step: twice, given: {a: [{id: 2}]}, want: [{id: 5}]}',
  });
  const timeless = (results) => results.map(({ seconds, file, ...result }) => result);
  const results = timeless(await testPipeline(place.path()));
  expect(results).toMatchObject([{ status: 'failed', unexpected: [{ id: '4' }] }]);
  expect(results).toEqual(timeless(await printed(place, 'test')));
});

describe('a retry is the run that failed', () => {
  const DAILY = {
    day: { sql: 'select $day as day, id from rows' },
    rows: { read: 'in.csv' },
    keep: { load: 's.t', from: 'day' },
  };
  const daily = (day) => project(DAILY, { vars: { day } });
  const failed = (path, options) => runPipeline(path, options).catch(({ run }) => run);

  test("with its own vars, whatever the server's are", async () => {
    const site = await served(daily('sun'), { vars: { day: 'tue' } });
    const { id } = await failed(site.path(), { vars: { day: 'mon' } });
    site.write({ 'in.csv': 'id\n1\n' });
    expect((await site.run('retry', '--var', 'day=tue')).stderr).toContain('the var day had another value');
    await site.call(`/api/runs/${id}/retry`, {});
    await ended(site);
    expect([(await lastRun(site)).status, await site.query('select day from s.t')]).toEqual(['done', [{ day: 'mon' }]]);
  });

  test('or a refusal, once a default has moved on', async () => {
    const place = folder(daily('mon'));
    await failed(place.path());
    place.write({ ...daily('tue'), 'in.csv': 'id\n1\n' });
    await expect(retryRun(place.path())).rejects.toThrow('the var day had another value');
    expect(await retryRun(place.path(), { vars: { day: 'mon' } })).toMatchObject({ status: 'done' });
  });

  test('or a refusal, on the page of another environment', async () => {
    const site = await served(shop('warehouse.duckdb'), { env: 'dev' });
    const { id } = await failed(site.path());
    site.write(SALES);
    expect(await site.call(`/api/runs/${id}/retry`, {})).toMatchObject({
      status: 400,
      detail: `run ${id} began in production, and cannot end in dev`,
    });
    expect(await site.get('tables')).toEqual([]);
  });

  test('and a refusal leaves its record, and the way back, as they were', async () => {
    const place = folder({
      ...project({
        rows: { read: 'in.csv', checkpoint: true },
        keep: { load: 's.t', from: 'rows', mode: 'append' },
        later: { read: 'later.csv', after: 'keep' },
      }),
      'in.csv': 'id\n1\n',
    });
    const { id } = await failed(place.path());
    const before = place.read(`.rowsmith/runs/${id}/run.json`);
    place.write({ 'in.csv': 'id\n2\n', 'later.csv': 'id\n1\n' });
    await expect(retryRun(place.path())).rejects.toThrow('has already appended these rows');
    expect(place.read(`.rowsmith/runs/${id}/run.json`)).toBe(before);
    place.write({ 'in.csv': 'id\n1\n' });
    await retryRun(place.path());
    expect(await place.query('select id from s.t')).toEqual([{ id: 1 }]);
  });
});
