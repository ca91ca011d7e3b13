import { runStep } from 'rowsmith/testing';
import { expect, test } from 'vitest';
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
