import { runPipeline } from 'rowsmith';
import { beforeAll, describe, expect, test } from 'vitest';
import { folder, project } from '../../../support/folder.js';
import { hasPostgres, psql, usePostgres } from '../../../support/postgres.js';

describe.skipIf(!hasPostgres)('erase by a user who is no superuser', () => {
  const server = usePostgres();
  beforeAll(() => psql(server.url(), "create role keeper login password 'pw'; create role analyst"));

  const PAIRS = 'create statistics s.pairs (mcv) on name, town from s.t; alter statistics s.pairs owner to analyst';
  const loaded = async (others: string, sql: string, steps = {}, load = {}) => {
    const admin = await server.database(
      "do $$ begin execute format('grant create on database %I to keeper', current_database()); end $$",
    );
    const warehouse = admin.replace('postgres@', 'keeper:pw@');
    const home = folder({
      ...project({ rows: { read: 'a.csv' }, keep: { load: 's.t', from: 'rows', ...load }, ...steps }, { warehouse }),
      'a.csv': `name,town\nZelda,Hyrule\nZelda,${'key' in load ? 'Kakariko' : 'Hyrule'}\n${others}`,
    });
    await runPipeline(home.path());
    await psql(admin, `${sql}; analyze`);
    const holds = async () =>
      /zelda/i.test(
        JSON.stringify(
          await psql(
            admin,
            `select s::text from pg_stats_ext as s union all select s::text from pg_stats as s where schemaname in ('s', 'rowsmith')`,
          ),
        ),
      );
    expect(await holds()).toBe(true);
    const erase = (url = warehouse) =>
      home.run('erase', 's.t', '--where', "name = 'Zelda'", '--yes', '--warehouse', url);
    return { admin, home, holds, erase };
  };
  const BEN = 'Ben,Leeds\nBen,Leeds\n';

  test("renews another role's statistics where rows remain", async () => {
    const { holds, erase } = await loaded(BEN, PAIRS);
    const { code, stderr } = await erase();
    expect([code, await holds()]).toEqual([0, false]);
    expect(stderr).not.toContain('statistics');
  });

  test.each([
    ['the statistics s.pairs: have analyst drop', '', PAIRS],
    ['the statistics s.pairs: have analyst drop', BEN, `${PAIRS}; analyze; alter statistics s.pairs set statistics 0`],
    ['the statistics of s.t, which could not be cleared', '', 'create view s.names as select name from s.t'],
    ['s.copy, which belongs to another user', BEN, 'create materialized view s.copy as select * from s.t'],
  ])('fails for %s, until a superuser erases (%#)', async (named, others, sql) => {
    const { admin, holds, erase } = await loaded(others, sql);
    const { code, stderr } = await erase();
    expect([code, await holds()]).toEqual([1, true]);
    expect(stderr).toContain(`the values may remain in ${named}`);
    expect([(await erase(admin)).code, await holds()]).toEqual([0, false]);
  });

  const KEEPER = 'set role keeper';
  const layout = (admin: string) =>
    psql(
      admin,
      `select relname, relowner, relacl::text, reloptions, relispopulated, relreplident, obj_description(c.oid, 'pg_class'),
         attname, atttypid, attstorage, attstattarget, attnotnull, attacl::text,
         array(select concat(stxname, stxowner, stxstattarget) from pg_statistic_ext where stxrelid = c.oid) as statistics
       from pg_class as c join pg_attribute on attrelid = c.oid and attnum > 0
       where relnamespace = 's'::regnamespace order by relname, attnum`,
    );

  test.each([
    ['an emptied table', '', 'select 1'],
    ['a column with a target of 0', BEN, 'analyze s.t; alter table s.t alter name set statistics 0'],
    [
      'an emptied table with settings, an index on an expression, and views',
      '',
      `alter table s.t alter name set storage main, alter name set not null, alter town set statistics 7;
       create index lowered on s.t (lower(name)); comment on index s.lowered is 'kept';
       create statistics s.pairs (mcv) on name, town from s.t; alter statistics s.pairs set statistics 9;
       create view s.names with (security_barrier) as select name from s.t; grant select on s.names to analyst;
       create view s.private as select * from s.names; create materialized view s.copy as select * from s.names;
       alter default privileges in schema s grant select on tables to public`,
    ],
    [
      'an emptied materialized view',
      BEN,
      `create materialized view s.copy with (fillfactor = 70) as select * from s.t where town = 'Hyrule';
       create index towns on s.copy (town); comment on materialized view s.copy is 'kept'; grant select on s.copy to analyst;
       alter materialized view s.copy alter town set statistics 7; create statistics s.pairs (mcv) on name, town from s.copy;
       create materialized view s.second as select * from s.copy`,
    ],
    ['a materialized view that never had data', BEN, 'create materialized view s.copy as table s.t with no data'],
    [
      'a materialized view that had data once',
      BEN,
      'create materialized view s.copy as table s.t; analyze s.copy; refresh materialized view s.copy with no data',
    ],
    [
      "a table under another user's materialized view without data",
      BEN,
      'reset role; create materialized view s.copy as table s.t with no data; grant select on s.copy to keeper',
    ],
  ])('the owner clears %s, and changes nothing else', async (_, others, sql) => {
    const { admin, holds, erase } = await loaded(others, `${KEEPER}; ${sql}; reset role`);
    const before = await layout(admin);
    const { code, stderr } = await erase();
    expect([code, await holds()], stderr).toEqual([0, false]);
    const granted = (rows) =>
      rows.map((row) => ({ ...row, relacl: row.relacl?.replace(/^{keeper=\w+\/keeper}$/, '') || null }));
    expect(granted(await layout(admin))).toEqual(granted(before));
  });

  test.each(['merge', 'history'])('the owner erases the last rows in mode %s, and the models go on', async (mode) => {
    const steps = { names: { model: 'select name, town from s.t', into: 's.names' } };
    const { admin, home, holds, erase } = await loaded('', 'select 1', steps, { mode, key: ['town'] });
    const { code, stderr } = await erase();
    expect([code, await holds()], stderr).toEqual([0, false]);
    home.write({ 'a.csv': 'name,town\nBen,Leeds\n' });
    await runPipeline(home.path());
    expect(await psql(admin, 'select name from s.names')).toEqual([{ name: 'Ben' }]);
  });

  test('an emptied child table is cleared, and no trigger sees a row', async () => {
    const people = (phones) => `{"id":1,"phones":${phones}}\n{"id":2}\n{"id":3}\n`;
    const steps = {
      people: { read: 'p.jsonl' },
      store: { load: 's.p', from: 'people', mode: 'merge', key: 'id', normalize: true },
    };
    const { admin, home, holds, erase } = await loaded(BEN, 'select 1');
    const run = async (phones: string) => {
      home.write({
        ...project(steps, { warehouse: admin.replace('postgres@', 'keeper:pw@') }),
        'p.jsonl': people(phones),
      });
      await runPipeline(home.path());
    };
    await erase();
    await run('[{"n":"zelda"},{"n":"zelda"}]');
    await psql(admin, 'analyze');
    await run('[]');
    await psql(
      admin,
      `create function refuse() returns trigger language plpgsql as $$ begin raise 'written'; end $$;
       create trigger guard before insert on s.p__phones execute function refuse(); create publication every for all tables`,
    );
    expect(await holds()).toBe(true);
    const { code, stderr } = await home.run('erase', 's.p', '--where', 'id = 3', '--yes');
    expect([code, await holds()], stderr).toEqual([0, false]);
  });

  test.each([
    ['revoke delete on s.v from keeper', 'the owner of s.v lacks DELETE'],
    [
      `grant usage on schema s to pg_monitor; grant select on s.v to pg_monitor with grant option;
       set role pg_monitor; grant select on s.v to public`,
      'the grant of SELECT on s.v by pg_monitor',
    ],
  ])('a view is not made again with other privileges: %s', async (grants, change) => {
    const { admin, erase } = await loaded('', `${KEEPER}; create view s.v as table s.t; ${grants}; reset role`);
    const privileges = () => psql(admin, "select relacl::text from pg_class where oid = 's.v'::regclass");
    const before = await privileges();
    const { code, stderr } = await erase();
    expect([code, stderr, await privileges()]).toEqual([1, expect.stringContaining(change), before]);
  });

  test("a view that is made again keeps its triggers' and rules' comments", async () => {
    const { admin, holds, erase } = await loaded(
      '',
      `${KEEPER}; create view s.v as table s.t;
       create function s.pass() returns trigger language plpgsql as $$ begin return new; end $$;
       create trigger pass instead of insert on s.v for each row execute function s.pass();
       create rule kept as on delete to s.v do instead nothing;
       comment on trigger pass on s.v is 'it''s one'; comment on rule kept on s.v is 'it''s two'; reset role`,
    );
    expect([(await erase()).code, await holds()]).toEqual([0, false]);
    expect(await psql(admin, "select 1 from pg_description where description like 'it''s %'")).toHaveLength(2);
  });

  test('a view that cannot be refreshed keeps nothing else from being cleared', async () => {
    const { admin, erase } = await loaded(
      BEN,
      `${KEEPER}; create materialized view s.broken as select 1 / count(*) as share from s.t where name = 'Zelda';
       create view s.plain as table s.t; create materialized view s.later as table s.plain; reset role`,
    );
    const { code, stderr } = await erase();
    expect([code, stderr]).toEqual([1, expect.stringContaining('may remain in s.broken (division by zero)')]);
    expect(await psql(admin, "select 1 from pg_stats where schemaname = 's' and pg_stats::text ~ 'Zelda'")).toEqual([]);
    expect(await psql(admin, 'select distinct name from s.later')).toEqual([{ name: 'Ben' }]);
  });

  test('passes once the owner has made its statistics again', async () => {
    const { admin, holds, erase } = await loaded(BEN, `${PAIRS}; analyze; alter statistics s.pairs set statistics 0`);
    await psql(admin, `drop statistics s.pairs; ${PAIRS}; alter statistics s.pairs set statistics 0`);
    expect([(await erase()).code, await holds()]).toEqual([0, false]);
  });

  test('clears the statistics of the emptied change records', async () => {
    const { holds, erase } = await loaded(BEN, "update s.t set town = 'York'", {
      names: { model: 'select name, town from s.t', into: 's.names' },
    });
    expect([(await erase()).code, await holds()]).toEqual([0, false]);
  });
});
