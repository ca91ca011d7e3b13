import { transformer } from 'rowsmith';
import { expect, test } from 'vitest';
import { parseQuery } from '../../../src/engine/duckdb/parse.js';
import { engine } from '../../../src/engine/duckdb/session.js';
import { duckDbFunction } from '../../../src/sql/functions.js';
import { wholeInputOperation } from '../../../src/sql/partial-input.js';
import { project } from '../../support/folder.js';
import { record, schema, state, tap } from '../../support/singer.js';
import { orders, warningsOf, withSource } from '../../support/state.js';
import { warehouseAt } from '../../support/warehouses.js';

test.each([
  ['select a + 1, unnest(l) from d where a in (select max(a) from t) order by a', undefined],
  ['select * from d left join (select a, count(*) from t group by a) using (a) anti join t using (a)', undefined],
  ['with d as (from t) select count(*) from d', undefined],
  ['from d union all by name from d', undefined],
  ['from d unpivot (v for k in (a, b))', undefined],
  ['select a from d group by all', 'GROUP BY'],
  ['select 1 + geomean(a) from d', 'the aggregate geomean'],
  ['with x as (from d) select * from x qualify rank() over (order by a) = 1', 'the window function rank'],
  ['select count(*) from (select distinct a from d)', 'the aggregate count'],
  ['select distinct on (a) * from d', 'DISTINCT ON'],
  ['from (from d limit 5)', 'LIMIT'],
  ['from d using sample 5', 'SAMPLE'],
  ['from d except from t', 'EXCEPT'],
  ['from d union all from t', 'UNION ALL with a whole table'],
  ['from d, d as e', 'a join of new rows with new rows'],
  ['from t left join d using (a)', 'the left join'],
  ['from t asof join d using (a)', 'an ASOF JOIN'],
  ['from t where not exists (from d where d.a = t.a)', 'a subquery over the new rows'],
  ['from d pivot (sum(a) for b in (1))', 'PIVOT'],
])('over new rows d, "%s" needs the whole for: %s', async (sql, operation) => {
  expect(wholeInputOperation((await parseQuery(sql)).syntax, ([name]) => name === 'd')).toBe(operation);
});

test("every aggregate of DuckDB's is known", async () => {
  const all = await engine.rows(
    "select function_name as name from duckdb_functions() where function_type = 'aggregate'",
  );
  expect(all.length).toBeGreaterThan(50);
  expect(all.filter(({ name }) => !duckDbFunction(name).isAggregate)).toEqual([]);
});

const totals = { sql: 'select branch, sum(amount) as total from orders group by branch' };

test('a total of new rows is refused by plan and run where it would merge or replace, and may be appended', async () => {
  const { run, home, values } = withSource(warehouseAt());
  const merged = { orders: orders(), totals, keep: { load: 's.t', from: 'totals', key: 'branch' } };
  home.write(project(merged));
  expect(await home.run('plan')).toMatchObject({ code: 2, stderr: expect.stringContaining('GROUP BY needs all') });
  await expect(run({ orders: orders(), totals, out: { write: 't.csv', from: 'totals' } })).rejects.toThrow('partial');
  expect(home.has('warehouse.duckdb')).toBe(false);

  const appended = { ...merged, keep: { load: 's.t', from: 'totals' } };
  await expect(run(appended, { strict: true })).rejects.toThrow('sees only the rows that are new');
  await run({ ...appended, totals: { ...totals, perBatch: true } }, { strict: true });
  expect(await values('select total from s.t order by branch')).toEqual([[30], [30]]);
});

test.each([
  (frame) => frame.distinct('branch'),
  (frame) => frame.head(1),
  (frame) => frame.withColumn('n', 'row_number() over ()'),
  (frame) => frame.join(frame, { on: 'id' }).withKey('id'),
  (frame) => frame.sql('select max(id) as id from this').withKey('id'),
])('a frame of new rows is not merged after %s', async (work) => {
  const { run } = withSource(warehouseAt());
  const steps = {
    orders: orders({ key: 'id' }),
    f: { code: transformer(work), from: 'orders' },
    keep: { load: 's.t', from: 'f' },
  };
  await expect(run(steps)).rejects.toThrow('would put a partial result in place of the whole');
});

test('distinct whole rows may be merged', async () => {
  const { run, ids } = withSource(warehouseAt());
  const once = { sql: 'select distinct * from orders' };
  await run({ orders: orders(), once, keep: { load: 's.orders', from: 'once', key: 'id' } }, { strict: true });
  expect(await ids()).toEqual([1, 2, 3]);
});

test("a result depends on a tap's batches only where the step says so", async () => {
  const { run, values } = withSource(warehouseAt());
  const source = tap([schema(), record(1), state(1), record(2), state(2), record(3), state(3)], { batchSize: 1 });
  const counting = (step, load) => run({ tap: source, n: step, keep: { load, from: 'n' } });
  const sql = 'select count(*) as n from tap.t';
  expect(warningsOf(await counting({ sql }, 's.whole'))).toContain('the aggregate count');
  expect(await values('from s.whole')).toEqual([[3]]);
  await counting({ sql, perBatch: true }, 's.parts');
  expect(await values('from s.parts')).toEqual([[1], [1], [1]]);
  const code = transformer((frame) => frame.sql('select count(*) as n from this'));
  await expect(counting({ code, from: 'tap.t' }, 's.code')).rejects.toThrow("where the source's batches end");
});
