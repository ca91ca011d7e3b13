import { expect, onTestFinished, test } from 'vitest';
import { openQueries } from '../../src/warehouse/read-only-queries.js';
import { onBothWarehouses, warehouseAt } from '../support/warehouses.js';

const ROWS = [
  { key: 'a', KEY: 'b' },
  { key: 'b', KEY: 'a' },
];
const CONFUSED = 'differ only by case';

onBothWarehouses((open) => {
  test('an erasure takes no twin for the other', async () => {
    const { home, url, load, values } = await open();
    await load(ROWS, 's.p');
    const erase = (...flags) => ['erase', 's.p', '--warehouse', url, '--yes', '--where', ...flags];
    for (const flags of [[`"KEY" = 'a'`], [`lower(Key) = 'a'`], [`"KEY" = 'a'`, '--lift']])
      expect((await home.run(...erase(...flags))).stderr).toContain('Write "KEY_5ca240" for "KEY"');
    expect(await values('select count(*) from s.p')).toEqual([[2]]);
    await home.ok(...erase(`"KEY_5ca240" = 'a'`));
    expect(await values('select key, "KEY_5ca240" from s.p')).toEqual([['a', 'b']]);
  });

  test('an erased record is known again by the twin that the condition spells', async () => {
    const { home, url, load, values } = await open();
    await load([{ KEY: 'c' }], 's.p');
    await load(ROWS, 's.p');
    await home.ok('erase', 's.p', '--warehouse', url, '--yes', '--where', `"KEY" = 'a'`);
    await load(ROWS, 's.p');
    expect(await values('select "KEY", key_2c70e1 from s.p')).toEqual([['b', 'a']]);
  });
});

test("DuckDB's own SQL takes no twin for the other", async () => {
  const { url, load, sql, values } = warehouseAt();
  await load(ROWS, 's.p');
  await load([{ key: 'c' }], 'plain.p');
  const queries = await openQueries(url, undefined);
  onTestFinished(() => queries.close());
  await expect(sql(`delete from s.p where "KEY" = 'a'`)).rejects.toThrow(CONFUSED);
  for (const rowsOf of [sql, (text) => queries.rows(text, {})]) {
    await expect(rowsOf('select KEY from s.p')).rejects.toThrow(CONFUSED);
    expect(await rowsOf(`select KEY_5ca240 as "KEY" from s.p where key in ('a', 'KEY')`)).toEqual([{ KEY: 'b' }]);
    expect(await rowsOf('select KEY from plain.p')).toEqual([{ key: 'c' }]);
  }
  expect(await values('select count(*) from s.p')).toEqual([[2]]);
});

test('nor does a model on DuckDB', async () => {
  const { load, run, values } = warehouseAt();
  await load(ROWS, 's.p');
  const build = (model, options = {}) => run({ m: { model, into: 's.m', ...options } });
  await expect(build('select "KEY" from s.p')).rejects.toThrow(CONFUSED);
  await expect(build('select "KEY" from s.p', { materialize: 'view' })).rejects.toThrow(CONFUSED);
  await expect(build('from s.p', { afterBuild: `delete from s.m where "KEY" = 'a'` })).rejects.toThrow(CONFUSED);
  await expect(build('from s.p', { expect: { conditions: [`"KEY" <> 'c'`] } })).rejects.toThrow(CONFUSED);
  await build(`with up as (select KEY_5ca240 as "KEY" from s.p where key = 'a') select "KEY" from up`);
  expect(await values('from s.m')).toEqual([['b']]);
});
