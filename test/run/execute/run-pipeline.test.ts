import { readdirSync } from 'node:fs';
import { DataError, exporter, Frame, loader, sensor, stepContext, transformer } from 'rowsmith';
import { runStep } from 'rowsmith/testing';
import { describe, expect, test } from 'vitest';
import { kinds } from '../../../src/api/step-kinds.js';
import { compileProject, draftOf } from '../../../src/project/compile.js';
import { executePipeline } from '../../../src/run/execute/run-pipeline.js';
import { runLocally } from '../../../src/run/executors/local.js';
import { jsonLines } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';

const failure = (running) =>
  running.then(
    () => expect.fail('the run succeeded'),
    (error) => error.run ?? expect.fail(error.message),
  );
const statuses = (run) => Object.fromEntries(Object.entries(run.steps).map(([name, step]) => [name, step.status]));
const rows = (...ids) => ({ code: loader(() => ids.map((id) => ({ id }))) });

describe('loads', () => {
  test('replace, append and merge', async () => {
    const place = workplace();
    await place.load([{ id: 1, v: 'a' }]);
    await place.load([{ id: 2, v: 'b' }]);
    await place.load([{ id: 3, v: 'c' }], { mode: 'append' });
    expect(
      await place.load(
        [
          { id: 3, w: 1 },
          { id: 4, w: 2 },
          { id: 3, w: 3 },
        ],
        { mode: 'merge', key: 'id' },
      ),
    ).toContain('last row wins');
    expect(await place.select('from s.t order by id')).toEqual([
      { id: 2, v: 'b', w: null },
      { id: 3, v: 'c', w: 3 },
      { id: 4, v: null, w: 2 },
    ]);
    await expect(place.load([{ id: null }], { mode: 'merge', key: 'id' })).rejects.toThrow('is null in 1 row');
    await expect(place.load([{ id: 1 }], { mode: 'merge' })).rejects.toThrow('needs a key');
  });

  test('a column widens without losing what it holds, and an empty one takes any type', async () => {
    const place = workplace();
    await place.load([{ n: 7, big: 9007199254740993n, later: null }]);
    await place.load([{ n: 1.5, big: 0.5, later: 5 }], { mode: 'append' });
    expect(await place.load([{ n: '007' }], { mode: 'append' })).toContain('widens');
    expect(await place.select('select n, big::varchar big, later from s.t')).toEqual([
      { n: '7.0', big: '9007199254740993.0', later: null },
      { n: '1.5', big: '0.5', later: 5 },
      { n: '007', big: null, later: null },
    ]);
  });

  test('numbers that go into a text column are pointed out, since their spelling may change', async () => {
    const place = workplace();
    await place.load([{ version: 'beta' }]);
    expect(await place.load([{ version: 1.25 }, { version: 1.2 }], { mode: 'append' })).toContain('declare it as text');
  });

  test('keys that differ by case keep the columns that they were given', async () => {
    const place = workplace();
    for (const row of [{ ID: 1 }, { id: 2, ID: 3 }, { id: 4 }]) await place.load([row], { mode: 'append' });
    expect((await place.select('from s.t')).map(Object.values)).toEqual([
      [1, null],
      [3, 2],
      [null, 4],
    ]);
  });

  test('a replace keeps views and columns, until a full refresh', async () => {
    const place = workplace();
    await place.load([{ a: 1, b: 2 }]);
    await place.ok('sql', 'create view s.v as select a from s.t');
    expect(await place.load([{ a: 1.5 }])).toContain('keeps b as null');
    expect(await place.select('from s.v')).toEqual([{ a: 1.5 }]);
    await place.load([{ a: 3 }], {}, { fullRefresh: true });
    expect(await place.select('from s.t')).toEqual([{ a: 3 }]);
  });

  test('a newer warehouse format is refused', async () => {
    const place = workplace();
    await place.load([{ a: 1 }]);
    await place.ok('sql', 'update rowsmith.format set version = 99');
    await expect(place.load([{ a: 1 }])).rejects.toThrow('format 99');
  });
});

describe('checks', () => {
  test('every failed expectation is reported, and nothing is written', async () => {
    const place = workplace({ 'in.csv': 'id,kind,n\n1,a,1\n1,z,-1\n,a,2\n' });
    const expectations = {
      unique: ['id', ['id', 'kind']],
      notNull: 'id',
      acceptedValues: { kind: ['a'] },
      rowCount: { min: 4 },
      conditions: ['n > 0', 'sum(n) = 2'],
    };
    const run = await failure(
      place.run({ in: { read: 'in.csv', expect: expectations }, out: { write: 'out.csv', from: 'in' } }),
    );
    expect(run.steps.in.error.message).toContain(
      '{"row":2}\n    {"id":1,"kind":"z","n":-1}\n    to find them all: with this',
    );
    expect(run.steps.in.error.message.replace(/\n {4}.*/g, '').split('\n  ')).toEqual([
      '5 checks failed',
      'row_count: 3 rows, expected at least 4',
      'unique id: 1 repeated value, such as {"id":1}',
      'not_null id: 1 row, such as {"row":3}',
      'accepted_values kind: 1 other value, such as {"kind":"z"}',
      'condition n > 0: 1 row, such as {"row":2}',
    ]);
    expect(place.has('out.csv')).toBe(false);
  });

  test('rejects are kept whole, up to a limit; under strict nothing is written', async () => {
    const place = workplace({ 'in.csv': 'n\n1\nx\ny\n' });
    const steps = (more = {}) => ({
      in: { read: 'in.csv', columns: { n: 'int' }, onError: 'reject', ...more },
      out: { write: 'out.csv', from: 'in' },
    });
    await expect(place.run(steps({ maxRejects: 1 }))).rejects.toThrow('more than 1 record');
    await expect(place.run(steps(), { strict: true })).rejects.toThrow('2 records rejected');
    expect(place.has('out.csv')).toBe(false);
    const { id } = await place.run(steps());
    expect(place.read('out.csv')).toBe('n\n1\n');
    expect(jsonLines(place.read(`.rowsmith/runs/${id}/rejects/in.jsonl`))).toMatchObject([
      { line: 3, column: 'n', record: 'x' },
      { line: 4 },
    ]);
  });

  test("a source's schema only widens from run to run", async () => {
    const place = workplace({ 'in.csv': 'code,n,gone\n007,1.5,x\n' });
    const steps = { in: { read: 'in.csv' }, out: { write: 'out.jsonl', from: 'in' } };
    await place.run(steps);
    place.write({ 'in.csv': 'code,n,fresh\n12,2,y\n' });
    expect((await place.run(steps)).steps.in.warnings.join()).toMatch(/"fresh" is new.*"gone" is missing/);
    expect(place.read('out.jsonl')).toBe('{"code":"12","n":2.0,"fresh":"y","gone":null}\n');
  });
});

describe('code steps', () => {
  test('take inputs by position, any number of them', async () => {
    const first = transformer((frame) => frame.head(10));
    expect((await runStep(first, [Array.from({ length: 20 }, (_, id) => ({ id }))])).rows).toHaveLength(10);
    const all = transformer((...frames) => Frame.concat(frames));
    expect((await runStep(all, [[{ id: 3 }], [{ id: 1 }], [{ id: 2 }]])).rows).toEqual([
      { id: 3 },
      { id: 1 },
      { id: 2 },
    ]);
  });

  test('give several outputs, which a sink takes together or a step takes by name', async () => {
    const place = workplace();
    const split = transformer((frame) => ({ odd: frame.filter('id % 2 = 1'), even: frame.filter('id % 2 = 0') }));
    await place.run({
      ids: rows(1, 2, 3),
      split: { code: split, from: 'ids' },
      keep: { load: 's', from: 'split' },
      sum: { sql: 'select sum(odd.id) total from split.odd join s.even on true' },
      out: { write: 'out.csv', from: 'sum' },
    });
    expect(place.read('out.csv')).toBe('total\n4\n');
  });

  test('a sensor holds back what follows, takes no slot, and has a deadline', async () => {
    const place = workplace();
    const calls = [];
    const ready = sensor(() => calls.push('sense') === 3);
    await place.run({
      ids: rows(1),
      ready: { code: ready, interval: '1ms' },
      use: { code: exporter((_frame) => calls.push('use')), from: ['ready', 'ids'] },
    });
    expect(calls).toEqual(['sense', 'sense', 'sense', 'use']);
    await expect(place.run({ never: { code: sensor(() => false), deadline: '50ms' } })).rejects.toThrow('still false');
  });
});

describe('failure', () => {
  test('branches run side by side, and one goes on when another fails', async () => {
    let release = (_?: unknown) => {};
    const gate = new Promise((resolve) => (release = resolve));
    const run = await failure(
      workplace().run({
        waits: { code: exporter(() => gate) },
        breaks: {
          code: loader(() => {
            release();
            throw new Error('no');
          }),
        },
        after: { write: 'out.csv', from: 'breaks' },
      }),
    );
    expect(statuses(run)).toEqual({ waits: 'done', breaks: 'failed', after: 'skipped' });
    expect(run.steps.breaks.error.message).toMatch(/run-pipeline\.test\.ts:\d+: Error: no/);
  });

  test('retries back off, but not for errors that no retry can mend', async () => {
    const delays = [];
    const onEvent = (event) => event.type === 'retrying' && delays.push(event.seconds);
    const throwing = (error) => ({
      step: { code: exporter(() => Promise.reject(error)), retry: { attempts: 4, delay: '1ms', maxDelay: '4ms' } },
    });
    await failure(workplace().run(throwing(new Error('flaky')), { onEvent }));
    await failure(workplace().run(throwing(new DataError('wrong')), { onEvent }));
    // Jitter adds less than a millisecond to these, and the last leaves it room below the limit.
    expect(delays).toEqual([0.001, 0.002, 0.003]);
  });

  test('a timeout stops a query, and code that ignores it', async () => {
    const run = await failure(
      workplace().run({
        query: { sql: 'select sum(hash(range)) from range(1000000000000)', timeout: '200ms' },
        code: { code: exporter(() => new Promise(() => {})), timeout: '200ms' },
      }),
    );
    expect(Object.values(run.steps).map((step) => step.error.message)).toEqual([
      'timed out after 0.2 s',
      'timed out after 0.2 s',
    ]);
  });

  test('a retry repeats no finished step or task call, and doubles no row', async () => {
    const place = workplace();
    const calls = [];
    let isBroken = true;
    const send = exporter(async () => {
      const page = await stepContext().task(
        'page',
        { n: 1 },
        () => calls.push('page') && Frame.fromRows([{ big: 2n ** 100n }]),
      );
      if (isBroken) throw new Error('down');
      expect(await page.toRows()).toEqual([{ big: 2n ** 100n }]);
    });
    const steps = {
      ids: { code: loader(() => calls.push('ids') && [{ id: 1 }]) },
      keep: { load: 's.t', from: 'ids', mode: 'append' },
      send: { code: send, after: 'keep' },
    };
    const { id } = await failure(place.run(steps));
    isBroken = false;
    expect(statuses(await place.run(steps, { retry: id }))).toEqual({ ids: 'reused', keep: 'reused', send: 'done' });
    expect([calls, await place.select('from s.t')]).toEqual([['ids', 'page'], [{ id: 1 }]]);
  });

  test('a retry redoes a step whose input changed, unless that would append twice', async () => {
    const place = workplace({ 'in.csv': 'id\n1\n' });
    const steps = (mode) => ({
      in: { read: 'in.csv' },
      keep: { load: 's.t', from: 'in', mode },
      fails: { read: 'absent.csv', after: 'keep' },
    });
    const replaced = await failure(place.run(steps('replace')));
    place.write({ 'in.csv': 'id\n2\n' });
    await failure(place.run(steps('replace'), { retry: replaced.id }));
    expect(await place.select('from s.t')).toEqual([{ id: 2 }]);

    const appended = await failure(place.run(steps('append')));
    place.write({ 'in.csv': 'id\n3\n' });
    await expect(place.run(steps('append'), { retry: appended.id })).rejects.toThrow('already appended');
    await expect(place.run(steps('replace'), { retry: replaced.id })).rejects.toThrow('superseded');
    expect(readdirSync(place.path(`.rowsmith/runs/${replaced.id}`))).not.toContain('data');
  });
});

test('an attempt that runs twice at once appends once', async () => {
  const place = workplace({ 'in.csv': 'id\n1\n' });
  const steps = { in: { read: 'in.csv' }, keep: { load: 's.t', from: 'in', mode: 'append' } };
  const pipeline = await compileProject(draftOf({ steps }, place.path()), kinds);
  const twice = async (job) => void (await Promise.all([runLocally(job), runLocally(job)]));
  expect((await executePipeline(pipeline, { executor: twice })).status).toBe('done');
  expect(await place.select('from s.t')).toEqual([{ id: 1 }]);
});
