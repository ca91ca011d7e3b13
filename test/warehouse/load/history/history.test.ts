import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ExactNumber, parseJson } from '../../../../src/engine/json/text.js';
import { ROOT } from '../../../support/folder.js';
import { message, onBothWarehouses, SPAN, UNAVAILABLE } from '../../../support/warehouses.js';

const CASES = join(ROOT, 'test/cases/history');
const HISTORY = { mode: 'history', key: 'id' };

/** One spelling for each number and instant, and no key order. */
function plain(value) {
  if (value instanceof ExactNumber) return value.text.includes('.') ? value.text.replace(/\.?0+$/, '') : value.text;
  if (typeof value === 'string' && /^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(value)) return new Date(value).toISOString();
  if (Array.isArray(value)) return value.map(plain);
  if (value === null || typeof value !== 'object') return JSON.stringify(value);
  return Object.keys(value)
    .sort()
    .map((key) => [key, plain(value[key])]);
}
const exact = (text) =>
  parseJson(text, (number) => new ExactNumber(number.includes('e') ? `${Number(number)}` : number));

/** Metadb gives unchanged array elements new versions, so arrays compare by what was valid at each moment. */
function comparable(rows, columns, moments) {
  const pick = (row, names) => JSON.stringify(names.map((name) => plain(row[name])));
  if (!columns.some((name) => name.startsWith('__ord__'))) return rows.map((row) => pick(row, columns)).sort();
  const values = columns.filter((name) => !['__start', '__end', '__current'].includes(name));
  const validAt = (moment) => rows.filter((row) => Date.parse(row.__start) <= moment && moment < Date.parse(row.__end));
  return moments.map((moment) =>
    validAt(moment)
      .map((row) => pick(row, values))
      .sort(),
  );
}

onBothWarehouses((open, isPostgres) => {
  test.each(readdirSync(CASES))('gives what Metadb does: %s', async (name) => {
    const warehouse = await open();
    const read = (file) => readFileSync(join(CASES, name, file), 'utf8');
    await warehouse.sql(read('mappings.sql'));
    for (let batch = 1; existsSync(join(CASES, name, `batch-${batch}.jsonl`)); batch++) {
      await warehouse.feed(read(`batch-${batch}.jsonl`));
      if (existsSync(join(CASES, name, `after-batch-${batch}.sql`)))
        await warehouse.sql(read(`after-batch-${batch}.sql`));
    }
    for (const [table, wanted] of Object.entries(exact(read('expected.json')))) {
      const got = (await warehouse.lines(`select * from ${table}`)).map(exact);
      const edges = [...wanted, ...got].flatMap((row) => [Date.parse(row.__start), Date.parse(row.__end)]);
      const moments = table.endsWith('__') ? edges : [Date.now()];
      const columns = Object.keys(wanted[0] ?? {});
      expect(comparable(got, columns, moments), table).toEqual(comparable(wanted, columns, moments));
    }
    for (const [table, types] of isPostgres ? Object.entries(JSON.parse(read('types.json'))) : []) {
      const got = await warehouse.values(
        `select column_name, data_type from information_schema.columns where table_schema || '.' || table_name = '${table}'`,
      );
      expect(Object.fromEntries(got)).toMatchObject(types);
    }
  });

  describe('changes', () => {
    test('apply in order within a batch, whatever the order of keys in a document', async () => {
      const { feed, values } = await open();
      await feed([message('c', 1, { id: 1, note: 'A', doc: '{"a":1,"b":0.12345678901234567891}' })]);
      await feed([
        message('u', 2, { id: 1, note: 'A', doc: '{ "b": 0.12345678901234567891, "a": 1 }' }),
        message('u', 3, { id: 1, note: 'B', doc: UNAVAILABLE }),
        message('u', 4, { id: 1, note: 'A', doc: UNAVAILABLE }),
        message('u', 5, { id: 1, note: UNAVAILABLE, doc: UNAVAILABLE }),
        message('u', 6, { id: 1, note: UNAVAILABLE, doc: '{"a":1,"b":0.12345678901234567892}' }),
      ]);
      expect(await values(`select note, ${SPAN}, doc is null as lost from s.x__ order by __id`)).toEqual([
        ['A', 1, 3, false],
        ['B', 3, 4, false],
        ['A', 4, 6, false],
        ['A', 6, null, false],
      ]);
    });

    test('that come late still win, and an old or a grown file changes only what is new', async () => {
      const { feed, values, warnings } = await open();
      const first = [message('c', 1, { id: 1, note: 'A' }), message('u', 5, { id: 1, note: 'B' })];
      await feed(first);
      await feed([...first, message('u', 3, { id: 1, note: 'C' })]);
      await feed([message('u', 7, { id: 1, note: 'D' })]);
      await feed(first);
      expect(await values(`select note, ${SPAN} from s.x__ order by __id`)).toEqual([
        ['A', 1, 5],
        ['B', 5, 5],
        ['C', 5, 7],
        ['D', 7, null],
      ]);
      expect(warnings).toEqual([expect.stringContaining('1 change to s.x__ came late')]);
    });

    test('from several origins share a table, and a truncate closes only its own', async () => {
      const { feed, sql, map, values } = await open();
      await sql('create data origin west');
      await map('s.x', { $: 't' });
      const row = { id: 1, doc: { a: 1 } };
      await feed([message('c', 1, row), message('c', 1, row, { schema: 'west_s' })]);
      await feed([message('t', 2, {}, { schema: 'west_s' })]);
      expect(await values(`select __origin, ${SPAN} from s.x__t__ order by 1`)).toEqual([
        ['', 1, null],
        ['west', 1, 2],
      ]);
    });

    test('can be normalized, and keep what was left out', async () => {
      const { feed, values } = await open();
      await feed(
        [message('c', 1, { id: 1, note: 'A', doc: { userName: 'ana', tags: ['a'] } })],
        {},
        { normalize: true },
      );
      await feed([message('u', 2, { id: 1, note: 'B', doc: UNAVAILABLE })], {}, { normalize: true });
      expect(await values('select note, doc__user_name from s.x')).toEqual([['B', 'ana']]);
      expect(await values(`select tags, ${SPAN} from s.x__doc__tags__`)).toEqual([['a', 1, null]]);
    });
  });

  describe('history from files', () => {
    test('is dated by updated_at, and an older row is left out', async () => {
      const { load, values, warnings } = await open();
      const at = (second) => new Date(second * 1000).toISOString();
      for (const second of [2, 5, 3])
        await load([{ id: 1, v: second, seen: at(second) }], 's.x', { ...HISTORY, updatedAt: 'seen' });
      expect(await values(`select v, ${SPAN} from s.x__ order by __id`)).toEqual([
        [2, 2, 5],
        [5, 5, null],
      ]);
      expect(warnings).toEqual([expect.stringContaining('1 row left out')]);
    });

    test('closes missing records only when asked, and many only when forced', async () => {
      const { load, values } = await open();
      const closing = { ...HISTORY, missing: 'close', normalize: true };
      const record = { id: 'A', tags: ['t'] };
      await load([record], 's.x', closing);
      await load([], 's.x', { ...closing, missing: 'keep' });
      await expect(load([], 's.x', closing)).rejects.toThrow('more than 20%');
      await load([], 's.x', closing, { force: true });
      await load([record], 's.x', closing);
      for (const table of ['x__', 'x__tags__'])
        expect(await values(`select __current from s.${table} order by __id`)).toEqual([[false], [true]]);
    });

    test('refuses another mode, another key, and a table that has none', async () => {
      const { load, values } = await open();
      await load([{ id: 1, n: 2 }], 's.x', HISTORY);
      for (const table of ['s.x', 's.x__'])
        await expect(load([{ id: 2 }], table, {}, { fullRefresh: true })).rejects.toThrow('keeps history');
      await expect(load([{ id: 1, n: 2 }], 's.x', { ...HISTORY, key: 'n' })).rejects.toThrow('has the key (id)');
      await load([{ id: 1 }], 's.flat');
      await expect(load([{ id: 1 }], 's.flat', HISTORY)).rejects.toThrow('was not made for history');
      await load([{ id: 2, n: 2 }], 's.x', HISTORY, { fullRefresh: true });
      expect(await values('select id from s.x order by id')).toEqual([[1], [2]]);
    });

    test('started twice at once, has one current row a key', async () => {
      const { load, values } = await open();
      const rows = (v) => Array.from({ length: 50 }, (_, id) => ({ id, v }));
      await Promise.all([load(rows(1), 's.x', HISTORY), load(rows(2), 's.x', HISTORY), load(rows(2), 's.x', HISTORY)]);
      expect(await values('select count(*), count(distinct id) as keys from s.x')).toEqual([[50, 50]]);
      expect(await values('select count(*) from s.x__ where __end < __start')).toEqual([[0]]);
    });

    test('keeps columns whose names it uses itself', async () => {
      const { load, sql } = await open();
      const row = { id: 1, __start: 'mine', rowid: 9, step: 's', place: 'p', moment: 'm', k1: 'k' };
      await load([row], 's.x', HISTORY);
      await load([{ ...row, __start: 'new' }], 's.x', HISTORY);
      expect(Object.values((await sql('select * from s.x'))[0]).slice(5)).toEqual([1, 'new', 9, 's', 'p', 'm', 'k']);
    });
  });

  describe('data mappings', () => {
    const mapped = (paths) => ({ ...HISTORY, mappings: { doc: paths } });

    test('give the key its own name, views of nested objects, and table updates', async () => {
      const { load, sql, values } = await open();
      const step = mapped({ $: 't', '$.meta': 'meta' });
      await load([{ id: 15, doc: { groupName: 'undergrad', meta: { by: 'ana' } } }], 's.x', step);
      await load([{ id: 16, doc: { meta: { on: true } } }], 's.x', step);
      expect(await values('select __root__id, id, group_name, meta__by from s.x__t where id = 15')).toEqual([
        [15, 15, 'undergrad', 'ana'],
      ]);
      expect(Object.keys((await sql('select * from s.x__meta__'))[0]).slice(5)).toEqual([
        '__root__id',
        'meta__by',
        'meta__on',
      ]);
      await load([{ id: 'a', doc: { meta: { on: 'off' } } }], 's.x', step);
      expect(
        await values("select meta__on from s.x__meta where __root__id in ('16', 'a') order by __root__id"),
      ).toEqual([['true'], ['off']]);
      expect((await values('select table_name from metadb.table_update order by 1')).flat()).toEqual([
        'x',
        'x__meta',
        'x__t',
      ]);
    });

    test('keep awkward keys and values apart and exact', async () => {
      const { load, sql, values } = await open();
      const step = mapped({ $: 't', '$.mix': 'mix' });
      const doc = {
        '': 1,
        __start: 2,
        itemId: 3,
        item_id: 4,
        'a/b~': 5,
        bad: '2024-13-45T00:00:00Z',
        text: 'n/a',
        price: 1.25,
      };
      await load(
        [
          { id: 1, doc: { ...doc, mix: [1, null, [2], {}, { 0: 'zero' }] } },
          { id: 3, doc: { price: 12.5 } },
        ],
        's.x',
        step,
      );
      await load(
        [
          { id: 2, doc: { text: 12.5, price: 'free', mix: 'word' } },
          { id: 4, doc: { text: 1.25 } },
        ],
        's.x',
        step,
      );
      const [first] = await sql('select * from s.x__t where id = 1');
      expect(Object.values(first).slice(7)).toEqual([1, 2, 3, 4, 5, doc.bad, 'n/a', '1.25', null]);
      expect(await values('select text, price, mix from s.x__t where id in (2, 3) order by id')).toEqual([
        ['12.5', 'free', 'word'],
        [null, '12.5', null],
      ]);
      expect(await values('select __ord__mix, mix, "0" as zero from s.x__mix order by 1')).toEqual([
        [1, 1, null],
        [4, null, null],
        [5, null, 'zero'],
      ]);
    });

    test('keep every digit within arrays', async () => {
      const { load, lines } = await open();
      await load(
        '{"id":1,"doc":{"a":[{"n":[12345678901234567890.123]}]}}\n',
        's.x',
        mapped({ $: 't', '$.a': 'a', '$.a.n': 'n' }),
      );
      expect(await lines('select n from s.x__n')).toEqual(['{"n":12345678901234567890.123}']);
    });

    test('can be applied to stored history', async () => {
      const { feed, map, sql, values, warnings } = await open();
      const tags = (second, ...list) => message('u', second, { id: 1, doc: { tags: list } });
      await feed([tags(1, 'a'), tags(2, 'a', 'b'), message('d', 3, { id: 1 }), tags(4, 'c')]);
      await map('s.x', { '$.tags': 'tags', $: 't' });
      expect(warnings).toEqual([expect.stringContaining('until its parent $ is mapped')]);
      await sql('refresh data mappings for table s.x__; refresh data mappings');
      await feed([tags(5, 'c', 'd')]);
      expect(await values(`select tags, ${SPAN} from s.x__tags__ order by __start`)).toEqual([
        ['a', 1, 3],
        ['b', 2, 3],
        ['c', 4, null],
        ['d', 5, null],
      ]);
    });

    test('are checked and listed', async () => {
      const { map, sql, values } = await open();
      await map('s.x', { $: 't' });
      await expect(map('s.x', { '$.a': 'no_way' })).rejects.toThrow('not a target identifier');
      await expect(map('s.x', { '$.a[*]': 'a' })).rejects.toThrow('not a path');
      const other = "data mapping for json from table s.x__ column data path '$'";
      await expect(sql(`create ${other} to 't'`)).rejects.toThrow('already maps');
      await expect(sql(`drop ${other}`)).rejects.toThrow('has no mapping');
      await expect(sql('create data mapping for s.x')).rejects.toMatchObject({
        hint: expect.stringContaining('SCHEMA.TABLE__'),
      });
      expect(await values('LIST data_mappings;')).toEqual([['json', 's.x__', 'doc', '$', 't']]);
      expect(await values('select error_severity from mdblog()')).toEqual([['INFO']]);
    });

    test('refuse a record past a limit, and name it', async () => {
      const { load, feed, map } = await open();
      const step = mapped({ $: 't' });
      const wide = Object.fromEntries(Array.from({ length: 1501 }, (_, index) => [`k${index}`, 1]));
      await expect(
        load(
          [
            { id: 1, doc: {} },
            { id: 2, doc: wide },
          ],
          's.x',
          step,
        ),
      ).rejects.toThrow('with record 2, $ has more than');
      await expect(load('{"id":1,"doc":{"a":1}}\n{"id":2,"doc":{"a":1,"a":2}}\n', 's.x', step)).rejects.toThrow(
        'record 2 has the same key twice',
      );
      await map('s.x', { $: 't' });
      const deep = `${'{"a":'.repeat(101)}1${'}'.repeat(101)}`;
      await expect(feed([message('c', 1, { id: 1, doc: deep })])).rejects.toThrow(
        'record 1, column "doc": the record is nested more than 100',
      );
    });
  });

  test('columns are added, cast and inferred, and a table is purged', async () => {
    const { load, sql, values } = await open();
    const uuid = '0b6f4c1e-5a52-4d0e-9a41-7c3d2e1f0a11';
    const step = { ...HISTORY, mappings: { doc: { $: 't' } } };
    await load([{ id: uuid, word: 'v.19', doc: { a: 1 } }], 's.x', step);
    await expect(sql('alter table s.x__ alter column word type uuid')).rejects.toThrow('does not hold exactly');
    await sql('alter table s.x__t__ add column group_id uuid; refresh inferred column types');
    await load([{ id: uuid, word: 'v.19', doc: { groupId: uuid } }], 's.x', step);
    const uuids =
      "select column_name from information_schema.columns where table_name = 'x__t' and lower(data_type) = 'uuid' order by 1";
    expect((await values(uuids)).flat()).toEqual(['__root__id', 'group_id', 'id']);
    expect(await values('select group_id from s.x__t')).toEqual([[uuid]]);
    await sql('alter table s.x__ add column extra jsonb');
    expect(await values('select extra from s.x')).toEqual([[null]]);
    await sql('purge data drop table s.x__');
    expect(await values("select 1 from information_schema.tables where table_schema = 's'")).toEqual([]);
  });
});
