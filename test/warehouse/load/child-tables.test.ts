import { expect, test } from 'vitest';
import { workplace } from '../../support/pipeline.js';
import { onBothWarehouses, warehouseAt } from '../../support/warehouses.js';

const NORMALIZE = { normalize: true };

onBothWarehouses((open) => {
  test('objects become columns and arrays become tables, at any depth', async () => {
    const { load, sql } = await open();
    const order = {
      id: 'o1',
      orderNo: 5,
      never: null,
      metadata: { createdDate: '2024-02-29', by: { userName: 'ana' } },
      tags: { tagList: ['a'] },
      lines: [{ price: { net: 1.5 }, funds: [{ code: 'F' }] }],
      grid: [[1, 2]],
    };
    const run = await load([order], 's.x', NORMALIZE);
    expect(await sql('select * from s.x')).toEqual([
      { id: 'o1', order_no: 5, metadata__created_date: '2024-02-29', metadata__by__user_name: 'ana' },
    ]);
    expect(await sql('select * from s.x__tags__tag_list')).toEqual([
      { __root__id: 'o1', __ord__tags__tag_list: 1, tag_list: 'a' },
    ]);
    expect(await sql('select * from s.x__lines')).toEqual([{ __root__id: 'o1', __ord__lines: 1, price__net: 1.5 }]);
    expect(await sql('select * from s.x__lines__funds')).toEqual([
      { __root__id: 'o1', __ord__lines: 1, __ord__lines__funds: 1, code: 'F' },
    ]);
    expect(await sql('select grid from s.x__grid')).toEqual([{ grid: [1, 2] }]);
    expect(run.steps.keep.tables).toContainEqual(
      expect.objectContaining({ table: 's.x__lines__funds', parent: 's.x__lines', rows: 1 }),
    );
  });

  test('a rule keeps a path as JSON, or gives an object a table', async () => {
    const { load, sql } = await open();
    await load([{ id: 1, a: { raw: { k: [1] }, n: 1 }, b: { c: 2 } }], 's.x', {
      normalize: { '$.a.raw': 'json', b: 'table' },
    });
    expect(await sql('select * from s.x')).toEqual([{ id: 1, a__raw: { k: [1] }, a__n: 1 }]);
    expect(await sql('select * from s.x__b')).toEqual([{ __root__id: 1, __ord__b: 1, c: 2 }]);
    await expect(load([{ a: [1] }], 's.y', { normalize: { a: 'columns' } })).rejects.toThrow('$.a holds an array');
    await load([{ a: [1] }], 's.y', { normalize: { typo: 'json' } }, { strict: true }).then(
      () => expect.unreachable(),
      (error) => expect(error.message).toContain('$.typo'),
    );
  });

  test.each(['merge', 'history'])('child rows follow their record in mode %s', async (mode) => {
    const { load, values } = await open();
    const counts = [];
    for (const tags of [['a', 'a', 'b'], ['a', 'a', 'b'], undefined, []]) {
      await load(tags ? [{ userId: 1, tags }] : [], 's.x', { ...NORMALIZE, mode, key: 'userId' });
      counts.push(...(await values('select count(*) from s.x__tags')).flat());
    }
    expect(counts).toEqual([3, 3, 3, 0]);
  });

  test('rows without a key are numbered, across appends too', async () => {
    const { load, values } = await open();
    for (const record of [
      { n: 1, k: null },
      { n: 2, k: [{ a: 1 }] },
      { n: 3, k: null },
      { n: 4, k: [{ a: 2 }] },
    ])
      await load([record], 's.x', { ...NORMALIZE, mode: 'append' });
    expect(await values('select n, a from s.x join s.x__k on __root__row = __row order by n')).toEqual([
      [2, 1],
      [4, 2],
    ]);
    await expect(load([{ n: 5 }], 's.x')).rejects.toThrow('is normalized');
    await load([{ n: 5 }], 's.x', NORMALIZE);
    expect(await values('select count(*) from s.x__k')).toEqual([[0]]);
  });

  test('keys that clean to one name keep columns of their own, and mixed values lose nothing', async () => {
    const { load, sql, values } = await open();
    const long = 'k'.repeat(70);
    const step = { ...NORMALIZE, mode: 'append' };
    await load([{ 名前: 1, 住所: 2, a: { b: 3 }, a__b: 4, 'a.b': 5, [`${long}1`]: 6, [`${long}2`]: 7 }], 's.x', step);
    await load([{ [`${long}2`]: 7, a: { b: 3 } }], 's.x', step);
    const [first, second] = await values('select * from s.x');
    expect(first).toEqual([1, 2, 3, 4, 5, 6, 7]);
    expect(second).toEqual([null, null, 3, null, null, null, 7]);
    await load(
      [
        { id: 1, v: '[1]' },
        { id: 2, v: { w: 1 } },
        { id: 3, v: [5] },
      ],
      's.y',
      NORMALIZE,
    );
    expect(await values('select v, v__w from s.y order by id')).toEqual([
      ['[1]', null],
      [null, 1],
      [null, null],
    ]);
    expect(await sql('select __root__id, v from s.y__v')).toEqual([{ __root__id: 3, v: 5 }]);
  });
});

test('a key that holds scalars in one run and objects in the next is taken apart all the same', async () => {
  const place = workplace();
  for (const [id, v] of ['text', { w: 1 }, 'more', { w: 2 }].entries()) {
    place.write({ 'a.jsonl': JSON.stringify({ id, v }) });
    await place.run({ a: { read: 'a.jsonl' }, keep: { load: 's.x', from: 'a', mode: 'append', ...NORMALIZE } });
  }
  expect((await place.select('select v, v__w from s.x order by id')).map(Object.values)).toEqual([
    ['text', null],
    [null, 1],
    ['more', null],
    [null, 2],
  ]);
});

test('a table that would be too wide is refused, naming the record', async () => {
  const keys = Object.fromEntries(Array.from({ length: 800 }, (_, index) => [`k${index}`, 1]));
  await expect(warehouseAt().load([{ a: keys }, { a: {} }, { b: keys }], 's.x', NORMALIZE)).rejects.toThrow(
    '"b__k750", in record 3',
  );
});

test('a repeated key is found after many records in order, and keys out of order are no fault', async () => {
  const { load, values } = warehouseAt();
  const ordered = Array.from(
    { length: 200 },
    (_, id) => `{"id":${id},"o":{"a":1,${id % 2 ? '"b":2' : '"c":3'}}}\n`,
  ).join('');
  await expect(load(`${ordered}{"id":200,"o":{"a":1,"b":2,"a":3}}\n`, 's.x', NORMALIZE)).rejects.toThrow(
    'record 201 has the same key twice in $.o',
  );
  await load(`${ordered}{"id":200,"o":{"b":2,"a":1}}\n`, 's.x', NORMALIZE);
  expect(await values('select sum(o__a), sum(o__b) from s.x')).toEqual([[201, 202]]);
});
