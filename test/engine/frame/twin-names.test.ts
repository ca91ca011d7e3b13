import { Frame } from 'rowsmith';
import { runStep } from 'rowsmith/testing';
import { expect, test } from 'vitest';
import { describe as bind, namesOf } from '../../../src/engine/frame/relation.js';
import { widenToLast } from '../../../src/steps/shared/schema-drift.js';

const ROWS = [
  { key: 'a', KEY: 'Z' },
  { key: 'b', KEY: 'Y' },
];
const twins = Frame.fromRows(ROWS);
const lower = Frame.fromRows([{ id: 1, key: 'x' }]);
const upper = Frame.fromRows([{ id: 1, KEY: 'X' }]);
const valuesOf = async (frame) => (await frame.toRows()).map(Object.values);

test.each([
  ['select "KEY" from this', [['Z'], ['Y']]],
  ['select key from this', [['a'], ['b']]],
  ['select t.KEY.lower() from this as t order by KEY', [['y'], ['z']]],
  ['select * exclude (KEY) from this', [['a'], ['b']]],
  [`select n from this join (select 'Y' as KEY, 7 as n) using (KEY)`, [[7]]],
  [`select key_2c70e1 from this where KEY = 'Y'`, [['b']]],
  ['select KEY_5ca240 as KEY from this order by KEY', [['Y'], ['Z']]],
])('a name is the column that it spells: %s', async (sql, values) => {
  expect(await valuesOf(twins.sql(sql))).toEqual(values);
});

test('SQL that cannot tell the two apart stops, and says what to write', async () => {
  const hint = 'Write "KEY_5ca240" for "KEY", or exactly "key" for the other.';
  for (const sql of [
    'select key, "KEY" from this',
    'select Key from this',
    'select Key as a, KEY as b from this',
    'from this order by KEY',
    'select * rename (KEY as up) from this',
    'select key, columns(* exclude (KEY)) from this',
    `select KEY from (select columns('.*') from this)`,
    'from upper union all by name from this',
    'from this union all by name from upper',
    `from this union all by name select 'X' as KEY`,
    'from this natural join upper',
    'from upper natural join this',
  ])
    await expect(twins.sql(sql, { upper }).count(), sql).rejects.toMatchObject({ hint });
  for (const condition of [`(select KEY) = 'Y'`, `Key = 'Y'`])
    await expect(twins.filter(condition).count()).rejects.toMatchObject({ hint });

  const mended = 'select * from this union all by name select KEY_5ca240 from upper order by 2';
  expect(await valuesOf(twins.sql(mended, { upper }))).toEqual([
    [null, 'X'],
    ['b', 'Y'],
    ['a', 'Z'],
  ]);
});

test('a star that leaves out one twin hands on the other under its own name', async () => {
  const rest = twins.sql('select * exclude ("KEY") from this');
  expect(await rest.sql('select key from this').toRows()).toEqual([{ key: 'a' }, { key: 'b' }]);
  expect(await rest.toRows()).toEqual([{ key: 'a' }, { key: 'b' }]);
});

test.each(['select * from this join upper using (id)', `select *, 'X' as "KEY" from this`])(
  'a twin that a query makes is not taken for the other: %s',
  async (sql) => {
    const hint = 'Write "KEY_1" for "KEY", or exactly "key" for the other.';
    const made = lower.sql(sql, { upper });
    expect(await made.toRows()).toEqual([{ id: 1, key: 'x', KEY_1: 'X' }]);
    expect(await valuesOf(made.sql('select key, KEY_1 from this'))).toEqual([['x', 'X']]);
    for (const frame of [
      made.sql('select "KEY" from this'),
      made.sql('from this where id > 0').sql('select lower("KEY") from this'),
      made.filter(`"KEY" = 'X'`),
      made.select('KEY'),
      lower.sql(`with both_cases as (${sql}) select "KEY" from both_cases`, { upper }),
    ])
      await expect(frame.count()).rejects.toMatchObject({ hint });
  },
);

test('nor is one that a join makes, or an alias in ORDER BY', async () => {
  await expect(lower.join(upper, { on: 'id' }).select('KEY').count()).rejects.toThrow('differ only by case');
  await expect(lower.sql('select *, -id as "KEY" from this order by key').count()).rejects.toThrow(
    'differ only by case',
  );
});

test.each([
  ['select NAME from this', [['a']]],
  ["select upper(name) as name from this where name > '' order by Name", [['A']]],
  ['select id from this join other using (id)', [[1]]],
  ['select id from (from this join other on this.ID = other.id)', [[1]]],
  ['select this.Name, other.name from this join other using (id)', [['a', 'b']]],
  ['select count(*) from (from this join other using (id) where other.name > this.Name)', [[1]]],
  ['select name from (from this union all by name from other) order by NAME', [['a'], ['b']]],
])('without twins, letter case does not matter: %s', async (sql, values) => {
  const [one, other] = [Frame.fromRows([{ ID: 1, Name: 'a' }]), Frame.fromRows([{ id: 1, name: 'b' }])];
  expect(await valuesOf(one.sql(sql, { other }))).toEqual(values);
});

test('nor does that of a join key, in a later query', async () => {
  const joined = Frame.fromRows([{ ID: 1 }]).sql('from this join lower on this.ID = lower.id', { lower });
  expect(await valuesOf(joined.sql('select id, key from this'))).toEqual([[1, 'x']]);
});

test('so it is in an expression, an option and a field map', async () => {
  expect(await valuesOf(twins.filter(`key || ("KEY") = 'bY'`).select('KEY'))).toEqual([['Y']]);
  expect(await valuesOf(twins.sort('KEY').select('key'))).toEqual([['b'], ['a']]);
  expect((await runStep({ fieldMap: { low: 'key', up: 'KEY' } }, [ROWS])).rows[0]).toEqual({ low: 'a', up: 'Z' });
});

test('a remembered schema that lists a column under both of its names gives it once', async () => {
  const last = ['KEY', 'KEY_5ca240'].map((name) => ({ name, type: 'VARCHAR' }));
  const context = { log: { warn() {} }, remember() {} } as never;
  const { columns } = await widenToLast(await bind(`select 'a' as key, 'Z' as "KEY_5ca240"`), last, context, {});
  expect(namesOf(columns)).toEqual(['key', 'KEY_5ca240']);
});
