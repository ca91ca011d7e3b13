import { cpSync, renameSync } from 'node:fs';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { inDuckdb } from '../support/database-files.js';
import { project, until } from '../support/folder.js';
import { header, loggedRows, shop } from '../support/models.js';
import { hasPostgres, psql, usePostgres } from '../support/postgres.js';
import { onBothWarehouses, warehouseAt } from '../support/warehouses.js';

const DAILY = 'select day, sum(total) as total from shop.orders group by day';

onBothWarehouses((open, isPostgres) => {
  test('a write that no load made, to an input or the model, never leaves the model stale', async () => {
    const { refresh, sql, values, url, merge } = await shop(await open(), { 'r/t': DAILY });
    const elsewhere = (statement) => (isPostgres ? psql(url, statement) : inDuckdb(url, statement));
    await refresh('r.t');
    await sql('create table shop.unrelated as select 1 as n');
    expect(await refresh('r.t')).toBe('unchanged');
    for (const [write, statement] of [
      [sql, 'update shop.orders set total = total + 1'],
      [elsewhere, "update shop.orders set day = case day when 'mon' then 'tue' else 'mon' end"],
      [elsewhere, 'update r.t set total = 0'],
      [elsewhere, 'alter table shop.orders alter column total type bigint using total * 2'],
      [elsewhere, 'alter table shop.orders drop column customer'],
      [elsewhere, 'truncate shop.orders'],
      [elsewhere, 'drop table r.t'],
    ]) {
      await write(statement);
      await merge([{ id: 9, day: 'wed', total: statement.length }]);
      await refresh('r.t');
      expect(await values('select * from r.t order by 1'), statement).toEqual(await values(`${DAILY} order by 1`));
      await merge([{ id: 9, day: 'wed', total: 1 }]);
      expect(await refresh('r.t'), statement).toBe('incremental');
    }
  });

  test('it says why it rebuilds, and refresh: incremental names what it cannot keep', async () => {
    const whys = {
      'select id, random() as luck from shop.orders': 'random() may differ',
      'with recursive n(i) as (select id from shop.orders union all select i + 5 from n where i < 3) select * from n':
        'it has a recursive query',
      'select rank() over (order by id) as n from shop.orders': 'PARTITION BY',
      'select percentile_cont(0.5) within group (order by total) as n from shop.orders': 'over all rows',
      'select relname from pg_catalog.pg_class, shop.orders': 'cannot track',
    };
    const { run, merge } = await shop(await open());
    const steps = Object.fromEntries(
      Object.keys(whys).map((model, index) => [`m${index}`, { model, into: `r.m${index}` }]),
    );
    await run(steps);
    await merge([{ id: 4, day: 'wed', total: 2 }]);
    const record = await run(steps);
    expect(Object.values(record.steps).map(({ refresh }) => refresh.reason)).toEqual(
      Object.values(whys).map((why) => expect.stringContaining(why)),
    );
    await expect(run({ m: { ...steps.m2, refresh: 'incremental' } })).rejects.toThrow(
      'cannot be refreshed incrementally, since it has a window without PARTITION BY',
    );
  });

  test('a large change, a changed type or a new column that the model sees is a rebuild', async () => {
    const { build, merge, values } = await shop(await open(), { 'r/all': 'select * from shop.orders', 'r/t': DAILY });
    const reasons = async () => Object.values(await build()).map(({ refresh }) => refresh.reason ?? refresh.kind);
    await build();
    await merge([{ id: 1, total: 6, note: 'x' }]);
    expect(await reasons()).toEqual(['its columns have changed', 'incremental']);
    await merge([{ id: 1, customer: 'guest' }]);
    expect((await reasons())[1]).toContain('has had its columns changed');
    for (const count of [900, 11_000]) {
      await merge(Array.from({ length: count }, (_, id) => ({ id, day: `d${id % 7}`, total: count })));
      expect(await reasons()).toEqual(Array(2).fill('shop.orders has changed too much'));
    }
    await merge([{ id: 1, total: 0 }]);
    expect(await reasons()).toEqual(['incremental', 'incremental']);
    expect(await values('select sum(total), (select sum(total) from r.all) from r.t')).toEqual([
      Array(2).fill(10_999 * 11_000),
    ]);
  });

  test('a refresh whose new rows break a check publishes nothing', async () => {
    const checks =
      'expect: { unique: [total, [day, customer]], not_null: [day], accepted_values: { customer: [1, 2, 3] } }';
    const { attempt, refresh, merge, values } = await shop(await open(), {
      'r/t': header(checks, 'select * from shop.orders'),
    });
    await refresh('r.t');
    const sound = { id: 4, day: 'wed', total: 2, customer: 3 };
    for (const [fault, label] of [
      [{ total: 5 }, 'unique total: 1'],
      [{ day: 'tue', customer: 1 }, 'unique day, customer: 1'],
      [{ day: null }, 'not_null day: 1'],
      [{ customer: 9 }, 'accepted_values customer: 1'],
    ]) {
      await merge([{ ...sound, ...fault }]);
      expect((await attempt()).steps['r.t'].error.message).toContain(label);
    }
    expect(await values('select count(*) from r.t')).toEqual([[3]]);
    await merge([sound]);
    expect(await refresh('r.t')).toBe('incremental');
  });

  test('records wait for the slowest reader, and go with the last one', async () => {
    const { build, merge, sql, values, write, url } = await shop(await open(), {
      'r/a': DAILY,
      'r/b': 'select id from shop.orders',
    });
    const logged = async () => (await values(loggedRows(isPostgres))).flat();
    await build();
    await merge([{ id: 4, day: 'wed', total: 1 }]);
    await build({ select: ['r.a'] });
    expect(await logged()).toEqual([1]);
    expect((await build())['r.b'].refresh).toMatchObject({ kind: 'incremental', added: 1, removed: 0 });
    expect(await logged()).toEqual([0]);
    await sql('drop table r.a');
    write(project({ b: { model: 'select 1 as id', into: 'r.b' } }, { warehouse: url }));
    await build();
    expect(await values("select 1 from rowsmith.tracked_table where table_name = 'orders'")).toEqual([]);
  });

  test('odd values, sums of decimals and aggregates that depend on order stay right', async () => {
    const models = {
      'r/sums':
        'select day, sum(price) / count(*) as mean, count(price) as priced from shop.odd group by day having count(*) > 0',
      'r/floats': 'select day, sum(cast(price as double precision)) as total from shop.odd group by day',
      'r/latest':
        'with n as (select *, row_number() over (partition by day) as nth from shop.odd) select day, doc from n where nth = 1',
      'r/docs': `select doc, "Na me" from shop.odd as "O d" where "O d"."Na me" is distinct from 'from'`,
    };
    const { build, merge, home } = await shop(await open(), models);
    const row = (id, day, price) => ({ id, day, price, doc: { n: [day] }, 'Na me': `a'${id % 2}` });
    await merge([row(1, null, 0.25), row(2, '', 1.5), row(3, '', 2.75), row(4, 'x', null)], 'shop.odd');
    await build();
    for (const rows of [[row(3, null, null)], [row(1, 'x', 0.5), row(2, 'y', 1.25)]]) {
      await merge(rows, 'shop.odd');
      expect(Object.values(await build()).map(({ refresh }) => refresh.reason ?? refresh.kind)).toEqual(
        Array(4).fill('incremental'),
      );
      await home.ok('verify');
    }
  });

  test('a kill leaves each table old or new, and the next run finishes', async () => {
    const big = header(
      'expect: { unique: [id] }',
      'select o.id * 100000 + n as id, total from shop.orders o, generate_series(1, 30000) as g(n)',
    );
    const { build, merge, home, values } = await shop(await open(), {
      'r/big': big,
      'r/sum': 'select sum(total) as n from r.big',
    });
    await build();
    for (const [round, flags] of [[], ['--full-refresh'], ['--full-refresh']].entries()) {
      await merge([{ id: 3, total: round + 2 }]);
      const { child, done } = home.start('run', ...flags);
      await until(
        async () => (await home.run('runs', '--json')).stdout.includes('"running"') || child.exitCode !== null,
      );
      child.kill('SIGKILL');
      await done;
      const [[rows, least, most]] = await values(
        'select count(*), min(total), max(total) from r.big where id > 300000',
      );
      expect([rows, least]).toEqual([30_000, most]);
      await build();
      expect(await values('select n from r.sum')).toEqual([[(14 + round) * 30_000]]);
    }
  });
});

test("a model over a view with casts is not rebuilt for DuckDB's new spelling of them", async () => {
  const view = header('materialize: view', "select id::text as id, '2024-01-01'::date as day from shop.orders");
  const { refresh } = await shop(warehouseAt(), { 'r/v': view, 'r/t': 'select * from r.v' });
  await refresh('r.t');
  expect(await refresh('r.t')).toBe('unchanged');
});

test('a copy of a DuckDB warehouse goes on incrementally', async () => {
  const { refresh, merge, url } = await shop(warehouseAt(), { 'r/t': DAILY });
  await refresh('r.t');
  cpSync(url, `${url}.copy`);
  renameSync(`${url}.copy`, url);
  await merge([{ id: 1, total: 0 }]);
  expect(await refresh('r.t')).toBe('incremental');
});

describe.skipIf(!hasPostgres)('on PostgreSQL', () => {
  const server = usePostgres();

  test('a table that no load fills gets no trigger, and its model is rebuilt on each run', async () => {
    const url = await server.database('create schema app; create table app.t as select 1 as n');
    const { refresh } = await shop(warehouseAt(url), { 'r/t': 'select n from app.t' });
    await refresh('r.t');
    expect(await refresh('r.t')).toBe(
      'full: Rowsmith cannot track changes to app.t until a step declares it with external: app.t',
    );
    expect(await psql(url, "select tgname from pg_trigger where tgrelid = 'app.t'::regclass")).toEqual([]);
  });

  test('a model that is under way holds up neither a load nor another model', async () => {
    const url = await server.database();
    const waiting = 'select cast(pg_advisory_xact_lock_shared(1) as text) as n from shop.orders';
    const { build, merge, values } = await shop(warehouseAt(url), { 'r/slow': waiting, 'r/quick': DAILY });
    const gate = new pg.Client(url);
    await gate.connect();
    await gate.query('select pg_advisory_lock(1)');
    const building = build();
    await until(async () => (await values("select to_regclass('r.quick') is not null"))[0][0]);
    await merge([{ id: 4, total: 1 }]);
    await gate.end();
    expect((await building)['r.slow'].status).toBe('done');
  });

  test('under --follow, a joined and grouped model follows its stream', async () => {
    const source = await server.database(`create schema s;
      create table s.c (id int primary key, name text); create table s.o (id int primary key, c int, total int);
      insert into s.c values (1, 'ana'); insert into s.o values (1, 1, 5)`);
    const { home, url, values } = warehouseAt(await server.database());
    const model = 'select c.name, sum(o.total) as total from s.o o join s.c c on c.id = o.c group by 1';
    const steps = {
      feed: { changes: source, tables: ['s.c', 's.o'] },
      keep: { load: '*', from: 'feed' },
      m: { model, into: 'r.m', lag: '500ms' },
    };
    home.write(project(steps, { warehouse: url }));
    const { child, done } = home.start('run', '--follow');
    const shows = (row) =>
      until(async () => JSON.stringify(await values('select * from r.m').catch(() => [])) === JSON.stringify([row]));
    await shows(['ana', 5]);
    await psql(source, "insert into s.o values (2, 1, 2); update s.c set name = 'bo'");
    await shows(['bo', 7]);
    await psql(source, 'delete from s.o where id = 1');
    await shows(['bo', 2]);
    await psql(url, 'update s.o set total = 3');
    await shows(['bo', 3]);
    child.kill('SIGTERM');
    expect((await done).stderr).not.toContain('warning');
    await home.ok('drop-slot', 'feed');
  });
});
