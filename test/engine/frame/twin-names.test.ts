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
  const hint = 'Write "key_2c70e1" for "key", and "KEY_5ca240" for "KEY".';
  for (const sql of ['select key, "KEY" from this', 'select Key as a, KEY as b from this', 'from this order by KEY'])
    await expect(twins.sql(sql).count()).rejects.toMatchObject({ hint });
  await expect(twins.filter(`(select KEY) = 'Y'`).count()).rejects.toMatchObject({ hint });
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
