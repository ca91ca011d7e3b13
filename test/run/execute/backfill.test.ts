import { expect, test } from 'vitest';
import { intervalsOf } from '../../../src/run/graph/intervals.js';
import { folder, project, until } from '../../support/folder.js';
import { onBothWarehouses } from '../../support/warehouses.js';

const bounds = (...request) =>
  intervalsOf(...request).flatMap(({ start, end }, index) => (index === 0 ? [start, end] : end));

test("intervals follow their zone's calendar", () => {
  expect(bounds('2024-01-31', '2024-04-10', '1mo')).toEqual(['2024-01-31', '2024-02-29', '2024-03-31', '2024-04-10']);
  expect(bounds('2024-03-31', '2024-04-01', '1d', 'Europe/Berlin')).toEqual([
    '2024-03-31T00:00:00+01:00',
    '2024-04-01T00:00:00+02:00',
  ]);
  expect(intervalsOf('2024-10-27', '2024-10-28', '1h', 'Europe/Berlin')).toHaveLength(25);
  expect(bounds('2000-01-01', '2008-01-01', '5y')).toEqual(['2000-01-01', '2005-01-01', '2008-01-01']);
  expect(() => intervalsOf('2024-02-30', '2024-03-05', '1d')).toThrow('not a date');
});

onBothWarehouses((open) => {
  test('mode interval replaces only its own rows, with their children, and refuses strays', async () => {
    const { load, values } = await open();
    const loadDay = (day, rows) =>
      load(
        rows,
        's.t',
        { mode: 'interval', timeColumn: 'day', normalize: true },
        { vars: { start: `2024-01-0${day}`, end: `2024-01-0${day + 1}` } },
      );
    const row = (id, day) => ({ id, day: `2024-01-0${day}`, tags: [`tag ${id}`] });
    await loadDay(1, [row(1, 1), row(2, 1)]);
    await loadDay(2, [row(3, 2)]);
    await loadDay(1, [row(4, 1)]);
    await expect(loadDay(1, [row(5, 2)])).rejects.toThrow('outside 2024-01-01 to 2024-01-02 in 1 row');
    expect(await values('select id from s.t order by 1')).toEqual([[3], [4]]);
    expect(await values('select tags from s.t__tags order by 1')).toEqual([['tag 3'], ['tag 4']]);
  });

  test("mode interval never deletes another interval's child rows that have the same key", async () => {
    const { load, values } = await open();
    const loadDay = (day) =>
      load(
        [{ id: 1, day: `2024-01-0${day}`, tags: [day] }],
        's.t',
        { mode: 'interval', timeColumn: 'day', normalize: true, key: 'id' },
        { vars: { start: `2024-01-0${day}`, end: `2024-01-0${day + 1}` } },
      );
    await loadDay(1);
    await loadDay(2);
    await expect(loadDay(1)).rejects.toThrow('cannot be told apart');
    expect(await values('select tags from s.t__tags order by 1')).toEqual([[1], [2]]);
  });
});

/** A step after the append that waits, on the second day, until the file `go` is there. */
const WAITING = {
  ...project(
    {
      day: { sql: 'select $start as day' },
      keep: { load: 's.t', from: 'day', mode: 'append' },
      wait: { code: 'wait.ts', after: 'keep', interval: '20ms' },
    },
    { vars: { start: '2024-01-02' } },
  ),
  'wait.ts': `import { existsSync, writeFileSync } from 'node:fs';
    import { sensor, stepContext } from 'rowsmith';
    export default sensor(() => stepContext().vars.start !== '2024-01-02' || (writeFileSync('waiting', ''), existsSync('go')));`,
};

test('a backfill that is killed goes on where it stopped, even after another run, and appends nothing twice', async () => {
  const { start, ok, has, write, query } = folder(WAITING);
  const command = ['backfill', '--from', '2024-01-01', '--to', '2024-01-04', '--every', '1d'];
  const { child, done } = start(...command);
  await until(() => has('waiting'));
  child.kill('SIGKILL');
  await done;
  write({ go: '' });
  await ok('run', '--var', 'start=2024-06-01');
  expect((await ok(...command)).stderr).not.toContain('interval 1 of');
  expect((await query('select day from s.t order by 1')).map(({ day }) => day)).toEqual([
    '2024-01-01',
    '2024-01-02',
    '2024-01-03',
    '2024-06-01',
  ]);
});

test('a second run of a project is refused while the first is going', async () => {
  const { start, run, has, write, query } = folder(WAITING);
  const { done } = start('run');
  await until(() => has('waiting'));
  expect(await run('run')).toMatchObject({ code: 2, stderr: expect.stringContaining('another run of test is going') });
  write({ go: '' });
  expect((await done).code).toBe(0);
  expect(await query('from s.t')).toHaveLength(1);
});

test('an append waits for a check of its file, so that a retry can finish once the file is mended', async () => {
  const { run, ok, write, query } = folder({
    ...project({
      rows: { read: 'in.csv' },
      keep: { load: 's.t', from: 'rows', mode: 'append' },
      total: { sql: 'select sum(n) as n from rows', expect: { conditions: 'n > 0' } },
    }),
    'in.csv': 'n\n-1\n',
  });
  expect((await run('run')).code).toBe(1);
  write({ 'in.csv': 'n\n1\n' });
  await ok('retry');
  expect(await query('from s.t')).toEqual([{ n: 1 }]);
});
