import { runPipeline } from 'rowsmith';
import { beforeAll, describe, expect, test } from 'vitest';
import { folder, project } from '../../../support/folder.js';
import { hasPostgres, psql, usePostgres } from '../../../support/postgres.js';

describe.skipIf(!hasPostgres)('erase by a user who is no superuser', () => {
  const server = usePostgres();
  beforeAll(() => psql(server.url(), "create role keeper login password 'pw'; create role analyst"));

  const PAIRS = 'create statistics s.pairs (mcv) on name, town from s.t; alter statistics s.pairs owner to analyst';
  const loaded = async (others: string, sql: string, steps = {}) => {
    const admin = await server.database(
      "do $$ begin execute format('grant create on database %I to keeper', current_database()); end $$",
    );
    const warehouse = admin.replace('postgres@', 'keeper:pw@');
    const home = folder({
      ...project({ rows: { read: 'a.csv' }, keep: { load: 's.t', from: 'rows' }, ...steps }, { warehouse }),
      'a.csv': `name,town\nZelda,Hyrule\nZelda,Hyrule\n${others}`,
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
    return { admin, holds, erase };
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
    ['the statistics of s.t', '', 'select 1'],
    ['the statistics of s.t', BEN, 'analyze; alter table s.t alter name set statistics 0'],
    ['s.copy, which belongs to another user', BEN, 'create materialized view s.copy as select * from s.t'],
  ])('fails for %s, until a superuser erases (%#)', async (named, others, sql) => {
    const { admin, holds, erase } = await loaded(others, sql);
    const { code, stderr } = await erase();
    expect([code, await holds()]).toEqual([1, true]);
    expect(stderr).toContain(`the values may remain in ${named}`);
    expect([(await erase(admin)).code, await holds()]).toEqual([0, false]);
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
