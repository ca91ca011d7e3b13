import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { isRunning } from '../../../src/support/orphaned-files.js';
import { jsonLines, until } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';
import { record, schema, state, TAP, TARGET, tap } from '../../support/singer.js';

function syncing(files = {}) {
  const place = workplace(files);
  return {
    ...place,
    sync: (script, more = {}, options = {}) => {
      place.write({ 'script.json': JSON.stringify(script) });
      const source = { singerTap: TAP, config: { scriptFile: 'script.json' }, ...more };
      return place.run({ tap: source, keep: { load: 's', from: 'tap' } }, options);
    },
    ids: async () => (await place.select('select id from s.t order by id')).map(({ id }) => id),
    calls: () => jsonLines(place.read('calls.jsonl')),
  };
}
const catalogOf = (more) =>
  JSON.stringify({ streams: [{ tap_stream_id: 't', stream: 't', schema: schema().schema, ...more }] });

describe('a tap', () => {
  test('is given the last committed state, in a private file, and its rows merge by key', async () => {
    const place = syncing();
    await place.sync([schema(), record(1), record(2), state(2)]);
    await place.sync([schema(), record(2), record(3), state(3)]);
    await place.sync([schema(), record(1)], {}, { fullRefresh: true, force: true });
    expect(place.calls().map((call) => [call.state, call.mode])).toEqual([
      [undefined, 0o600],
      [{ at: 2 }, 0o600],
      [undefined, 0o600],
    ]);
    expect(await place.ids()).toEqual([1]);
  });

  test('gives exact types and values, on the fast lane and off it', async () => {
    const place = syncing();
    const properties = {
      id: { type: 'integer' },
      price: { type: ['null', 'number'], multipleOf: 0.01 },
      seen: { anyOf: [{ type: 'string', format: 'date-time' }, { type: 'null' }] },
      either: { type: ['integer', 'string'] },
      tags: { type: 'array' },
      never: { type: ['null', 'boolean'] },
      anything: {},
    };
    const usual = Array.from({ length: 50 }, (_, id) => record({ id, price: 0.07, seen: null, either: 1, tags: [] }));
    const odd =
      '{"record": {"id": 9007199254740993, "price": 12345678901234567.891, "seen": "2024-01-02T03:04:05.000001-05:00", "either": "007", "tags": ["a,b", null], "extra": 1}, "type": "record", "stream": "t", "meta": {}}';
    await place.sync([schema(properties), ...usual, { line: odd }]);
    expect((await place.ok('sql', 'from s.t order by id desc limit 1', '--json')).stdout).toBe(
      '{"id":9007199254740993,"price":12345678901234567.891,"seen":"2024-01-02T08:04:05.000001Z","either":"007","tags":["a,b",null],"never":null,"anything":null,"extra":1}\n',
    );
    expect(
      await place.select(
        'select typeof(never) as type, count(*) n, sum(price) filter (id < 50) total from s.t group by all',
      ),
    ).toEqual([{ type: 'BOOLEAN', n: 51, total: 3.5 }]);
  });

  test('that sends text for a number keeps the text, with a warning', async () => {
    const place = syncing();
    const run = await place.sync([schema(), record(1), record({ id: 'n/a' })]);
    expect(run.steps.tap.warnings).toEqual([expect.stringContaining('column "id" is read as text')]);
    expect(await place.ids()).toEqual(['1', 'n/a']);
  });

  test('may change its schema in mid-stream, and send batch files', async () => {
    const place = syncing({ 'part.jsonl.gz': gzipSync('{"id":3,"v":"c"}\n') });
    const batch = {
      type: 'BATCH',
      stream: 't',
      encoding: { format: 'jsonl', compression: 'gzip' },
      manifest: [pathToFileURL(place.path('part.jsonl.gz')).href],
    };
    await place.sync([
      schema(),
      record(1),
      schema({ id: { type: 'integer' }, v: { type: 'string' } }),
      record({ id: 2, v: 'b' }),
      batch,
    ]);
    expect(await place.select('from s.t order by id')).toEqual([
      { id: 1, v: null },
      { id: 2, v: 'b' },
      { id: 3, v: 'c' },
    ]);
  });

  test('that crashes keeps the rows up to its last state, and goes on from there without doubling', async () => {
    const place = syncing();
    const keyless = schema(undefined, []);
    const crash = [keyless, record(1), state(1), record(2), state(2), record(3), { log: 'token expired' }, { exit: 1 }];
    await expect(place.sync(crash, { batchSize: 1000 })).rejects.toThrow(/exited with code 1.*\n.*token expired/);
    expect(await place.ids()).toEqual([1, 2]);
    await place.sync([keyless, record(3), state(3), record(4), state(4)], { batchSize: 1 });
    expect([place.calls()[1].state, await place.ids()]).toEqual([{ at: 2 }, [1, 2, 3, 4]]);
  });

  test('replaces a full table all at once or not at all', async () => {
    const place = syncing({ 'catalog.json': catalogOf({ replication_method: 'FULL_TABLE' }) });
    const options = { catalog: 'catalog.json', batchSize: 1 };
    await place.sync([schema(), record(1), state(1), record(2), state(2)], options);
    await expect(place.sync([schema(), record(3), state(3), { exit: 1 }], options)).rejects.toThrow('exited');
    expect(await place.ids()).toEqual([1, 2]);
    await place.sync([schema(), record(3)], options);
    expect([place.calls()[2].state, await place.ids()]).toEqual([{ at: 2 }, [3]]);
  });

  const entry = (id, metadata = {}, more = {}) => ({
    tap_stream_id: id,
    stream: id,
    metadata: [{ breadcrumb: [], metadata }],
    ...more,
  });
  const family = (metadata = {}) => ({
    'catalog.json': JSON.stringify({
      streams: [
        entry('parent', {}, { replication_method: 'INCREMENTAL' }),
        entry('t', metadata, { replication_method: 'FULL_TABLE' }),
      ],
    }),
  });
  const ofParent = (message) => ({ ...message, stream: 'parent' });
  const amid = (id) => [ofParent(schema()), schema(), record(id), ofParent(record(id)), state(id)];
  const apart = (id) => [ofParent(schema()), ofParent(record(id)), schema(), record(id), state(id)];

  test.each([
    ['comes amid its parent', {}, amid, {}, [1, 2]],
    ['has its parent in the catalog', { 'parent-tap-stream-id': 'parent' }, apart, {}, [1, 2]],
    ['is listed as a child', {}, apart, { childStreams: ['t'] }, [1, 2]],
    ['comes by itself', {}, apart, {}, [2]],
    ['is said to be no child', {}, amid, { childStreams: [] }, [2]],
    ['is a table of a database', { 'schema-name': 'public' }, amid, {}, [2]],
  ])('with a FULL_TABLE stream that %s', async (_, metadata, messages, options, ids) => {
    const place = syncing(family(metadata));
    for (const id of [1, 2]) await place.sync(messages(id), { catalog: 'catalog.json', ...options });
    expect(await place.ids()).toEqual(ids);
  });

  test('loads the selected one of two namesakes, and refuses to mix them', async () => {
    const streams = [entry('old-t', { selected: false }, { stream: 't' }), entry('new-t', {}, { stream: 't' })];
    const place = syncing({ 'catalog.json': JSON.stringify({ streams }) });
    const sync = (options = {}) => place.sync([schema(), record(1)], { catalog: 'catalog.json', ...options });
    await sync();
    expect(await place.ids()).toEqual([1]);
    for (const chosen of [['t'], ['old-t', 'new-t']])
      await expect(sync({ streams: chosen })).rejects.toThrow('several streams are named "t"');
  });

  test('gives numbers for every spelling of a decimal', async () => {
    const properties = {
      a: { type: ['string', 'null'], format: 'x-singer.decimal' },
      b: { anyOf: [{ type: 'string', format: 'singer.decimal' }, { type: 'null' }] },
    };
    const place = syncing();
    await place.sync([
      { type: 'SCHEMA', stream: 't', schema: { properties } },
      { type: 'RECORD', stream: 't', record: { a: '1.50', b: '2.25' } },
    ]);
    expect(await place.query('select a + b as total from s.t')).toEqual([{ total: 3.75 }]);
  });

  test('that activates a new version drops the old rows, and one that repeats its version does not', async () => {
    const place = syncing();
    const activate = (version) => ({ type: 'ACTIVATE_VERSION', stream: 't', version });
    await place.sync([schema(), activate(1), record(1, { version: 1 }), state(1)]);
    await place.sync([schema(), activate(1), record(2, { version: 1 }), state(2)]);
    expect(await place.ids()).toEqual([1, 2]);
    await place.sync([schema(), record(3, { version: 2 }), state(3), record(4, { version: 2 }), activate(2)], {
      batchSize: 1,
    });
    expect(await place.ids()).toEqual([3, 4]);
  });

  test.each([
    ['a broken line', [schema(), record(1), { line: '{"type": "RECORD", "str' }], /:3: not a Singer message/],
    ['a record before its schema', [record(1)], /:1: .* before its SCHEMA/],
    ['a record without its key', [schema(), record({})], /key \(id\) is null/],
    ['a key that is no column', [schema(undefined, ['ref']), record(1)], /names "ref" as its key/],
    [
      'a bad date',
      [schema({ id: { type: 'string', format: 'date-time' } }), record({ id: 'soon' })],
      /:2: column "id": "soon"/,
    ],
  ])('that sends %s is refused', async (_, script, message) => {
    await expect(syncing().sync(script)).rejects.toThrow(message);
  });

  test('may have conflicts found by a unique constraint, and ignored', async () => {
    const place = syncing({
      'catalog.json': catalogOf({ unique_constraints: ['email'], unique_conflict_method: 'IGNORE' }),
    });
    for (const rows of [
      [{ id: 1, email: 'a' }],
      [
        { id: 2, email: 'a' },
        { id: 3, email: 'b' },
      ],
    ]) {
      await place.sync([schema(), ...rows.map((row) => record(row))], { catalog: 'catalog.json' });
    }
    expect(await place.ids()).toEqual([1, 3]);
  });

  test('may flood stderr, and a program that is missing is named', async () => {
    const place = syncing();
    await place.sync([schema(), { log: 'x'.repeat(1000), times: 20_000 }, record(1)]);
    expect(await place.ids()).toEqual([1]);
    const fresh = syncing({ 'tap.py': '' });
    await expect(fresh.sync([], { singerTap: ['tap-that-is-not-there'] })).rejects.toThrow('it was not found');
    await expect(fresh.sync([], { singerTap: ['./tap.py'] })).rejects.toThrow('it is not executable');
  });

  test('moves no bookmark past a stream whose name was misspelt, and points out one that nothing reads', async () => {
    const place = syncing();
    const script = [schema(undefined, undefined, 'Ad-Stats'), record(1, { stream: 'Ad-Stats' }), state(1)];
    const reading = (from) => place.run({ tap: tap(script), keep: { load: 's.t', from } });
    await expect(reading('tap.ad_stats')).rejects.toThrow('the source calls it "Ad-Stats"');
    expect((await reading('tap.users')).steps.tap.warnings.join()).toContain('no step reads tap.Ad-Stats');
    expect(place.calls().at(-1).state).toBeUndefined();
  });

  test('is discovered, and given the streams and columns that were selected', async () => {
    const properties = { id: { type: 'integer' }, a: { type: 'string' }, b: { type: 'string' } };
    const catalog = {
      streams: [
        { stream: 't', schema: { properties }, key_properties: ['id'] },
        { stream: 'other', schema: {} },
      ],
    };
    const script = [schema(properties), record({ id: 1, a: 'a', b: 'b' }), { rewrite: { refresh_token: 'renewed' } }];
    const steps = {
      tap: { singer_tap: TAP, config: 'config.json', catalog: 'catalog.json', streams: { t: ['a'] } },
      keep: { load: 's', from: 'tap' },
    };
    const place = syncing({
      'rowsmith.yaml': JSON.stringify({ steps }),
      'config.json': JSON.stringify({ catalog, script }),
    });
    expect((await place.ok('discover', 'tap')).stderr).toContain('2 streams');
    expect((await place.command('discover', 'tap')).code).toBe(2);
    await place.ok('run');
    expect(place.calls()[1].catalog.streams.map(({ metadata }) => metadata[0].metadata.selected)).toEqual([
      true,
      false,
    ]);
    expect(await place.select('from s.t')).toEqual([{ id: 1, a: 'a' }]);
    expect(place.read('config.json')).toContain('renewed');
  });

  test('cannot have an alias claimed twice, or some of its loads left out', async () => {
    const place = syncing({
      'catalog.json': catalogOf({ schema: { properties: { a: { aliases: ['x'] }, b: { aliases: ['x'] } } } }),
    });
    await expect(place.sync([], { catalog: 'catalog.json' })).rejects.toThrow('both "a" and "b" claim the alias "x"');
    const steps = { tap: tap([]), one: { load: 'a', from: 'tap' }, two: { load: 'b', from: 'tap' } };
    await expect(place.run(steps, { select: ['one'] })).rejects.toThrow('leaves out two');
  });

  test('is stopped by Ctrl-C with all that it started, even if it resists', async () => {
    const steps = {
      tap: { singer_tap: TAP, config: { script: [schema(), { hang: true }] } },
      keep: { load: 's', from: 'tap' },
    };
    const place = syncing({ 'rowsmith.yaml': JSON.stringify({ steps }) });
    const { child, done } = place.start('run');
    await until(() => place.has('helper.pid'));
    child.kill('SIGINT');
    expect((await done).code).toBe(130);
    await until(() => ![place.calls()[0].pid, Number(place.read('helper.pid'))].some(isRunning));
  });
});

describe('as a target for any tap', () => {
  test('each state is printed once its rows are committed, while the tap goes on', async () => {
    const place = syncing();
    const lines = (...messages) => messages.map((message) => `${JSON.stringify(message)}\n`).join('');
    const { child, output, done } = place.start('load', '-', '--input-format', 'singer', '--into', 's');
    child.stdin.write(lines(schema(), record(1), state(1)));
    await until(() => output.stdout === '{"at":1}\n');
    expect(await place.query('from s.t')).toEqual([{ id: 1 }]);
    child.stdin.end(lines(record(2), state(2)));
    expect(await done).toMatchObject({ code: 0, stdout: '{"at":1}\n{"at":2}\n' });
  });
});

describe('a target', () => {
  const feeding = (...args) => ({
    rows: { sql: 'select range id, 12345678901234567.891 price from range(30000)' },
    send: { singerTarget: [...TARGET, ...args], from: 'rows' },
  });

  test('that is slow gets a schema and every row, exactly', async () => {
    const place = workplace();
    await place.run(feeding());
    const lines = place.read('received.jsonl').split('\n');
    expect(JSON.parse(lines[0]).schema.properties.price.type).toEqual(['number', 'null']);
    expect(lines[30_000]).toBe('{"type":"RECORD","stream":"send","record":{"id":29999,"price":12345678901234567.891}}');
  });

  test("that crashes or echoes no state fails the step, and the tap's bookmark stays", async () => {
    const place = syncing();
    await expect(place.run(feeding('crash'))).rejects.toThrow(/code 3.*\n.*disk on fire/);
    const steps = (...args) => ({
      tap: tap([schema(), record(1), state(1)]),
      send: { singerTarget: [...TARGET, ...args], from: 'tap' },
    });
    await expect(place.run(steps('mute'))).rejects.toThrow('without echoing');
    await place.run(steps());
    await place.run(steps());
    expect(place.calls().map((call) => call.state)).toEqual([undefined, undefined, { at: 1 }]);
  });
});

describe('a tap that sends odd times or starts anew', () => {
  test.each([
    ['date-time', '2024-01-02T03:04:05Z', '2024-01-02T03:04:05.123456789Z'],
    ['time', '03:04:05', '03:04:05+02:00'],
  ])('may send any valid %s', async (format, plain, odd) => {
    const place = syncing();
    const values = [...Array(20).fill(plain), odd, plain];
    const properties = { id: { type: 'integer' }, v: { type: 'string', format } };
    const run = await place.sync([schema(properties), ...values.map((v, id) => record({ id, v }))]);
    expect(run.steps.tap.warnings.join()).toContain('"v" is read as text');
    expect((await place.select('select v from s.t order by id')).map(({ v }) => v)).toEqual(values);
  });

  test('that fails while it starts a table anew moves no bookmark past rows', async () => {
    const place = syncing();
    const restart = { type: 'ACTIVATE_VERSION', stream: 't', version: 2 };
    await expect(place.sync([schema(), record(1), state(1), restart, { exit: 1 }])).rejects.toThrow('exited');
    await place.sync([schema()]);
    expect(place.calls().at(-1).state).toBeUndefined();
  });
});
