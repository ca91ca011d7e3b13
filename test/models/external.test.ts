import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { runPipeline } from '../../src/index.js';
import { folder, project } from '../support/folder.js';
import { blocksOf } from '../support/manual.js';
import { hasPostgres, psql, usePostgres } from '../support/postgres.js';
import { onBothWarehouses, warehouseAt } from '../support/warehouses.js';

const APP = `create schema app; create table app.sale (id integer, "at" timestamptz, total integer);
  insert into app.sale values (1, '2024-01-01 23:30:00+00', 5), (2, '2024-01-02 10:00:00+00', 7)`;
const TOTAL = { model: 'select sum(total) as total from app.sale', into: 'r.total' };

onBothWarehouses((open) => {
  test('a declared table is followed, unless the step declines', async () => {
    const { run, sql, values } = await open();
    await sql(APP);
    const after = async (app) => {
      await run({ app, total: TOTAL });
      await sql('insert into app.sale (total) values (1)');
      const { kind, reason = kind } = (await run({ app, total: TOTAL })).steps.total.refresh;
      return [reason, ...(await values('select total from r.total')).flat()];
    };
    expect(await after({ external: 'app.*' })).toEqual(['incremental', 13]);
    expect(await after({ external: 'app.sale', track: false })).toEqual([expect.stringContaining('track: false'), 14]);
  });

  test("a table's checks and contract hold back the models that read it", async () => {
    const { run, sql } = await open();
    await sql(APP);
    for (const [app, message] of [
      [{ external: 'app.sale', expect: { conditions: ['total < 6'] } }, 'condition total < 6: 1 row'],
      [{ external: 'app.sale', fresh: { column: 'at', within: '1d' } }, 'fresh at'],
      [{ external: 'app.sale', columns: { total: { type: 'text' } } }, 'the table breaks its contract'],
      [{ external: ['app.*', 'app.sail'] }, 'app.sail'],
    ]) {
      const { steps } = await run({ app, total: TOTAL }).catch((error) => error.run);
      expect([steps.app.error.message, steps.total.status]).toEqual([expect.stringContaining(message), 'skipped']);
    }
    await expect(run({ app: { external: 'app.*', expect: { notNull: 'id' } } })).rejects.toThrow('several tables');
  });

  test('with its columns declared, plan and unit tests need no table', async () => {
    const { home, url } = await open();
    const app = { external: 'app.sale', columns: { id: { type: 'integer' }, total: { type: 'decimal(9, 2)' } } };
    home.write({
      ...project({ app, total: TOTAL }, { warehouse: url }),
      'tests/total.yaml': JSON.stringify({
        sums: {
          step: 'total',
          given: { 'app.sale': [{ total: 1.5 }, { total: 2 }] },
          want: [{ total: 3.5 }],
        },
      }),
    });
    await home.ok('test');
    expect((await home.ok('plan', '--explain', 'total')).stdout).toMatch(/stage 1: .*\n +reads app.sale\n/);
    home.write(project({ app, total: { ...TOTAL, model: 'select totl from app.sale' } }, { warehouse: url }));
    expect((await home.run('plan')).stderr).toContain('totl');
  });

  test("the project's time zone is that of models, checks and sql steps, and not of what a file says", async () => {
    const { home, url, sql, values } = await open();
    await sql(APP);
    const days = "select cast(cast(s.at as date) as text) as day from app.sale s where s.at >= '2024-01-02'";
    const steps = {
      app: { external: 'app.sale' },
      model: { model: days, into: 'r.model' },
      query: { sql: days },
      keep: { load: 'r.query', from: 'query' },
      file: { read: 'a.csv', columns: { at: 'timestamptz' }, expect: { conditions: ['hour("at") = 1'] } },
      hours: { sql: 'select hour("at") as hour from file' },
      keep_hours: { load: 'r.hours', from: 'hours' },
    };
    home.write({
      'a.csv': 'at\n2024-01-01 00:00:00\n',
      ...project(steps, { warehouse: url, timezone: 'Europe/Berlin' }),
    });
    await runPipeline(home.path());
    await sql("insert into app.sale values (3, '2024-01-02 23:30:00+00', 1)");
    expect((await runPipeline(home.path())).steps.model.refresh.kind).toBe('incremental');
    for (const table of ['model', 'query'])
      expect((await values(`select day from r.${table} order by 1`)).flat()).toEqual([
        '2024-01-02',
        '2024-01-02',
        '2024-01-03',
      ]);
    expect(await values('select * from r.hours')).toEqual([[1]]);
    await home.ok('verify');

    home.write(project({ app: steps.app, model: steps.model }, { warehouse: url }));
    expect(Object.keys((await runPipeline(home.path(), { env: 'dev' })).steps)).toEqual(['model']);
    await runPipeline(home.path());
    expect((await values('select day from r.model')).flat()).toEqual(['2024-01-02', '2024-01-02']);
  });

  test('a step that reads through a view of its own making runs after the load behind it', async () => {
    const { run, load, file, sql, values } = await open();
    await load([{ id: 1 }], 's.sale');
    await sql(
      'create view s.inner_sale as select * from s.sale; create view s.outer_sale as select * from s.inner_sale',
    );
    const { steps } = await run({
      total: { model: 'select count(*) as n from s.outer_sale', into: 'r.total' },
      rows: { read: file([{ id: 2 }]), checkpoint: true },
      keep: { load: 's.sale', from: 'rows', mode: 'append' },
    });
    expect(Object.keys(steps)).toEqual(['rows', 'keep', 'total']);
    expect(await values('select n from r.total')).toEqual([[2]]);
  });
});

test("on DuckDB, another program's write is found although DuckDB hashes both values alike", async () => {
  const { run, sql, values } = warehouseAt();
  const pairs = [
    ['decimal(38, 2)', '0', '-0.01'],
    ['hugeint', '1', '18446744073709551616'],
    ['varchar[]', 'null', '[]'],
    ['struct(a integer)', 'null', '{a: null}'],
    ['double', '0', "'-0.0'"],
    ['union(a integer, b bigint)', 'union_value(a := 1)', 'union_value(b := 1::bigint)'],
    ['uuid', "'00000000-0000-0001-0000-000000000002'", "'00000000-0000-0002-0000-000000000001'"],
  ];
  const each = (statement) => sql(pairs.map((pair, n) => statement(`t${n}`, ...pair)).join(';'));
  const models = pairs.map((_, n) => [`m${n}`, { model: `select v from t${n}`, into: `r.t${n}` }]);
  await each((table, type, before) => `create table ${table} as select cast(${before} as ${type}) as v`);
  await run(Object.fromEntries(models));
  await each((table, _, __, after) => `delete from ${table}; insert into ${table} values (${after})`);
  await run(Object.fromEntries(models));
  for (const n of pairs.keys())
    expect(await values(`select v::text, v from r.t${n}`)).toEqual(await values(`select v::text, v from t${n}`));
});

test("on DuckDB, a column's new collation rebuilds its models", async () => {
  const { run, sql, values } = warehouseAt();
  const steps = { m: { model: `select count(*) as n from words where "a word" = 'a'`, into: 'r.m' } };
  await sql(`create table words as select 1 as id, unnest(['a', 'A', 'á']) as "a word"`);
  await run(steps);
  for (const collation of ['nocase', 'nocase.noaccent']) {
    await sql(`alter table words alter "a word" type varchar collate ${collation}`);
    await run(steps);
    expect(await values('from r.m')).toEqual([[collation === 'nocase' ? 2 : 3]]);
  }
});

describe.skipIf(!hasPostgres)('as a guest in PostgreSQL', () => {
  const server = usePostgres();
  const asRole = (url, role) => url.replace('postgres@', `${role}:pw@`);
  const added = async (url) =>
    (
      await psql(
        url,
        "select tgname from pg_trigger where tgname like 'rowsmith%' union all select relname from pg_class where relname like 'rowsmith_by%'",
      )
    ).length;

  test("the table's owner runs what track --sql prints, and track --remove takes it all away", async () => {
    await psql(server.url(), "create role owner login password 'pw'; create role guest login password 'pw'");
    const url = await server.database(`
      do $$ begin execute format('grant create on database %I to owner, guest', current_database()); end $$;
      set role owner; ${APP}; grant usage on schema app to guest; grant select on app.sale to guest`);
    const home = folder(project({ app: { external: 'app.sale' }, total: TOTAL }, { warehouse: asRole(url, 'guest') }));
    const refresh = async () => {
      await psql(asRole(url, 'owner'), 'insert into app.sale (total) values (1)');
      const { kind, reason = kind } = (await runPipeline(home.path())).steps.total.refresh;
      return reason;
    };
    await refresh();
    expect(await refresh()).toContain('rowsmith track --sql');
    await psql(asRole(url, 'owner'), (await home.ok('track', '--sql')).stdout);
    await refresh();
    expect([await refresh(), await psql(url, 'select total from r.total')]).toEqual(['incremental', [{ total: '16' }]]);
    expect((await home.ok('track', '--sql')).stdout).toBe('');
    await expect(psql(asRole(url, 'owner'), 'table rowsmith.change')).rejects.toThrow('permission denied');

    await psql(asRole(url, 'owner'), 'revoke select on app.sale from guest');
    await expect(refresh()).rejects.toThrow('permission denied');
    await psql(asRole(url, 'owner'), 'grant select on app.sale to guest');

    await home.ok('track', '--remove');
    expect(await added(url)).toBe(0);
    await refresh();
    expect(await psql(url, 'select total from r.total')).toEqual([{ total: '18' }]);
  });

  test("the manual's grants let a developer build, compare and drop an environment, and no more", async () => {
    await psql(server.url(), "create role dev login password 'pw'");
    const { home, url, file } = warehouseAt(await server.database());
    const steps = (model) => ({
      rows: { read: file([{ n: 1 }, { n: 2 }]) },
      keep: { load: 'raw.item', from: 'rows' },
      total: { model, into: 'report.total' },
    });
    home.write(project(steps('select sum(n) as n from raw.item')));
    await home.ok('run', '--warehouse', url);
    const grants = blocksOf('docs/guides/postgres.md', 'sql').find((block) => block.includes('to dev'));
    await psql(url, grants.replace('database shop', `database ${url.split('/').at(-1)}`));
    const asDev = ['--env', 'dev', '--warehouse', asRole(url, 'dev')];
    for (const aggregate of ['min', 'max']) {
      home.write(project(steps(`select ${aggregate}(n) as n from raw.item`)));
      await home.ok('run', ...asDev);
    }
    expect(await psql(url, 'table report__dev.total')).toEqual([{ n: '2' }]);
    expect((await home.run('diff', ...asDev)).stdout).toContain('report.total');
    expect((await home.run('run', '--warehouse', asRole(url, 'dev'))).stderr).toContain('permission denied');
    await home.ok('env', 'drop', 'dev', '--warehouse', asRole(url, 'dev'));
    expect(await psql(url, 'table report.total')).toEqual([{ n: '3' }]);
  });

  test('adding triggers holds no writer up behind an open transaction', async () => {
    const { url, run } = warehouseAt(await server.database(APP));
    const open = new pg.Client(url);
    await open.connect();
    await open.query('begin; insert into app.sale (total) values (100)');
    const building = run({ app: { external: 'app.sale' }, total: TOTAL });
    for (let write = 0; write < 20; write++)
      await psql(url, "set lock_timeout = '1s'; insert into app.sale (total) values (1); select pg_sleep(0.05)");
    await open.query('commit');
    await open.end();
    await building;
    await run({ app: { external: 'app.sale' }, total: TOTAL });
    expect(await psql(url, 'select total from r.total')).toEqual([{ total: '132' }]);
  });

  test('records that nothing reads stop growing, and the next refresh is a rebuild', async () => {
    const { url, run } = warehouseAt(await server.database(APP));
    const refresh = async () => (await run({ app: { external: 'app.sale' }, total: TOTAL })).steps.total.refresh;
    await refresh();
    await psql(
      url,
      "create or replace function rowsmith.change_limit() returns bigint language sql as 'select 20000::bigint'",
    );
    for (let write = 0; write < 20; write++)
      await psql(url, 'insert into app.sale (total) select 1 from generate_series(1, 100)');
    expect(Number((await psql(url, 'select count(*) from rowsmith.change'))[0].count)).toBeLessThan(600);
    expect((await refresh()).reason).toContain('more change records than are kept');
    await psql(url, 'insert into app.sale (total) values (1)');
    expect([(await refresh()).kind, await psql(url, 'table r.total')]).toEqual(['incremental', [{ total: '2013' }]]);
  });

  test('a model follows a row that MERGE moves to another partition, wherever that is written', async () => {
    const move = (id, to) =>
      `merge into app.sale using (select) as one on id = ${id} when matched then update set total = ${to}`;
    const { url, run } = warehouseAt(
      await server.database(`create schema app; create table app.sale (id integer, total integer) partition by range (total);
        create table app.low partition of app.sale default; create table app.high partition of app.sale for values from (10) to (99);
        insert into app.sale values (1, 1), (2, 2), (3, 3), (4, 4), (5, 5);
        create function move() returns void language sql as '${move(2, 20)}'`),
    );
    const steps = { app: { external: 'app.sale' }, total: TOTAL };
    await run(steps);
    for (const [write, kind, total] of [
      [move(1, 10), 'full', 24],
      ['select move()', 'full', 42],
      [move(3, 6), 'incremental', 45],
      ['update app.sale set total = 40 where id = 4', 'incremental', 81],
    ]) {
      await psql(url, write);
      expect((await run(steps)).steps.total.refresh.kind, write).toBe(kind);
      expect(await psql(url, 'select total::integer from r.total')).toEqual([{ total }]);
    }
  });

  test('a model follows what a falsely immutable function reads, and a text search configuration', async () => {
    const { url, run } = warehouseAt(
      await server.database(`${APP}; create table app.rate as select 3 as rate; create text search configuration mine (copy = simple);
        create function rated(n integer) returns integer language plpgsql immutable as 'begin return n * (select rate from app.rate); end';
        create function twice(n integer) returns integer language plpgsql immutable as 'begin return rated(n) * 2; end';
        create function yearly(t timestamp) returns integer language plpgsql immutable as 'begin return extract(year from t); end'`),
    );
    const queries = {
      twice: 'twice(total)',
      words: "to_tsvector('mine', 'running')::text",
      yearly: 'yearly(at::timestamp)',
    };
    const models = Object.entries(queries).map(([name, value]) => [
      name,
      { model: `select ${value} as v from app.sale where id = 1`, into: `r.${name}` },
    ]);
    const steps = { app: { external: 'app.sale' }, ...Object.fromEntries(models) };
    await run(steps);
    await psql(
      url,
      'update app.rate set rate = 4; alter text search configuration mine alter mapping for asciiword with english_stem',
    );
    expect((await run(steps)).steps.yearly.refresh.kind).toBe('unchanged');
    expect(await psql(url, 'select (table r.twice) as twice, (table r.words) as words')).toEqual([
      { twice: 40, words: "'run':1" },
    ]);
  });

  test('a model follows a function that is called as a field, and the threshold of pg_trgm', async () => {
    const define = (factor: number) =>
      `create or replace function scaled(app.sale) returns integer language sql as 'select $1.total * ${factor}'`;
    const { url, run } = warehouseAt(
      await server.database(`${APP}; ${define(2)}; create extension pg_trgm; create table app.rate as select 3 as rate;
        create function rated(app.sale) returns integer language sql as 'select $1.total * rate from app.rate';
        create function wrapped(s app.sale) returns integer language sql as 'select s.scaled';
        create function hidden(s app.sale) returns integer language sql as 'select (s).rated'`),
    );
    const queries = {
      scaled: '(s).scaled',
      rated: '(s).rated',
      wrapped: 'wrapped(s)',
      hidden: 'hidden(s)',
      alike: "'word' % 'words'",
      field: '(s).total',
    };
    const models = Object.entries(queries).map(([name, value]) => [
      name,
      { model: `select ${value} as v from app.sale as s where id = 1`, into: `r.${name}` },
    ]);
    const steps = { app: { external: 'app.sale' }, ...Object.fromEntries(models) };
    await run(steps);
    expect((await run(steps)).steps.alike.refresh.kind).toBe('unchanged');
    await psql(
      url,
      `${define(5)}; update app.rate set rate = 4;
      alter database ${new URL(url).pathname.slice(1)} set pg_trgm.similarity_threshold = 0.9`,
    );
    expect((await run(steps)).steps.field.refresh.kind).toBe('unchanged');
    const items = Object.keys(queries).map((name) => `(table r.${name}) as ${name}`);
    expect(await psql(url, `select ${items}`)).toEqual([
      { scaled: 25, rated: 20, wrapped: 25, hidden: 20, alike: false, field: 5 },
    ]);
  });

  test('a role that is taken out of grants loses them although the table becomes a view', async () => {
    await psql(server.url(), "create role former login password 'pw'");
    const { url, run } = warehouseAt(await server.database(APP));
    await run({ total: { ...TOTAL, grants: { select: 'former' } } });
    await run({ total: { ...TOTAL, materialize: 'view' } });
    await expect(psql(asRole(url, 'former'), 'table r.total')).rejects.toThrow('permission denied');
  });

  test('a rebuild that waits for a reader of one model does not hold that reader up on another', async () => {
    const { url, run } = warehouseAt(await server.database(APP));
    const grants = { select: 'public' };
    const steps = {
      view: { ...TOTAL, into: 'r.shown', materialize: 'view', grants },
      table: { ...TOTAL, model: 'select pg_sleep(0.5)::text', grants },
    };
    await run(steps);
    const reader = new pg.Client(url);
    await reader.connect();
    await reader.query("begin; set local lock_timeout = '5s'; table r.shown");
    const rebuilding = run(steps, { fullRefresh: true });
    await reader.query('select pg_sleep(2); table r.total; commit').finally(() => reader.end());
    expect((await rebuilding).status).toBe('done');
  });

  test('a policy that is added to a load closes the tables that it does not cover', async () => {
    await psql(server.url(), "create role viewer login password 'pw'");
    const { url, load } = warehouseAt(await server.database());
    const keys = { mode: 'history', key: 'id', grants: { select: 'viewer' } };
    await load([{ id: 1 }], 's.item', keys);
    expect(await psql(asRole(url, 'viewer'), 'table s.item__')).toHaveLength(1);
    await load([{ id: 1 }], 's.item', { ...keys, afterBuild: 'alter table $this enable row level security' });
    expect(await psql(asRole(url, 'viewer'), 'table s.item')).toEqual([]);
    await expect(psql(asRole(url, 'viewer'), 'table s.item__')).rejects.toThrow('permission denied');
  });

  test('grants and a policy come with a model and a load, and follow the project', async () => {
    await psql(server.url(), "create role web login password 'pw'");
    const { url, run, file } = warehouseAt(await server.database());
    const build = (most, grants, options = {}) => {
      const afterBuild = [
        'alter table $this enable row level security',
        `create policy few on $this using (id <= ${most})`,
      ];
      return run(
        {
          rows: { read: file([{ id: 1 }, { id: 2 }, { id: 3 }]) },
          keep: { load: 's.item', from: 'rows', grants, afterBuild },
          copy: { model: 'select id from s.item', into: 'r.item', grants, afterBuild },
        },
        options,
      );
    };
    const seen = () =>
      Promise.all(
        ['s', 'r'].map((schema) =>
          psql(asRole(url, 'web'), `table ${schema}.item`).then(
            (rows) => rows.length,
            () => 'denied',
          ),
        ),
      );
    await build(1, { select: 'web' });
    expect(await seen()).toEqual([1, 1]);
    await build(1, { select: 'web' }, { fullRefresh: true });
    expect(await seen()).toEqual([1, 1]);
    await build(2, { select: 'web' });
    expect(await seen()).toEqual([2, 2]);
    await expect(build('nonsense', { select: 'web' })).rejects.toThrow('nonsense');
    expect(await seen()).toEqual([2, 2]);
    await build(2, undefined);
    expect(await seen()).toEqual(['denied', 'denied']);
  });
});
