import { Frame } from 'rowsmith';
import { runStep } from 'rowsmith/testing';
import { expect, test } from 'vitest';
import { openQueries } from '../../src/warehouse/read-only-queries.js';
import { project } from '../support/folder.js';
import { onBothWarehouses, warehouseAt } from '../support/warehouses.js';

const vars = { v: '1.40' };
const QUERY = `
  select 'é $v' as noise, 3 * $v as product, $v /* plus */ + 1 as sum, 1*-$v as negative, 1 >= $v as is_above,
    1 between $v and 2 as is_within, 1 between 0 and $v as is_below, '1.4' = $v as is_same, '1.4' <> $v as differs,
    'x' || $v < 'y' as is_joined, '1.5' > $v::text as is_later, $v as itself,
    coalesce(null, $v, 'x') as chosen, coalesce(null, $v::decimal(9, 2), 0) as chosen_number`;
const WANTED = {
  noise: 'é $v',
  product: 4.2,
  sum: 2.4,
  negative: -1.4,
  is_above: false,
  is_within: false,
  is_below: true,
  is_same: false,
  differs: true,
  is_joined: true,
  is_later: true,
  itself: '1.40',
  chosen: '1.40',
  chosen_number: 1.4,
};

test("a var with a fraction is a number in a step's arithmetic, and text elsewhere", async () => {
  expect((await runStep({ sql: QUERY }, [], { vars })).rows).toEqual([WANTED]);
});

const BESIDE = `
  select i = $v as equals_integer, d <> $long as differs_from_decimal, d = $v as equals_decimal, s = $v as equals_text,
    i in ($v, 7) as is_listed, $v in (select i) as is_found, i * ($v) as product, case i when $v then 1 else 0 end as choice,
    coalesce(nullif(i, 1), $v) as fallback, (array[i, $v])[2] as item, i = $whole as equals_whole,
    (select max(x) from unnest(array[0, $v]) as listed(x)) as unnested, $other as other,
    i = (select $v) as equals_subquery, (with given as (select $v as v) select i = v from given) as equals_column
  from`;
const ROW = "select 1 as i, 1.4::decimal(4, 1) as d, '1.4' as s";
const more = { ...vars, long: '1.44', whole: '1.0', other: "é's" };
const EXACT = {
  equals_integer: false,
  differs_from_decimal: true,
  equals_decimal: true,
  equals_text: false,
  is_listed: false,
  is_found: false,
  product: 1.4,
  choice: 0,
  fallback: 1.4,
  item: 1.4,
  equals_whole: true,
  unnested: 1.4,
  other: "é's",
  equals_subquery: false,
  equals_column: false,
};

test('it is a number wherever it would be rounded', async () => {
  expect((await runStep({ sql: `${BESIDE} (${ROW})` }, [], { vars: more })).rows).toEqual([EXACT]);
});

test('also in an expression over a frame, and in a term that is grouped by', async () => {
  const frame = Frame.fromRows([{ i: 1, s: '1.4' }]);
  expect(await frame.filter('i = $v or s = $v', vars).count()).toBe(0);
  const grouped = frame.sql(
    `select i = $v as n, max(i = $v) as a, max(i = $v) as b, max(s = $v) as c, max(s = $v) as d
    from this group by this.i = $v`,
    vars,
  );
  expect(await grouped.toRows()).toEqual([{ n: false, a: false, b: false, c: false, d: false }]);
});

test('and in a query that reads a file itself', async () => {
  const { run, file } = warehouseAt();
  const sql = `from read_csv('${file('i\n1\n', 'csv')}') as own where i = $v`;
  expect((await run({ q: { sql, expect: { empty: ['from this'] } } }, { vars })).steps.q.rows).toBe(0);
});

test('and where its alias is used', async () => {
  const sql = `select $v as v, i = v as is_same from (${ROW})`;
  expect((await runStep({ sql }, [], { vars })).rows).toEqual([{ v: 1.4, is_same: false }]);
});

test.each([
  `select $v as v, i = v as a, s = v as b from (${ROW})`,
  `with given as (select $v as v) select i = v as a, trim(s) = v as b from given, (${ROW})`,
])('one that meets both a number and text is refused: %s', (sql) =>
  expect(runStep({ sql }, [], { vars })).rejects.toThrow('whether the var "v" is a number or text'),
);

test("it is not rounded in an application's query", async () => {
  const { url, sql } = warehouseAt();
  await sql(`create schema s; create table s.t as ${ROW}`);
  const queries = await openQueries(url, undefined);
  const rows = await queries
    .rows('select i = $v as a, i * $v as b, s < $v as c, $v as d, $other as e from s.t', more)
    .finally(() => queries.close());
  expect(rows).toEqual([{ a: false, b: expect.toSatisfy((b) => Number(b) === 1.4), c: true, d: '1.40', e: "é's" }]);
});

test('nor when a model is shown or tested', async () => {
  const { home } = warehouseAt();
  const steps = {
    t: { model: ROW, into: 's.t' },
    a: { model: 'select i, same(i, $v) as hit, s = $v as is_text from s.t', into: 'm.a' },
    b: { model: 'select hit, is_text, i = $v as again from m.a', into: 'm.b' },
  };
  home.write({
    ...project(steps, { vars }),
    'macros/same.sql': 'create macro same(a, b) as a = b;',
    'tests/b.yaml':
      "b: { step: b, given: { s.t: [{ i: 1, s: '1.4' }] }, want: [{ hit: false, is_text: false, again: false }] }",
  });
  expect((await home.ok('show', 'b', '--format', 'csv')).stdout).toBe('hit,is_text,again\nfalse,false,false\n');
  expect((await home.ok('test')).stdout).toContain('passed b');
});

test('a statement whose types cannot be known is refused', () =>
  expect(
    warehouseAt().run({ m: { model: ROW, into: 'm.m', afterBuild: ['delete from $this where i = $v'] } }, { vars }),
  ).rejects.toThrow('whether the var "v" is a number or text'));

test("and in a model and its checks, as the input's types change", async () => {
  const { run, sql, values } = warehouseAt();
  await sql(`create schema s; create table s.t as ${ROW}`);
  const steps = {
    m: {
      model: `${BESIDE} s.t`,
      into: 'm.m',
      expect: { conditions: ['choice + 1 <> $v'], empty: ['from this where choice + 1 = $v'] },
    },
    v: { model: 'select s = $v as is_same from s.t', into: 'm.v', materialize: 'view' },
  };
  await run(steps, { vars: more });
  expect(await sql('from m.m')).toEqual([EXACT]);
  await sql(`insert into s.t ${ROW}; alter table s.t alter s type integer`);
  await run(steps, { vars: more });
  expect(await sql('from m.m')).toEqual([EXACT, EXACT]);
  expect(await values('from m.v')).toEqual([[false], [false]]);
  expect((await run(steps, { vars: more })).steps.m.refresh).toEqual({ kind: 'unchanged' });
});

onBothWarehouses((open) => {
  test('and so it is in a model', async () => {
    const { run, sql } = await open();
    await run({ m: { model: QUERY, into: 'm.m' } }, { vars });
    expect(await sql('select * from m.m')).toEqual([WANTED]);
  });
});
