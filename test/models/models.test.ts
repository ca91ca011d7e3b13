import { rmSync } from 'node:fs';
import { exporter } from 'rowsmith';
import { expect, test } from 'vitest';
import { traceTarget } from '../../src/run/inspect/lineage.js';
import { pause } from '../../src/support/scope.js';
import { openWarehouse } from '../../src/warehouse/open.js';
import { project } from '../support/folder.js';
import { header, shop } from '../support/models.js';
import { onBothWarehouses, warehouseAt } from '../support/warehouses.js';

const CHAIN = {
  'staging/orders': header('materialize: view', 'select id, day, total from shop.orders where total >= $least;'),
  'report/daily/revenue': 'select day, sum(total) as total from staging.orders group by day -- per day',
  'report/best': 'select max(total) as total from report.revenue',
};
const statuses = ({ steps }) => Object.fromEntries(Object.entries(steps).map(([name, { status }]) => [name, status]));

onBothWarehouses((open, isPostgres) => {
  test('a folder of models runs in the order of its reads, with vars, selectors and readers of its tables', async () => {
    const { build, values, run } = await shop(await open(), CHAIN);
    expect(Object.keys(await build({ select: ['+report.revenue'] }))).toEqual(['staging.orders', 'report.revenue']);
    expect((await build({ select: ['report.best'] }))['report.best'].rows).toBe(1);
    expect(await values('select * from report.best')).toEqual([[12]]);
    expect(Object.values(await build()).map(({ refresh }) => refresh.kind)).toEqual(Array(3).fill('unchanged'));
    await build({ vars: { least: -1 }, select: ['marts'] });
    expect(await values('select * from report.revenue order by day')).toEqual([
      ['mon', 12],
      ['tue', 1],
    ]);

    let rows = [];
    const one = { model: 'select count(*) as n from shop.orders', into: 'report.n' };
    await run({ one, out: { code: exporter(async (frame) => (rows = await frame.toRows())), from: 'one' } });
    expect(rows).toEqual([{ n: 3 }]);
  });

  test('a failed check keeps the old table, skips what follows, shows the rows, and can be retried', async () => {
    const checks = 'expect: { unique: [day], conditions: [total < 20], relationships: { day: shop.days.id } }';
    const { attempt, build, merge, values, sql } = await shop(await open(), {
      ...CHAIN,
      'report/daily/revenue': header(checks, CHAIN['report/daily/revenue']),
      'report/other': 'select count(*) as n from shop.orders',
    });
    await merge([{ id: 'mon' }], 'shop.days');
    await build();
    await merge([{ id: 4, day: 'wed', total: 30, customer: 1 }]);
    for (const options of [{}, { fullRefresh: true }]) {
      const failed = await attempt(options);
      expect(statuses(failed)).toMatchObject({
        'report.revenue': 'failed',
        'report.best': 'skipped',
        'report.other': 'done',
      });
      const { message } = failed.steps['report.revenue'].error;
      expect(message).toContain('condition total < 20: 1 row, such as {"day":"wed","total":30}');
      expect(await sql(message.split('to find them all: ').at(-1))).toEqual([{ day: 'wed' }]);
      expect(await values('select * from report.revenue')).toEqual([['mon', 12]]);
    }
    const { id } = await attempt();
    await merge([{ id: 4, day: 'mon', total: 3, customer: 1 }]);
    await build({ retry: id });
    expect(await values('select total, n from report.best, report.other')).toEqual([[15, 4]]);
  });

  test('empty, fresh and warn check models and other steps alike', async () => {
    const { run, warnings } = await shop(await open());
    const warn = {
      empty: 'select * from this join shop.orders using (id)',
      fresh: { column: 'seen', within: '400d' },
      relationships: { id: 'shop.orders.customer' },
    };
    const query = "select 3 as id, date '2001-01-01' as seen";
    await run({ m: { model: query, into: 'r.m', warn }, s: { sql: query, warn } });
    for (const label of ['empty 1: 1 row', 'fresh seen: 1 stale value', 'to shop.orders.customer: 1 unknown value'])
      expect(warnings.filter((message) => message.includes(label))).toHaveLength(2);
    const passing = { ...warn, empty: 'select * from this where id = 0' };
    const fine = 'select 1 as id, current_date as seen';
    await run(
      { m: { model: fine, into: 'r.m', expect: passing }, s: { sql: fine, expect: passing } },
      { strict: true },
    );
    await expect(run({ m: { model: query, into: 'r.m', warn } }, { strict: true })).rejects.toThrow('a check failed');
  });

  test('a check against a table that is built from the model runs once both are there', async () => {
    const { attempt } = await shop(await open(), {
      'r/orders': header('expect: { relationships: { customer: r.customers.customer } }', 'select * from shop.orders'),
      'r/customers': 'select distinct customer from r.orders where customer < $least',
    });
    expect(statuses(await attempt())).toEqual({
      'r.orders': 'done',
      'r.customers': 'done',
      'r.orders/checks': 'failed',
    });
    expect((await attempt({ vars: { least: 3 } })).status).toBe('done');
  });

  test('a rebuild keeps views, grants and indexes, writes comments, and holds to its contract', async () => {
    const keys =
      "description: Each day's sales\ncolumns: { day: { description: The day, type: text } }\nindexes: [total]";
    const { build, sql, values, write } = await shop(await open(), {
      'r/t': header(keys, 'select day, total from shop.orders'),
    });
    await build();
    await sql('create view r.mine as select day from r.t; create index by_day on r.t (day)');
    if (isPostgres) await sql('grant select on r.t to public');
    write({ 'r/t': header(keys, 'select day, total, id from shop.orders where id < 3') });
    await build();
    expect(await values('select count(*) from r.mine')).toEqual([[2]]);
    const facts = isPostgres
      ? `select obj_description('r.t'::regclass), col_description('r.t'::regclass, 1), (select count(*) from pg_indexes where tablename = 't')
         where has_table_privilege('public', 'r.t', 'select')`
      : `select t.comment, c.comment, index_count from duckdb_tables() t join duckdb_columns() c using (table_oid, database_oid)
         where t.table_name = 't' and column_name = 'day'`;
    expect(await values(facts)).toEqual([["Each day's sales", 'The day', 2]]);
    write({ 'r/t': header(keys, 'select id as day, total from shop.orders') });
    await expect(build()).rejects.toThrow('breaks its contract: "day" is bigint, not text');
  });

  test('a column can be renamed through a chain of views, and a table can become a view and back', async () => {
    const view = (sql) => header('materialize: view', sql);
    const { build, write, values } = await shop(await open(), {
      'r/a': 'select id from shop.orders',
      'r/b': view('select id from r.a'),
      'r/c': view('select * from r.b'),
    });
    await build();
    write({ 'r/a': view('select id as n from shop.orders'), 'r/b': view('select n from r.a') });
    await build();
    write({ 'r/a': 'select id + 1 as n from shop.orders' });
    await build();
    expect(await values('select max(n) from r.c')).toEqual([[4]]);
  });

  test('a model waits for a schema that a load is creating', async () => {
    const { build, url, values } = await shop(await open(), { 'r/a': 'select 1 as n', 'r/b': 'select 2 as n' });
    let release = () => {};
    const created = new Promise<void>((resolve) => (release = resolve));
    const loading = openWarehouse(url).transaction(async (transaction) => {
      await transaction.run('create schema r');
      release();
      await pause(isPostgres ? 1500 : 0);
    });
    await Promise.all([loading, created.then(() => build())]);
    expect(await values('select * from r.a, r.b as other(m)')).toEqual([[1, 2]]);
  });

  test('macros and generated SQL work, and a changed macro rebuilds its models', async () => {
    const macros = (factor) => ({
      'macros/scaled.duckdb.sql': `create macro scaled(n) as n * ${factor};`,
      'macros/scaled.postgres.sql': `create function scaled(n bigint) returns bigint language sql as $$ select n * ${factor} $$;`,
    });
    const { refresh, write, values, merge, plan } = await shop(await open(), {
      ...macros(2),
      'models/r/t.ts':
        'export default ({ vars }) => `select scaled(total) as n from shop.orders where id >= ${vars.least}`;',
    });
    expect((await plan()).steps[0].outputs[0].columns).toMatchObject([{ name: 'n', type: 'bigint' }]);
    await refresh('r.t');
    await merge([{ id: 3, total: 2 }]);
    expect([await refresh('r.t'), await refresh('r.t')]).toEqual(['incremental', 'unchanged']);
    write(macros(3));
    expect(await refresh('r.t')).toBe('full: its definition has changed');
    expect(await values('select n from r.t order by n')).toEqual([[6], [21]]);
  });

  test('plan finds a wrong column and traces the others before any table exists, and names a model that has gone', async () => {
    const steps = { rows: { read: 'new.csv' }, keep: { load: 'raw.t', from: 'rows' } };
    const { plan, write, build, home } = await shop(
      await open(),
      {
        'new.csv': 'id,price\n1,2.5\n',
        'r/a': header('materialize: view', 'select raw.t.id, price * 2 as twice from raw.t'),
        'r/b':
          'with x as (select * from r.a) select o.day, sum(x.twice) as total from x join shop.orders o using (id) group by 1',
        'r/c': 'select totl from r.b',
        'r/d': 'select total, rank() over (order by total) from r.c',
      },
      steps,
    );
    const byName = async () => Object.fromEntries((await plan()).steps.map((step) => [step.name, step]));
    const first = await byName();
    expect(first['r.c'].error.message).toMatch(/c\.sql: .*totl/);
    expect([first['r.d'].error, first['r.d'].note]).toEqual([undefined, 'the columns of r.c are unknown']);
    write({ 'r/c': 'select total from r.b' });
    const trail = (node) => [`${node.source}.${node.column}`, ...node.next.flatMap(trail)];
    expect(traceTarget((await plan()).steps, 'r.d.total', 'upstream').flatMap(trail)).toEqual([
      'r.d.total',
      'r.c.total',
      'r.b.total',
      'r.a.twice',
      'raw.t.price',
      'rows.price',
    ]);
    await build();
    const { 'r.b': b, 'r.d': d } = await byName();
    expect([b.refresh, d.refresh]).toEqual([
      { kind: 'incremental' },
      { kind: 'full', reason: 'it has a window without PARTITION BY' },
    ]);
    rmSync(home.path('models/r/d.sql'));
    await build();
    expect((await plan()).orphans).toEqual(['r.d']);
  });

  test('show works out a model whose inputs are not built, and verify prints the rows that differ', async () => {
    const { home, build, sql } = await shop(await open(), CHAIN);
    expect((await home.ok('show', 'report.best', '--format', 'csv')).stdout).toBe('total\n12\n');
    await build();
    expect((await home.ok('verify')).stdout).toContain('report.best: equal to its query');
    await sql('update report.revenue set total = 1');
    expect(await home.run('verify', 'report.revenue')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('  + {"day":"mon","total":12}\n  - {"day":"mon","total":1}'),
    });
  });
});

test('mistakes in models are all reported, each at its place', async () => {
  const { build, write, home } = await shop(warehouseAt(), {
    'r/a': header('materialise: view', 'select 1'),
    'r/b': 'select 1\nfrm x y',
    'r/c': 'delete from shop.orders',
    'r/d': 'select $nope',
    top: 'select 1',
  });
  const { problems } = await build().catch((error) => error);
  expect(problems.map(({ message }) => message.replace(/.*models\//, ''))).toEqual([
    'r/a.sql:2:1: unknown key "materialise"',
    expect.stringMatching(/^r\/b.sql:2:\d+: syntax error/),
    'r/c.sql:1:1: the SQL must be one SELECT statement',
    'r/d.sql:1:8: there is no var "nope"',
    'top.sql: a model needs a schema',
  ]);
  rmSync(home.path('models'), { recursive: true });
  write({ 'r/a': 'from r.b', 'r/b': 'from r.a' });
  await expect(build()).rejects.toThrow('wait for each other');
  write({
    'r/b': 'select 1',
    ...project({ marts: { models: 'models' }, s: { sql: 'select 1' }, l: { load: 'r.b', from: 's' } }),
  });
  await expect(build()).rejects.toThrow('also fills r.b');
});

test('a step that reads a model is blamed only when it has the name wrong', async () => {
  const steps = { marts: { models: 'models' }, out: { write: 'out.csv', from: 'report.fines' } };
  const { build, write } = await shop(warehouseAt(), { 'report/fines': 'select 1\nfrm x y' }, steps);
  const problems = async () => (await build().catch((error) => error)).problems;
  expect(await problems()).toMatchObject([{ message: expect.stringContaining('syntax error') }]);
  write({ 'report/fines': 'select 1', ...project({ ...steps, out: { ...steps.out, from: 'report.fine' } }) });
  expect(await problems()).toMatchObject([
    { message: expect.stringContaining('there is no step "report.fine"'), hint: 'Did you mean "report.fines"?' },
  ]);
});

test('Jinja in a model is named as the mistake', async () => {
  const { build } = await shop(warehouseAt(), {
    'r/a': "select * from {{ ref('orders') }}",
    'r/b': "{{ config(materialized='view') }}\nselect 1",
    'r/c': 'select 1 {% if x %} as n {% endif %}',
    'r/d': "select '{{' frm x y",
  });
  const { problems } = await build().catch((error) => error);
  expect(problems.map(({ hint = '' }) => hint.includes('Jinja'))).toEqual([true, true, true, false]);
});

test("a folder's defaults apply to all its models, or to a schema's, under each file's own keys", async () => {
  const defaults = { tags: 'all', refresh: 'full', staging: { materialize: 'view' } };
  const files = {
    'staging/a': 'select 1',
    'staging/b': header('materialize: table', 'select 1'),
    'r/c': header('tags: [own]', 'select 1'),
  };
  const { build } = await shop(warehouseAt(), files, { marts: { models: 'models', defaults } });
  expect(Object.keys(await build({ select: ['tag:all,tag:own'] }))).toEqual(['r.c']);
  expect(await build()).toMatchObject({
    'staging.a': { refresh: { kind: 'view' } },
    'staging.b': { refresh: { kind: 'full' } },
  });
});

onBothWarehouses((open) => {
  test('the shop example gives these rows', async () => {
    const { home, url, values } = await open();
    await home.ok('init', '--example', 'shop');
    await home.ok('run', '--warehouse', url);
    expect(await values('select * from report.customers where id in (1, 2, 5) order by id')).toEqual([
      [1, 'Ada Okafor', 2, '2026-01-08', 39.5],
      [2, 'Ben Lindqvist', 1, '2026-01-05', 17],
      [5, 'Erin Walsh', 0, null, null],
    ]);
    expect(await values('select total from report.revenue order by day')).toEqual([[41.5], [78], [3.15], [15]]);
  });
});
