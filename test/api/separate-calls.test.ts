import { symlinkSync } from 'node:fs';
import { exporter, Frame, loader, runPipeline, transformer } from 'rowsmith';
import { expect, onTestFinished, test } from 'vitest';
import { folder, project } from '../support/folder.js';
import { workplace } from '../support/pipeline.js';

/** The rows that a step gives in a call of its own. */
async function rowsOf(step, options = {}) {
  let rows = [];
  const keep = exporter(async (frame) => {
    rows = await frame.toRows();
  });
  await runPipeline(
    { steps: { step, keep: { code: keep, from: 'step' } } },
    { directory: folder().path(), ...options },
  );
  return rows;
}

/** A function that returns once `count` callers are waiting in it. */
function meeting(count: number) {
  let arrived = 0;
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return () => {
    if (++arrived === count) open();
    return opened;
  };
}

const LIMITS = "select current_setting('threads')::int as threads, current_setting('memory_limit') as memory";

test('calls that overlap keep their own limits, and leave none behind', async () => {
  const usual = await rowsOf({ sql: LIMITS });
  const meet = meeting(3);
  const code = loader(() => meet().then(() => Frame.fromRows([{ a: 1 }]).sql(LIMITS)));
  const found = await Promise.all([
    rowsOf({ code }, { memoryLimit: '100MiB', threads: 3 }),
    rowsOf({ code }, { memoryLimit: '200MiB', threads: 5 }),
    rowsOf({ code }),
  ]);
  expect(found).toEqual([[{ threads: 3, memory: '100.0 MiB' }], [{ threads: 5, memory: '200.0 MiB' }], usual]);
  expect(await rowsOf({ sql: LIMITS })).toEqual(usual);
  expect(
    await Frame.fromRows([{ a: 1 }])
      .sql(LIMITS)
      .toRows(),
  ).toEqual(usual);
});

test("one call's secret is hidden in that call alone", async () => {
  const code = loader(() => Promise.reject(new Error('no branch named riverside')));
  await expect(rowsOf({ code }, { vars: { password: 'riverside' } })).rejects.toThrow('no branch named ***');
  await expect(rowsOf({ code })).rejects.toThrow('no branch named riverside');
});

test('each call defines the macros that it uses, and no later call finds them', async () => {
  const sql = "select jsonb_array_length('[1,2]') as n";
  for (const _ of [1, 2]) expect(await rowsOf({ sql })).toEqual([{ n: 2 }]);
  const macros = 'select count(*) as n from duckdb_functions() where not internal';
  expect(await rowsOf({ code: loader(() => Frame.fromRows([{ a: 1 }]).sql(macros)) })).toEqual([{ n: 0 }]);

  const place = workplace({ 't.yaml': "columns:\n  name:\n    source_query: child_name('a', b)\n" });
  const steps = {
    a: { sql: "select 'x' as b" },
    t: { template: 't.yaml', from: 'a' },
    out: { write: 'o.jsonl', from: 't' },
  };
  for (const _ of [1, 2]) await place.run(steps);
  expect(JSON.parse(place.read('o.jsonl')).name).toBe('a/x');
});

test("each project gets its own .env, and none of another's", async () => {
  onTestFinished(() => void delete process.env.TEST_BRANCH);
  const steps = { a: { sql: 'select $branch as branch' }, out: { write: 'out.csv', from: 'a' } };
  const files = project(steps, { vars: { branch: '${TEST_BRANCH:-none}' } });
  const places = ['TEST_BRANCH=east', 'TEST_BRANCH=west', ''].map((text) => folder({ ...files, '.env': text }));
  await Promise.all(places.map((place) => runPipeline(place.path())));
  expect(places.map((place) => place.read('out.csv'))).toEqual(['branch\neast\n', 'branch\nwest\n', 'branch\nnone\n']);
});

test('a frame that was read before a call has the same rows, types and key in it, without being made again', async () => {
  let calls = 0;
  const frame = Frame.fromRows(
    [
      { id: 3, at: '2020-01-02' },
      { id: 2n ** 62n, at: null },
      { id: 1, at: null },
    ],
    { columns: { at: 'date' }, key: ['id'] },
  )
    .mapRows((row) => ({ ...row, call: ++calls }))
    .filter('id > $least', { least: 1 });
  const [rows, schema] = [await frame.toRows(), await frame.schema()];
  for (const options of [{}, { threads: 1 }]) {
    const code = loader(async () => {
      expect(await frame.schema()).toEqual(schema);
      return frame.head(5);
    });
    expect(await rowsOf({ code }, options)).toEqual(rows);
  }
  expect([rows.length, calls]).toEqual([2, 3]);
});

test('a frame that is first read in a call serves later calls too, unless its rows can be read only once', async () => {
  const fromArray = Frame.fromRows([{ id: 1 }]);
  for (const _ of [1, 2]) expect(await rowsOf({ code: loader(() => fromArray) })).toEqual([{ id: 1 }]);
  expect(await fromArray.toRows()).toEqual([{ id: 1 }]);

  const fromIterator = Frame.fromRows([{ id: 1 }].values());
  expect(await rowsOf({ code: loader(() => fromIterator) })).toEqual([{ id: 1 }]);
  await expect(rowsOf({ code: loader(() => fromIterator) })).rejects.toThrow('another run has already read');
});

test("a call made by a step can read that step's input", async () => {
  const inner = transformer((input) => rowsOf({ code: loader(() => input.filter('n > 1')) }));
  const place = workplace();
  await place.run({
    a: { code: loader(() => [{ n: 1 }, { n: 2 }]) },
    b: { code: inner, from: 'a' },
    out: { write: 'o.csv', from: 'b' },
  });
  expect(place.read('o.csv')).toBe('n\n2\n');
});

test('calls take turns at one warehouse file, whatever path they reach it by', async () => {
  const place = workplace();
  await place.load([{ n: -1 }], { mode: 'append' });
  symlinkSync(place.path('warehouse.duckdb'), place.path('link.duckdb'));
  const meet = meeting(6);
  const append = (n) =>
    place.run(
      { rows: { code: loader(() => meet().then(() => [{ n }])) }, keep: { load: 's.t', mode: 'append', from: 'rows' } },
      { warehouse: place.path(n % 2 ? 'link.duckdb' : 'warehouse.duckdb') },
    );
  await Promise.all([0, 1, 2, 3, 4, 5].map(append));
  expect(await place.select('select list(n order by n) as all_n from s.t')).toEqual([
    { all_n: [-1, 0, 1, 2, 3, 4, 5] },
  ]);
});
