import { loader, parseJson, source, stepContext } from 'rowsmith';
import { expect, test } from 'vitest';
import { workplace } from '../../support/pipeline.js';
import { warningsOf } from '../../support/state.js';

function loading(work, step = {}) {
  const place = workplace();
  const run = (options = {}) =>
    place.run({ rows: { code: source(work), ...step }, keep: { load: 's.t', from: 'rows' } }, options);
  return { ...place, run, ids: async () => (await place.select('select id from s.t order by id')).map(({ id }) => id) };
}

test('a source goes on from its last position, and rows without one wait for the next', async () => {
  let failAt = 3;
  const events = loading(async function* ({ after } = { after: 0 }) {
    for (let id = after + 1; id <= 5; id++) {
      yield { rows: [{ id }], position: id % 2 === 0 || id === 5 ? { after: id } : undefined };
      if (id === failAt) throw new Error(`down in run ${stepContext().runId}`);
    }
  });
  await expect(events.run()).rejects.toThrow('down in run');
  expect(await events.ids()).toEqual([1, 2]);
  failAt = 0;
  await events.run();
  await events.run();
  expect(await events.ids()).toEqual([1, 2, 3, 4, 5]);
  await events.run({ fullRefresh: true });
  expect(await events.ids()).toEqual([1, 2, 3, 4, 5]);
});

test('it takes key, columns and on_error, and its position keeps every digit', async () => {
  const positions = [];
  const events = loading(
    function* (position) {
      positions.push(position);
      yield { rows: [], position: 1 };
      yield {
        rows: [
          { id: 1, day: `2024-01-0${positions.length}` },
          { id: 2, day: 'soon' },
        ],
        position: 2n ** 70n,
      };
    },
    { key: 'id', columns: { day: 'date' }, onError: 'reject' },
  );
  await events.run();
  expect((await events.run()).steps.rows.rejects).toBe(1);
  expect(await events.select('select id, day, typeof(day) as type from s.t')).toEqual([
    { id: 1, day: '2024-01-02', type: 'DATE' },
  ]);
  expect(positions).toEqual([undefined, 2n ** 70n]);
});

test('a yield of bare rows says what to write', async () => {
  await expect(
    loading(function* () {
      yield [{ id: 1 }];
    }).run(),
  ).rejects.toThrow('something without rows');
});

test('a whole number that JavaScript may have rounded is refused', async () => {
  const text = '[{"a":{"id":9007199254740993},"b":1e300,"c":1e18}]';
  const run = async (parse) =>
    warningsOf(
      await workplace().run({ rows: { code: loader(() => parse(text)) }, keep: { load: 's.t', from: 'rows' } }),
    );
  await expect(run(JSON.parse)).rejects.toThrow('column "a" has a whole number beyond 2^53');
  expect(await run(parseJson)).toBe('');
});
