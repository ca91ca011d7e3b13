import { expect, test } from 'vitest';
import { folder } from '../../support/folder.js';

test("a DuckDB table takes a file that is wider than PostgreSQL's tables", async () => {
  const numbers = Array.from({ length: 1700 }, (_, index) => index);
  const here = folder({ 'a.csv': `${numbers.map((number) => `c${number}`)}\n${numbers}\n` });
  await here.ok('load', 'a.csv', '--into', 's.t');
  expect(await here.query('select c0, c1699 from s.t')).toEqual([{ c0: 0, c1699: 1699 }]);
});
