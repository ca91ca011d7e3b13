import { expect, test } from 'vitest';
import { runPipeline } from '../../src/index.js';
import { project } from '../support/folder.js';
import { header, shop } from '../support/models.js';
import { onBothWarehouses } from '../support/warehouses.js';

const STATE = ['model', 'model_analysis', 'tracked_table', 'table_update'];

onBothWarehouses((open, isPostgres) => {
  test('an edit is tested, built in dev and compared before production sees it', async () => {
    const { home, url, sql, values } = await open();
    const { run, ok, read, write } = home;
    await ok('init', '--example', 'shop');
    write({ '.env': `WAREHOUSE_URL=${url}\n` });
    await ok('run');
    const production = async () => [
      await sql('select * from report.revenue order by day'),
      await sql('select * from raw.orders order by id'),
      ...(await Promise.all(STATE.map((name) => sql(`select * from rowsmith.${name} order by 1, 2`)))),
    ];
    const before = await production();

    const path = 'models/report/orders.sql';
    const original = read(path);
    write({
      [path]: original.replace('sum(payments.amount)', "sum(payments.amount) filter (where method <> 'voucher')"),
    });
    const failed = await run('test', '--junit', 'junit.xml');
    expect([failed.code, failed.stdout]).toEqual([
      1,
      expect.stringMatching(/- wanted .*total: "5.10"\n.*\+ got .*total: "0/),
    ]);
    expect(read('junit.xml')).toContain('failures="1"');
    write({
      [path]: read(path).replace('<>', 'is distinct from'),
      'data/orders.csv': `${read('data/orders.csv')}8,1,2026-01-09,placed\n`,
    });
    await ok('test');

    const { steps } = JSON.parse((await ok('run', '--env', 'dev', '--json')).stdout);
    expect(Object.keys(steps).sort()).toEqual(['report.customers', 'report.orders', 'report.revenue']);
    const diff = await run('diff', '--env', 'dev', '--format', 'markdown');
    expect(diff.code).toBe(1);
    expect(diff.stdout).toMatch(/! day: "2026-01-05" \| total: "41.50?" -> "36.50?"/);
    const total = "select total from report.revenue where day = '2026-01-05'";
    expect(JSON.parse((await ok('sql', total, '--env', 'dev', '--json')).stdout)).toEqual({ total: 36.5 });
    expect((await run('sql', 'delete from report.revenue', '--env', 'dev')).code).toBe(2);
    for (const [index, rows] of (await production()).entries())
      expect(rows).toEqual(expect.arrayContaining(before[index]));
    expect(await values('select count(*) from raw.orders')).toEqual([[7]]);

    await ok('run');
    expect(await values(total)).toEqual([[36.5]]);
    expect(JSON.parse((await ok('env', 'list', '--json')).stdout)).toHaveLength(3);
    await ok('env', 'drop', 'dev');
    expect(await values("select schema_name from information_schema.schemata where schema_name like '%dev'")).toEqual(
      [],
    );
  });

  test("an environment has its own macros, and drops a copy that is production's again", async () => {
    const macro = (factor) => ({
      'macros/scaled.sql': isPostgres
        ? `create function scaled(n bigint) returns bigint language sql as $$ select n * ${factor} $$;`
        : `create macro scaled(n) as n * ${factor};`,
    });
    const { build, write, values } = await shop(await open(), {
      ...macro(2),
      'report/a': header('materialize: view', 'select id, scaled(total) as total from shop.orders'),
      'report/b': header(
        'expect: { relationships: { top: report.a.total } }',
        'select max(total) as top from report.a',
      ),
      'report/c': 'select count(*) as n from shop.orders',
    });
    await build();
    write(macro(3));
    expect(Object.keys(await build({ env: 'dev' }))).toEqual(['report.a', 'report.b']);
    expect(await values('select top, (select max(total) from report.a) as old from report__dev.b')).toEqual([[21, 14]]);
    write(macro(2));
    expect(await build({ env: 'dev' })).toEqual({});
    await expect(values('select * from report__dev.b')).rejects.toThrow(/not exist/);
  });

  test('an environment is not called equal while a changed model is unbuilt', async () => {
    const { home, url } = await open();
    const write = (a, b) => {
      const steps = { a: { model: a, into: 'r.a' }, b: { model: b, into: 'r.b' } };
      home.write(project(steps, { warehouse: url }));
    };
    write('select 1 as n', 'select 1 as n');
    await runPipeline(home.path());
    write('select 2 - 1 as n', 'select 1 as n');
    await runPipeline(home.path(), { env: 'dev' });
    await home.ok('diff', '--env', 'dev');
    write('select 2 - 1 as n', 'select 2 as n');
    expect(await home.run('diff', '--env', 'dev')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/no current copy of "?b/),
    });
  });

  test("a macro that reads a changed model reads the environment's copy", async () => {
    const { build, write, values } = await shop(await open(), {
      'macros/top.sql': isPostgres
        ? 'create function top() returns bigint language sql as $$ select max(n)::bigint from report.a $$;'
        : 'create macro top() as (select max(n) from report.a);',
      'report/a': 'select 1 as n',
      'report/b': 'select top() as top',
    });
    await build();
    write({ 'report/a': 'select 2 as n' });
    await build({ env: 'dev' });
    expect(await values('select top, (select top from report.b) as old from report__dev.b')).toEqual([[2, 1]]);
  });
});
