import { expect, test } from 'vitest';
import { shop } from '../support/models.js';
import { onBothWarehouses, warehouseAt } from '../support/warehouses.js';

/** Every aggregate in the warehouse's catalog that takes numbers or truths, by group and over all rows. */

const NAMES = {
  duckdb: "select distinct function_name from duckdb_functions() where function_type = 'aggregate' order by 1",
  postgres: "select distinct proname from pg_proc where prokind = 'a' order by 1",
};
/** These sample, choose among several right values, or give a type that an older DuckDB could not read. */
const LEFT_OUT =
  /^(variant_|reservoir_quantile|approx_|sum_no_overflow|any_value|.*_nulls_last|arg_?m..(_null)?$|m.._by$)/;

const callsOf = (name) =>
  [
    'total order by total',
    'id, total order by id',
    'total > 3',
    "cast(total as text), ',' order by total",
    'total, 0.5',
  ]
    .map((args) => `${name}(${args})`)
    .concat(['0.5', '', '3'].map((args) => `${name}(${args}) within group (order by total)`));

onBothWarehouses((open, isPostgres) => {
  test('each model is its query after rows are added, changed and moved', async () => {
    const { values, write, build, merge, home } = await shop(await open());
    const calls = [];
    for (const [name] of await values(NAMES[isPostgres ? 'postgres' : 'duckdb'])) {
      for (const call of LEFT_OUT.test(name) ? [] : callsOf(name))
        if (
          await values(`select cast(${call} as text) from shop.orders`).then(
            () => calls.push([name, call]),
            () => false,
          )
        )
          break;
    }
    expect(calls.length).toBeGreaterThan(30);
    for (const [name, call] of calls)
      write({
        [`grouped/${name}`]: `select day, ${call} as value from shop.orders group by day`,
        [`whole/${name}`]: `select ${call} as value from shop.orders`,
      });
    await build();
    await merge([
      { id: 2, day: 'tue', total: 4 },
      { id: 3, day: 'tue', total: null },
      { id: 4, day: 'mon', total: 5 },
      { id: 5, day: null, total: 2 },
    ]);
    const rebuilt = Object.entries(await build()).filter(
      ([name, { refresh }]) => name.startsWith('grouped.') && refresh.kind !== 'incremental',
    );
    expect(rebuilt).toEqual([]);
    const { stdout } = await home.ok('verify');
    expect(stdout.split('\n').filter((line) => line.includes('lacks'))).toEqual([]);
  });

  test('a sum of floats has the sign of zero that its query gives', async () => {
    const { run, sql, values } = await open();
    const model = 'select cast(sum(x) as text) as total from s.t';
    await sql("create schema s; create table s.t (id integer, x float8); insert into s.t values (1, '-0')");
    for (const change of [
      "insert into s.t values (2, '-0'), (3, null)",
      'insert into s.t values (4, 0)',
      'delete from s.t where id = 4',
      'select 1',
    ]) {
      await run({ t: { external: 's.t' }, m: { model, into: 'm.m', refresh: 'incremental' } });
      expect(await values('select * from m.m')).toEqual(await values(model));
      await sql(change);
    }
  });
});

test("an average of exact numbers has DuckDB's own last digit, however it works that out", async () => {
  const { run, sql, values } = warehouseAt();
  const rows = (from, to) =>
    `select i % 200 as g, cast(i * 7919 % 100003 / 100 - 99 as decimal(9, 2)) as x,
      1700000000000000000 + i * i * 7919 as big, cast(i % 97 as tinyint) as small, cast(i % 89 / 7 as decimal(4, 2)) as short
    from range(${from}, ${to}) as r(i)`;
  const models = Object.fromEntries(
    [
      'avg(x), round(avg(x), 2) as cents',
      'avg(x), count(*)',
      'avg(x), sum(x)',
      'avg(x), count(x)',
      'avg(x + 1), sum(x)',
      'avg(distinct x), sum(x)',
      'avg(x) filter (x > 0), sum(x) filter (x > 0)',
      'avg(big), avg(small), avg(short), avg(x * x * x)',
    ]
      .map((items) => `select g, ${items} from s.t group by g`)
      .concat(
        `select 1 as g, ${[1, 2, 3, 4, 5, 6].map((n) => `avg(x * ${n}.1)`)}, avg(big) from s.t`,
        'select g, grouping(g), avg(x), sum(x) from s.t group by rollup (g)',
      )
      .map((model, index) => [`m${index}`, { model, into: `m.m${index}` }]),
  );
  await sql(`create schema s; create table s.t as ${rows(0, 1200)}`);
  for (const kind of ['full', 'incremental']) {
    const { steps } = await run({ t: { external: 's.t' }, ...models });
    for (const [name, { model }] of Object.entries(models)) {
      expect(steps[name].refresh.kind).toBe(kind);
      expect(await values(`from m.${name} order by g`), model).toEqual(await values(`${model} order by g`));
    }
    await sql(`insert into s.t ${rows(1200, 1400)}`);
  }
});
