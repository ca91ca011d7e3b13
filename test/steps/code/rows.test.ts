import { setTimeout as sleep } from 'node:timers/promises';
import { exporter, Frame, loader, transformer } from 'rowsmith';
import { runStep } from 'rowsmith/testing';
import { describe, expect, test } from 'vitest';
import { jsonLines, until } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';

describe('what a code step says of its rows', () => {
  const AT = '2024-01-01T00:00:00Z';

  test('a declared time and a key date a history', async () => {
    const place = workplace();
    const api = { code: loader(() => [{ id: 1, at: AT }]), columns: { at: 'timestamptz' }, key: ['id'] };
    const keep = { load: 's.t', from: 'api', mode: 'history', updatedAt: 'at' };
    await expect(place.run({ api: { ...api, columns: {} }, keep })).rejects.toMatchObject({
      hint: expect.stringContaining('columns: { at: timestamptz }'),
    });
    await place.run({ api, keep });
    expect(await place.select('select id, __start from s.t')).toEqual([{ id: 1, __start: AT }]);
  });

  test.each([
    ['rows', (rows) => rows],
    ['a frame', (rows) => Frame.fromRows(rows)],
  ])('declared types hold for %s, and never round', async (_, wrap) => {
    const columns = { n: 'integer', day: 'date', zip: 'text' };
    const step = (n) => ({
      code: loader(() => wrap([{ n, day: '01/02/2024', zip: 501 }])),
      columns,
      dateFormat: 'DD/MM/YYYY',
    });
    expect(await runStep(step('7'))).toMatchObject({ rows: [{ n: 7, day: '2024-02-01', zip: '501' }], warnings: [] });
    await expect(runStep(step(1.5))).rejects.toThrow(/:1: column "n"/);
  });

  test('on_error sets aside the rows that cannot be used, each with its number', async () => {
    const place = workplace();
    const rows = Array.from({ length: 3000 }, (_, n) => ({ n }));
    Object.assign(rows, { 1: 'no object', 2: { n: 'x' }, 2500: { n: 1, at: new Date(Number.NaN) }, 2999: { n: 0.5 } });
    const api = { code: loader(() => rows), columns: { n: 'bigint' }, onError: 'reject' };
    const keep = { load: 's.t', from: 'api' };
    const { id, steps } = await place.run({ api, keep });
    expect(steps.api.warnings).toEqual([expect.stringContaining('4 records rejected')]);
    const rejects = jsonLines(place.read(`.rowsmith/runs/${id}/rejects/api.jsonl`));
    expect(rejects.map(({ line }) => line)).toEqual([2, 3, 2501, 3000]);
    expect(await place.select('select count(*) as n, max(n) as most from s.t')).toEqual([{ n: 2996, most: 2998 }]);
    await expect(place.run({ api: { ...api, maxRejects: 3 }, keep })).rejects.toThrow('more than 3 records');
  });

  test('declared columns are there with no rows, and a misspelt one is warned of', async () => {
    const columns = { amount: 'bigint' };
    expect(Object.keys((await runStep({ code: loader(() => []), columns, key: ['amount'] })).types)).toEqual([
      'amount',
    ]);
    expect((await runStep({ code: loader(() => [{ amuont: 1 }]), columns })).warnings.join()).toContain('"amuont"');
  });

  test.each([
    [{ code: loader(() => [{ id: 1 }]), key: ['code'] }, 'no column "code"'],
    [{ code: loader(() => ({ a: [{ id: 1 }] })), key: ['id'] }, 'describe one output'],
    [{ code: exporter(() => {}), columns: { id: 'text' } }, 'this exporter returns none'],
  ])('what cannot be honoured is refused: %#', async (step, message) => {
    await expect(runStep(step)).rejects.toThrow(message);
  });
});

describe('cancelled code', () => {
  const many = loader(() => Array.from({ length: 500 }, (_, n) => ({ n })));
  const pages = (call, close) =>
    async function* () {
      try {
        for (;;) yield await call();
      } finally {
        close();
      }
    };

  test.each([
    ['a generator', (call, close) => ({ code: loader(pages(call, close)) })],
    ['a frame of a generator', (call, close) => ({ code: loader(() => Frame.fromRows(pages(call, close)())) })],
    [
      'mapRows',
      (call, close) => ({ code: transformer((rows) => rows.mapRows(call).toRows().finally(close)), from: 'many' }),
    ],
    [
      'a loop over a frame',
      (call, close) => {
        const send = async (rows) => {
          for await (const _ of rows) await call();
        };
        return { code: exporter((rows) => send(rows).finally(close)), from: 'many' };
      },
    ],
  ])('%s stops at its next row', async (_, stepOf) => {
    const stop = new AbortController();
    let [calls, isClosed] = [0, false];
    const call = async () => {
      await sleep(1);
      if (++calls === 5) stop.abort();
      return { calls };
    };
    const step = stepOf(call, () => (isClosed = true));
    await expect(workplace().run({ many: { code: many }, step }, { signal: stop.signal })).rejects.toThrow(
      'interrupted',
    );
    await until(() => isClosed);
    expect(calls).toBe(5);
  });
});
