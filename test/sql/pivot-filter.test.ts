import { runStep } from 'rowsmith/testing';
import { expect, test } from 'vitest';
import { inDuckdb } from '../support/database-files.js';
import { startOn } from '../support/live.js';
import { warehouseAt } from '../support/warehouses.js';

const upTo = (count: number): string => Array.from({ length: count }, (_, index) => index + 1).join();
const firstCell = async (on: string, using: string) => {
  const sql = `select #2 as cell from (pivot (from (values (1, 1, 1, 5), (1, 1, 1, 7)) as t(a, b, c, n)) on ${on} using ${using} group by b)`;
  return (await runStep({ sql }, [])).rows[0].cell;
};
const FILTERED = 'max(n) filter (where n = 5)';

test('a FILTER that DuckDB would ignore in a PIVOT is refused', async () => {
  await expect(firstCell(`a in (${upTo(20)})`, FILTERED)).rejects.toThrow('ignores a FILTER');
  expect(await firstCell('a in (1)', 'max(case when n = 5 then n end)')).toBe(5);
});

test('also in a model', () => {
  const model = `from (select 1 as a, 5 as n) pivot (${FILTERED} for a in (1))`;
  return expect(warehouseAt().run({ m: { model, into: 'm.m' } })).rejects.toThrow('ignores a FILTER');
});

test('one that it keeps is not', async () => {
  expect(await firstCell(`a in (${upTo(21)})`, FILTERED)).toBe(5);
  expect(await firstCell(`a in (${upTo(7)}), c in (1, 2, 3)`, FILTERED)).toBe(5);
});

const TABLE = 'create schema s; create table s.t as from (values (1, 1, 5), (1, 1, 7)) as t(a, b, n)';
const PIVOTED = `select "1" as cell from s.t pivot (${FILTERED} for a in (1))`;

test('also in any statement', async () => {
  const { sql, values } = warehouseAt();
  await sql(TABLE);
  for (const statement of [
    PIVOTED,
    `create view s.v as ${PIVOTED}`,
    `create macro m() as table ${PIVOTED}`,
    `create table s.u as PIVOT s.t ON a USING min(n) as order, 1 + max(n) /* only */ FILTER (n = 5)`,
    `pivot_wider (from s.t) on a using (${FILTERED})`,
    `pivot s.t on a in (${upTo(20)},) using ${FILTERED}`,
    `pivot s.t on case when a in (${upTo(21)}) then 1 end using ${FILTERED}`,
    `pivot s.t join (select 1 as b) as x using (b) join (select 1 as c) as y on a = c on a using ${FILTERED}`,
    `from query('select ''it'', * from (${PIVOTED})')`,
  ])
    await expect(sql(statement), statement).rejects.toThrow('ignores a FILTER');
  expect(await values("select table_name from information_schema.tables where table_schema = 's'")).toEqual([['t']]);
});

test('a FILTER that is only near a PIVOT is kept', async () => {
  const { sql } = warehouseAt();
  await sql(TABLE);
  for (const statement of [
    `select "1" as cell from (pivot (select a, ${FILTERED} as n from s.t group by a) on a using max(n))`,
    `select max("1") filter (where b = 1) as cell from s.t pivot (min(n) for a in (1))`,
    `select max(cell) as cell from (pivot (select a, n from s.t) on a in (1) using min(n) union select ${FILTERED} from s.t) as x(cell)`,
    `select cell from (pivot s.t using ${FILTERED} as cell group by b)`,
    `select "1" as cell from (pivot s.t on a using min(filter([n], lambda x: true)[1]))`,
    `select ${FILTERED} as cell, 1 as pivot, '${PIVOTED}' from s.t -- ${PIVOTED}`,
  ])
    expect(await sql(statement), statement).toMatchObject([{ cell: 5 }]);
});

test("also in live.query, a model's checks and a query of another file", async () => {
  const place = warehouseAt();
  await place.sql(TABLE);
  const m = { model: 'select n from s.t', into: 'm.m' };
  const checked = { m: { ...m, expect: { conditions: [`n <= (${PIVOTED})`] } } };
  await expect(place.run(checked)).rejects.toThrow('ignores a FILTER');
  const connection = place.home.path('other.duckdb');
  await inDuckdb(connection, TABLE);
  await expect(
    place.run({ rows: { extract: PIVOTED, connection }, out: { write: 'a.csv', from: 'rows' } }),
  ).rejects.toThrow('ignores a FILTER');
  const { live } = await startOn(place, { m });
  await expect(live.query(PIVOTED)).rejects.toThrow('ignores a FILTER');
});

test.each([
  ['from s.outer', 'the view s.v'],
  ['from cells()', 'cells()'],
])('also where another program stored it for the model %s', async (model, owner) => {
  const { url, run } = warehouseAt();
  await inDuckdb(
    url,
    `${TABLE}; create view s.v as ${PIVOTED}; create view s.outer as from s.v; create macro cells() as table ${PIVOTED}`,
  );
  await expect(run({ m: { model, into: 'm.m' } })).rejects.toThrow(`ignores a FILTER in the PIVOT of ${owner}`);
});
