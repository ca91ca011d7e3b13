import { readdirSync } from 'node:fs';
import { exporter, runPipeline } from 'rowsmith';
import { expect, test } from 'vitest';
import { onBothWarehouses, warehouseAt } from '../../support/warehouses.js';

test('keep_runs removes old runs and their receipts, but not what a retry needs', async () => {
  const { home, values } = warehouseAt();
  const run = (name, more = {}, options = {}) =>
    runPipeline(
      {
        name,
        keepRuns: 2,
        steps: { one: { sql: 'select 1 as n' }, keep: { load: `s.${name}`, from: 'one', mode: 'append' }, ...more },
      },
      { directory: home.path(), ...options },
    );
  let isBroken = true;
  const last = { last: { code: exporter(() => isBroken && Promise.reject(new Error('no'))), after: 'keep' } };
  const { id } = await run('stuck', last).catch((error) => error.run);
  for (let round = 0; round < 4; round++) await run('daily');
  expect(readdirSync(home.path('.rowsmith/runs'))).toHaveLength(3);
  expect(await values('select count(*) from rowsmith.receipt')).toEqual([[3]]);
  isBroken = false;
  await run('stuck', last, { retry: id });
  expect(await values('from s.stuck')).toEqual([[1]]);
});

onBothWarehouses((open) => {
  test('keep_history drops versions that were closed long ago, in child tables too', async () => {
    const { load, values } = await open();
    const version = (at, name) =>
      load([{ id: 1, at, tags: [name] }], 's.t', {
        mode: 'history',
        key: 'id',
        updatedAt: 'at',
        normalize: true,
        keepHistory: '2y',
      });
    await version('2001-01-01', 'oldest');
    await version('2002-01-01', 'old');
    await version(new Date().toISOString().slice(0, 10), 'new');
    expect(await values('select tags from s.t__tags__ order by __start')).toEqual([['old'], ['new']]);
    expect(await values('select count(*) from s.t__')).toEqual([[2]]);
  });
});
