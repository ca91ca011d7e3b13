import { ExactNumber, Frame } from 'rowsmith';
import { expect, test } from 'vitest';
import { parseExpression, parseQuery } from '../../../src/engine/duckdb/parse.js';
import { describe as bind, rootedAt } from '../../../src/engine/frame/relation.js';
import { tableReferences } from '../../../src/sql/syntax.js';

const people = Frame.fromRows(
  [
    { id: 2, name: 'b', team: 1 },
    { id: 1, name: 'a', team: 2 },
    { id: 3, name: 'b', team: null },
  ],
  { key: ['id'] },
);
const typesOf = async (frame) =>
  Object.fromEntries((await frame.schema()).columns.map(({ name, type }) => [name, type]));
const fromSql = async (sql) => Frame.of(rootedAt('input', await bind(sql)));

test('operations compose, keep order and leave their input alone', async () => {
  const changed = people
    .filter('id < $most', { most: 3 })
    .withColumn('trashed', false, { at: 0 })
    .withColumn('name', 'upper(name)')
    .drop('team');
  expect(JSON.stringify(await changed.toRows())).toBe(
    '[{"trashed":false,"id":2,"name":"B"},{"trashed":false,"id":1,"name":"A"}]',
  );
  expect(await people.distinct('name').select('id').toRows()).toEqual([{ id: 2 }, { id: 1 }]);
  expect(await people.sort({ column: 'name', descending: true }).head(2).select('id').toRows()).toEqual([
    { id: 2 },
    { id: 3 },
  ]);
  expect([await people.count(), await people.filter((row) => row.id > 5).isEmpty()]).toEqual([3, true]);
});

test('a value is bound, never pasted', async () => {
  expect(await people.filter('name = $name', { name: "' or true --" }).count()).toBe(0);
  expect(await people.head(1).withColumn('note', { value: "it's" }).select('note').toRows()).toEqual([
    { note: "it's" },
  ]);
  await expect(people.filter('true) union select 1, (2').count()).rejects.toThrow('not one SQL expression');
});

test('a rename keeps type, key and origin', async () => {
  const frame = (await fromSql('select 1 id, null::timestamptz seen'))
    .withKey('id')
    .rename({ id: 'ref', seen: 'seen_at' });
  expect(await frame.schema()).toMatchObject({
    key: ['ref'],
    columns: [
      { name: 'ref' },
      { name: 'seen_at', type: 'TIMESTAMP WITH TIME ZONE', origins: [{ source: 'input', column: 'seen' }] },
    ],
  });
  expect((await frame.sql('select ref as r from this where ref > 0').schema()).key).toEqual(['r']);
  expect((await frame.drop('ref').schema()).key).toEqual([]);
});

test('mistakes name the column that was meant', async () => {
  await expect(people.select('nme').count()).rejects.toMatchObject({ hint: 'Did you mean "name"?' });
  await expect(people.rename({ name: 'ID' }).count()).rejects.toThrow('two columns');
});

test('joins keep the left order, and compare values exactly', async () => {
  const teams = Frame.fromRows([
    { team: 2, name: 'two' },
    { team: 1, name: 'one' },
  ]);
  expect((await people.join(teams, { on: 'team', how: 'left' }).toRows()).map((row) => row.name_right)).toEqual([
    'one',
    'two',
    null,
  ]);
  expect(await people.join(teams, { on: 'team', how: 'anti' }).select('id').toRows()).toEqual([{ id: 3 }]);
  expect(await people.join(Frame.fromRows([{ id: '001' }]), { on: 'id' }).count()).toBe(0);
});

test.each([
  ['1', '2.5::decimal(9,1)', 'DECIMAL(18,1)', ['1', '2.5']],
  ['7', `'007'`, 'VARCHAR', ['7', '007']],
  ['3::bigint', '0.1::double', 'DOUBLE', ['3', '0.1']],
  ['9007199254740993', '0.1::double', 'VARCHAR', ['9007199254740993', '0.1']],
  ['0.1::float', '0.2::double', 'DOUBLE', ['0.1', '0.2']],
  ['null', `date '2024-01-02'`, 'DATE', ['null', '2024-01-02']],
])('%s and %s widen to %s', async (a, b, type, values) => {
  const both = (await fromSql(`select ${a} v`)).concat(await fromSql(`select ${b} v`));
  expect([(await typesOf(both)).v, (await both.toRows()).map((row) => String(row.v))]).toEqual([type, values]);
});

test('every value and type survives a trip through JavaScript', async () => {
  const source =
    await fromSql(`select 9007199254740993 big, 12345678901234567.891 exact, 1.10 price, 'inf'::double far, 5::smallint small,
    date '2024-01-02' as day, timestamptz '2024-01-02 03:04:05.000001Z' seen, null::timestamptz never, '2024-01-02' as text, time '01:02:03' as clock,
    '{"n":1e400}'::json doc, '\\x00\\xff'::blob bytes, [1, 2] list, {a: 'x'} nested, uuid '0b6f4c1e-5a52-4d0e-9a41-7c3d2e1f0a11' id`);
  const [row] = await source.toRows();
  expect(row).toMatchObject({
    big: 9007199254740993n,
    exact: new ExactNumber('12345678901234567.891'),
    price: 1.1,
    far: Infinity,
    bytes: Buffer.from([0, 255]),
  });
  expect(() => row.exact * 2).toThrow('more digits');
  const copy = source.mapRows((each) => ({ ...each }));
  expect(await copy.toRows()).toEqual([row]);
  expect(await typesOf(copy)).toEqual(await typesOf(source));
});

test('a column takes a new type rather than change a value that code gave it', async () => {
  const source = await fromSql(`select 1 n, date '2024-01-02' d, {a: 1} s`);
  const changed = source.mapRows(() => ({
    n: 1.5,
    d: '2024-01-02 10:00',
    s: { a: 1, b: 2 },
    at: new Date(0),
    ratio: 0.1 + 0.2,
  }));
  expect(await changed.toRows()).toEqual([
    { n: 1.5, d: '2024-01-02 10:00', s: { a: 1, b: 2 }, at: '1970-01-01T00:00:00Z', ratio: 0.1 + 0.2 },
  ]);
  await expect(source.mapRows(() => undefined).count()).rejects.toThrow('a row must be an object');
});

test('leaving a loop early leaves the engine usable', async () => {
  for await (const row of await fromSql('select * from range(10000000)')) if (row.range === 3) break;
  expect(await people.count()).toBe(3);
});

test('changes pass only through renames and choices that keep the key', async () => {
  const rows = await bind(`select 1 id, 'a' v, 'upsert' __op, now() __at, ['v'] __unavailable`);
  const changes = Frame.of({ ...rows, columns: rows.columns.slice(0, 2), key: ['id'], extent: 'changes' });
  expect(await changes.sql('select id, v as w from this').toRows()).toMatchObject([
    { id: 1, w: 'a', __unavailable: ['w'] },
  ]);
  for (const refused of [
    changes.drop('id'),
    changes.filter('true'),
    changes.sql('select * from this where id = 1'),
    changes.mapRows((row) => row),
  ]) {
    await expect(refused.count()).rejects.toThrow('changes cannot pass');
  }
});

test('a query reads the tables that are not its own CTEs', async () => {
  const { syntax } = await parseQuery('with a as (from a), b as (from a) select (from c.d) from b join e using (x);');
  expect(tableReferences(syntax).map(({ path }) => path.join('.'))).toEqual(['a', 'c.d', 'e']);
  await expect(parseQuery('with d as (delete from t) from d')).rejects.toThrow('one SELECT');
  await expect(parseQuery('select 1; select 2')).rejects.toThrow('one SELECT');
  await expect(parseExpression('1 from t')).rejects.toThrow('not one SQL expression');
});

test('mapRows fails with a query that fails late, and ends one that it no longer needs', async () => {
  const late = await fromSql("select if(i < 300000, i, error('late')) as i from range(400000) t(i)");
  await expect(late.mapRows(() => null).count()).rejects.toThrow('late');
  const long = await fromSql('select i from range(20000000) t(i)');
  await expect(long.mapRows(() => Promise.reject(new Error('enough'))).count()).rejects.toThrow('enough');
});

test('more rows than a row group keep their order and types', async () => {
  const many = await fromSql("select i, date '2024-01-01' + (i % 9)::integer as day from range(130000) t(i)");
  const copy = many.mapRows((row) => row);
  expect(await typesOf(copy)).toEqual({ i: 'BIGINT', day: 'DATE' });
  const misplaced = 'from (select *, row_number() over () as n from this) where n <> i + 1';
  expect([await copy.count(), await copy.sql(misplaced).count()]).toEqual([130_000, 0]);
});

test('mapBatches gets every row in order and in chunks, whatever falls on the edge of a block', async () => {
  const rows = Array.from({ length: 5000 }, (_, id) => ({ id, text: `${'é😀'.repeat(id % 200)}\n\u2028\u0001"` }));
  const sizes = [];
  const mapped = Frame.fromRows(rows).mapBatches((batch) => {
    sizes.push(batch.length);
    return batch;
  });
  expect(await mapped.toRows()).toEqual(rows);
  expect(sizes).toEqual([2048, 2048, 904]);
});

test('each value reaches code under its own name, whatever that is', async () => {
  const frame = await fromSql(`select [1] as "__proto__", null::int as "2", 9007199254740993 as "1", '[]'::json as b`);
  const wanted = [
    ['1', 9007199254740993n],
    ['2', null],
    ['__proto__', [1]],
    ['b', []],
  ];
  const mapped = [];
  await frame.mapRows((row) => ({ n: mapped.push(Object.entries(row)) })).count();
  expect([...(await frame.toRows()).map(Object.entries), ...mapped]).toEqual([wanted, wanted]);
});

test('NaN makes a column double only if that changes no other value', async () => {
  const valuesOf = async (...values) => (await Frame.fromRows(values.map((v) => ({ v }))).toRows()).map(({ v }) => v);
  expect(await valuesOf(0.1, NaN, 7n, -Infinity)).toEqual([0.1, NaN, 7, -Infinity]);
  expect(await valuesOf(1234567890123456789n, NaN)).toEqual(['1234567890123456789', 'NaN']);
  expect(await valuesOf(Infinity, new ExactNumber('1234567890123456.78'))).toEqual(['Infinity', '1234567890123456.78']);
  expect(await valuesOf('007', NaN, '[NaN]')).toEqual(['007', 'NaN', '[NaN]']);
});

test('a value is stored whole, or refused', async () => {
  const stored = async (...values) => (await Frame.fromRows(values.map((v) => ({ v }))).toRows())[0].v;
  expect(await stored(new Uint8Array([1, 2]).buffer)).toEqual(Buffer.from([1, 2]));
  expect(await stored(new Float32Array([0.5, 2]))).toEqual([0.5, 2]);
  expect(await stored({ url: new URL('http://a.example/'), none: Object.create(null) })).toEqual({
    url: 'http://a.example/',
    none: {},
  });
  class Private {
    #kept = 1;
    get kept() {
      return this.#kept;
    }
  }
  for (const value of [new Error('no'), /a/, new Blob(['a']), [new Private()]])
    await expect(stored(value)).rejects.toThrow('which is not data');
  await expect(
    stored(
      new Map([
        [1, 'a'],
        ['1', 'b'],
      ]),
    ),
  ).rejects.toThrow('keys do not all differ');
  await expect(stored('abcd', Buffer.from('a'))).rejects.toThrow('both bytes and other values');
});

test('a function over rows may reuse what it returns, and may be async', async () => {
  const out = { seen: [] };
  const mapped = people.mapRows(({ id }) => (out.seen.push(id) ? out : null));
  expect(await mapped.toRows()).toEqual([{ seen: [2] }, { seen: [2, 1] }, { seen: [2, 1, 3] }]);
  expect(await people.filter(async ({ id }) => id === 1).toRows()).toEqual([{ id: 1, name: 'a', team: 2 }]);
});

test('bytes in a list pass through a function unchanged', async () => {
  const frame = await fromSql("select ['hi'::blob] as l");
  expect(await frame.mapRows((row) => row).toRows()).toEqual([{ l: ['aGk='] }]);
});

test.each([
  ['rank() over (order by greatest(*columns(*)) desc)', [2, 3, 1]],
  ["rank() over (order by least(*columns('.*')) desc)", [2, 3, 1]],
  ['rank() over (order by abs(columns(* exclude (b))), b)', [2, 3, 1]],
  ['sum(a) over (order by b) + (select columns(*) from (select 0))', [-5, -3, -6]],
])('%s keeps the order of the rows', async (expression, wanted) => {
  const rows = [-2, -3, -1].map((a) => ({ a, b: a }));
  expect(await Frame.fromRows(rows).withColumn('n', expression).toRows()).toEqual(
    rows.map((row, at) => ({ ...row, n: wanted[at] })),
  );
});

test('a window or a subquery keeps the order of the rows', async () => {
  const ranked = people.withColumn('n', 'rank() over (partition by name order by id desc)');
  expect(await ranked.select('id', 'n').toRows()).toEqual([
    { id: 2, n: 2 },
    { id: 1, n: 1 },
    { id: 3, n: 1 },
  ]);
  expect(await people.filter('id in (from range(100000))').toRows()).toEqual(await people.toRows());
});

test('text meets the number or the time that it spells', async () => {
  const matched = async (sql, ...texts) =>
    (
      await Frame.fromRows(texts.map((k) => ({ k })))
        .join(await fromSql(sql), { on: 'k', how: 'semi' })
        .toRows()
    ).map(({ k }) => k);
  expect(await matched('select unnest([250, 401.9]) as k', '250', '25', '401.90', 'V70', '0250')).toEqual([
    '250',
    '401.90',
  ]);
  expect(await matched("select timestamp '2024-01-01 10:00' as k", '2024-01-01T10:00:00', 'x')).toEqual([
    '2024-01-01T10:00:00',
  ]);
});
