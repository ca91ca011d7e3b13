import { expect, test } from 'vitest';
import { openLine } from '../../../src/connectors/debezium/envelope.js';
import { folder } from '../../support/folder.js';
import { FIELDS, message, onBothWarehouses, UNAVAILABLE, warehouseAt } from '../../support/warehouses.js';

const DECIMAL = { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } };
const logical = (type, name) => ({ type, name: `io.debezium.${name}` });

/** The field's schema, the value in the message, and the value that comes out, both as JSON text. */
const VALUES = [
  [{ type: 'boolean' }, 'true', 'true'],
  [{ type: 'int8' }, '-128', '-128'],
  [{ type: 'int64' }, '9007199254740993', '9007199254740993'],
  [{ type: 'float' }, '0.1', '0.1'],
  [{ type: 'double' }, '"NaN"', '"NaN"'],
  [{ type: 'bytes' }, '"AP8="', '"AP8="'],
  [{ type: 'array' }, '[1]', '[1]'],
  [{ type: 'array', items: DECIMAL }, '["BNI="]', '[12.34]'],
  [DECIMAL, '"BNI="', '12.34'],
  [DECIMAL, '"/w=="', '-0.01'],
  [logical('struct', 'data.VariableScaleDecimal'), '{"scale":3,"value":"BNI="}', '1.234'],
  [logical('int32', 'time.Date'), '19782', '"2024-02-29"'],
  [logical('int32', 'time.Time'), '3723123', '"01:02:03.123"'],
  [logical('int64', 'time.MicroTime'), '86400000000', '"24:00:00"'],
  [logical('int64', 'time.Timestamp'), '1709287200123', '"2024-03-01T10:00:00.123"'],
  [logical('int64', 'time.MicroTimestamp'), '-1', '"1969-12-31T23:59:59.999999"'],
  [logical('int64', 'time.MicroTimestamp'), '9223372036825200000', '"infinity"'],
  [logical('int64', 'time.NanoTimestamp'), '1709287200123456789', '1709287200123456789'],
  [logical('string', 'time.ZonedTime'), '"01:02:03Z"', '"01:02:03+00"'],
  [logical('string', 'time.ZonedTimestamp'), '"2024-03-01T10:00:00.000001-05:00"', '"2024-03-01T15:00:00.000001Z"'],
  [logical('string', 'data.Uuid'), '"0b6f4c1e-5a52-4d0e-9a41-7c3d2e1f0a11"', '"0b6f4c1e-5a52-4d0e-9a41-7c3d2e1f0a11"'],
  [logical('string', 'data.Json'), '"0.12345678901234567891"', '0.12345678901234567891'],
];

onBothWarehouses((open) => {
  test('every type arrives exactly', async () => {
    const { feed, lines } = await open();
    const fields = [FIELDS[0], ...VALUES.map(([schema], index) => ({ ...schema, field: `c${index}` }))];
    const row = (column) => `{"id":1,${VALUES.map((entry, index) => `"c${index}":${entry[column]}`).join(',')}}`;
    await feed(JSON.stringify(message('c', 1, { id: 1 }, { fields })).replace('"after":{"id":1}', `"after":${row(1)}`));
    expect(await lines(`select ${fields.map(({ field }) => field).join(', ')} from s.x`)).toEqual([row(2)]);
  });

  test('a type that changes, within a file or between two, keeps every value', async () => {
    const { feed, values } = await open();
    const typed = (id, type, v) => message('c', id, { id, v }, { fields: [FIELDS[0], { field: 'v', type }] });
    await feed([typed(1, 'int16', 1), typed(2, 'int64', 2 ** 40)]);
    await feed([typed(3, 'double', 0.1)]);
    await feed([typed(4, 'int32', 4)]);
    expect((await values('select v from s.x order by id')).flat()).toEqual([1, 2 ** 40, 0.1, 4]);
    await feed([typed(5, 'boolean', true), typed(6, 'string', '007')]);
    expect((await values('select v from s.x where id > 2 order by id')).flat()).toEqual([
      '0.1',
      expect.stringMatching(/^4(\.0)?$/),
      'true',
      '007',
    ]);
  });
});

const bare = (op, second, row, schema = 'diku_mod_users_storage') => ({
  op,
  before: op === 'd' ? row : null,
  after: op === 'd' ? null : row,
  source: { schema, table: 'users', ts_ms: second * 1000 },
});

test('values alone need a key, and may lack schemas; tombstones are passed over', async () => {
  const { feed, map, values } = warehouseAt();
  const messages = [
    bare('c', 1, { id: 1, doc: '{"a":1}' }),
    bare('c', 1, { id: 2, doc: '{"a":2}' }),
    bare('d', 2, { id: 1 }),
    null,
  ];
  await expect(feed(messages)).rejects.toThrow(/input-1.jsonl:1: a change to .* has no key/);
  await map('folio_users.users', { $: 't' });
  await feed([...messages, { key: { id: 1 }, value: null }], {
    key: 'id',
    trimSchemaPrefix: 'diku_',
    trimModuleNames: true,
    addSchemaPrefix: 'folio_',
  });
  expect(await values('select id, a, __current from folio_users.users__t__ order by id')).toEqual([
    [1, 1, false],
    [2, 2, true],
  ]);
});

test('a schema keeps its name unless asked', async () => {
  const { feed, values } = warehouseAt();
  await feed([bare('c', 1, { id: 1 }, 'mod_shop_storage')], { key: 'id' });
  expect(await values('select id from mod_shop_storage.users')).toEqual([[1]]);
});

test('tables of one name from two schemas are not mixed, and can be chosen', async () => {
  const { feed, values } = warehouseAt();
  const messages = ['a', 'b', 'c'].map((schema) => bare('c', 1, { id: 1 }, schema));
  await feed(messages, { key: 'id', tables: ['a.*', 'b.users'] }, { load: 'raw' });
  expect((await values('select table_name from metadb.table_update order by 1')).flat()).toEqual([
    'a_users',
    'b_users',
  ]);
});

test('a message that cannot be used names its line, or goes to the rejects', async () => {
  const good = JSON.stringify(message('c', 1, { id: 1, note: 'fine' }));
  const bad = [
    '{"key":',
    '{"a":1}',
    good.replace('"op":"c"', '"op":"x"'),
    good.replace('"fine"', '5'),
    JSON.stringify(message('c', 1, { id: 2, doc: '{' })),
  ];
  const { feed } = warehouseAt();
  for (const line of bad) await expect(feed(`${good}\n\n${line}\n`)).rejects.toThrow(/\.jsonl:3: /);

  const { ok, query } = folder({ 'in.jsonl': `\uFEFF${[good, ...bad].join('\r\n')}` });
  const { stderr } = await ok('load', 'in.jsonl', '--input-format', 'debezium', '--on-error', 'reject');
  expect(stderr).toContain('5 records rejected');
  expect(await query('select note from s.x')).toEqual([{ note: 'fine' }]);
});

const BYTES = [...Buffer.from(UNAVAILABLE)];
const hundredths = (byte) => Buffer.from([(byte * 100) >> 8, (byte * 100) & 255]).toString('base64');

test.each([
  ['bytes', undefined, 'AP8=', Buffer.from(UNAVAILABLE).toString('base64')],
  ['an hstore as a map', { type: 'map' }, { a: 'b' }, { [UNAVAILABLE]: UNAVAILABLE }],
  ['an hstore as JSON', logical('string', 'data.Json'), '{"a":"b"}', JSON.stringify({ [UNAVAILABLE]: UNAVAILABLE })],
  ['integers', { type: 'array' }, [1, 2], BYTES],
  ['integers without a schema', undefined, [1, 2], BYTES],
  ['decimals', { type: 'array', items: DECIMAL }, ['BNI='], BYTES.map(hundredths)],
  ['UUIDs', { type: 'array' }, [], ['b68a35a7-17ad-35b3-af2a-ae46edb4545a']],
])('the placeholder for %s keeps the value', async (_, schema, value, placeholder) => {
  const { feed, values } = warehouseAt();
  const fields = [FIELDS[0], ...(schema ? [{ ...schema, field: 'v' }] : [])];
  await feed([
    message('c', 1, { id: 1, v: value }, { fields }),
    message('u', 2, { id: 1, v: placeholder }, { fields }),
  ]);
  expect(await values('select v is not null from s.x__')).toEqual([[true]]);
});

test('long numbers are exact wherever they are in a row, whatever the envelope holds', async () => {
  const { feed, lines } = warehouseAt();
  const rows = [
    '{"id":9007199254740993,"v":[1]}',
    '{"id":2,"v":[0.10000000000000000001]}',
    '{"id":3,"v":[-9007199254740993]}',
  ];
  const source = '"source":{"schema":"s","table":"x","ts_ms":1,"ts_ns":1700000000000000001}';
  await feed(rows.map((row) => `{"op":"c",${source},"after":${row}}\n`).join(''), { key: 'id' });
  expect(await lines('select id, v from s.x order by __id')).toEqual(rows);
});

test('notices, and faults in tables that are not wanted, are passed over', async () => {
  const { feed, values } = warehouseAt();
  const notices = [{ ts_ms: 1 }, { status: 'BEGIN', id: '5', event_count: null }, { ddl: 'drop table y' }, { op: 'm' }];
  await feed([...notices, bare('c', 1, { line: 'no key' }), message('c', 1, { id: 1 })], { tables: 'x' });
  expect(await values('select id from s.x')).toEqual([[1]]);
});

test('an update of a key that was given closes the old record', async () => {
  const { feed, values } = warehouseAt();
  const moved = { ...bare('u', 2, { code: 'b' }, 's'), before: { code: 'a' } };
  await feed([bare('c', 1, { code: 'a' }, 's'), moved], { key: 'code' });
  expect(await values('select code from s.users')).toEqual([['b']]);
});

test('a batch of nothing but deletes passes through a rename', async () => {
  const { run, file, values } = warehouseAt();
  for (const change of [message('c', 1, { id: 1, note: 'a' }), message('d', 2, { id: 1 })]) {
    await run({
      feed: { changes: file([change]) },
      renamed: { rename: { note: 'remark' }, from: 'feed.x' },
      keep: { load: 's.x', from: 'renamed' },
    });
  }
  expect(await values('select remark, __current from s.x__')).toEqual([['a', false]]);
});

const SAVED = message('c', 1, { id: 1, note: 'é' });

test.each([
  ['kcat -J', JSON.stringify({ topic: 't', key: JSON.stringify(SAVED.key), payload: JSON.stringify(SAVED.value) })],
  ['jq', JSON.stringify(SAVED, null, 2)],
  ['jq -s', JSON.stringify([SAVED], null, 2)],
  ['PowerShell', Buffer.from(`\uFEFF${JSON.stringify(SAVED)}\r\n`, 'utf16le')],
])('messages are read as %s saves them', async (_, saved) => {
  const { home, run, values } = warehouseAt();
  home.write({ 'in.json': saved });
  await run({ feed: { changes: 'in.json' }, keep: { load: '*', from: 'feed' } });
  expect(await values('select note from s.x')).toEqual([['é']]);
});

test.each([
  ['int32', 'time.Date', [-2147472692, -2147472691, -622191234], ['infinity', '-infinity', 'infinity']],
  ['int64', 'time.MicroTime', [135_000_000_000, -3_600_000_001, 1e6], ['37:30:00', '-01:00:00.000001', '00:00:01']],
  ['int32', 'time.Time', [-500], ['-00:00:00.5']],
  ['string', 'time.ZonedTimestamp', ['2024-03-01T10:11:12.1234567+01:00', '+10000-01-01T00:00:00Z']],
  ['string', 'time.ZonedTime', ['10:11:12.123456789Z']],
  ['string', 'time.IsoDate', ['2024-02-29Z'], ['2024-02-29']],
  ['string', 'time.IsoTimestamp', ['2024-02-29T01:02:03.000004Z'], ['2024-02-29T01:02:03.000004']],
  ['string', 'data.Json', [String.raw`{"cut": "\ud83d"}`]],
])('edge values of %s %s are kept', async (type, name, given, expected = given) => {
  const { feed, values } = warehouseAt();
  const fields = [FIELDS[0], { field: 'v', ...logical(type, name) }];
  await feed(given.map((v, id) => message('c', 1, { id, v }, { fields })));
  expect((await values('select v from s.x order by id')).flat()).toEqual(expected);
});

const sent = (key, value, topic = 'shop.s.x') => ({ topic, ts: 5000, key, value });
const change = (row, source = {}) => ({
  op: 'c',
  after: row,
  source: { schema: 's', table: 'x', ts_ms: 1, ...source },
});

test('a flattened row is loaded whatever its columns are called, or refused if nothing names its table', async () => {
  const { feed, values } = warehouseAt();
  const row = { id: 1, op: 'x', ddl: 'y', event_count: 3, status: 'END' };
  await expect(feed([{ key: { id: 1 }, value: row }])).rejects.toThrow('nor a flattened row');
  await feed([sent({ id: 1 }, row), sent({ id: 2 }, { id: 2, ddl: 'z' }), sent({ id: 3 }, { id: 3 })]);
  await feed([
    { key: { id: 3 }, value: { id: 3, __deleted: 'true', __table: 'x', __schema: 's', __source_ts_ms: 6000 } },
  ]);
  expect(await values('select id, ddl, event_count from s.x order by id')).toEqual([
    [1, 'y', 3],
    [2, 'z', null],
  ]);
});

test.each([
  { id: 1, key: 'theme', value: null, __table: 'x' },
  { id: 1, value: '', __source_table: 'x' },
  { id: 1, topic: 'orders', payload: null, __table: 'x' },
])('a flattened row alone on its line is not taken for a tombstone: %j', (row) => {
  expect(openLine(JSON.stringify(row)).value.payload).toEqual(row);
});

test('routed messages keep their tables apart, and so do their tombstones', async () => {
  const { feed, values, warnings } = warehouseAt();
  const key = (table) => ({ id: 1, __dbz__physicalTableIdentifier: `one.s.${table}` });
  await feed([
    ...['x', 'y'].map((table) => sent(key(table), change({ id: 1 }, { table }), 'all')),
    sent(key('y'), null, 'all'),
  ]);
  expect(await values('select (select count(*) from s.x), (select count(*) from s.y) as y')).toEqual([[1, 0]]);
  expect(warnings).toEqual([]);
  await feed([sent(key('x'), null, 'all')]);
  expect(warnings.join()).toContain('1 tombstone came from a topic that has shown no table');
  const routed = ['x', 'y'].map((table) => sent({ id: 2 }, change({ id: 2 }, { table }), 'all'));
  await expect(feed([...routed, sent({ id: 3 }, null, 'all')])).rejects.toThrow('its table cannot be told');
});

test('namesake tables of two databases are never mixed, within a file or between two', async () => {
  const { feed, values } = warehouseAt();
  const [east, west] = ['east', 'west'].map((db) => sent({ id: 1 }, change({ id: 1, db }, { name: 'one', db })));
  await expect(feed([east, west])).rejects.toThrow('one.east and one.west both have s.x');
  await feed([east, west], { tables: 'east.s.x' });
  await expect(feed([west])).rejects.toThrow('s.x holds the rows of one.east');
  await feed([east, west], { schemaName: '{db}_{schema}' });
  expect(await values('select db from east_s.x union all select db from west_s.x order by 1')).toEqual([
    ['east'],
    ['west'],
  ]);
});
