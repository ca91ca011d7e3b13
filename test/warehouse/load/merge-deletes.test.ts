import { expect, test } from 'vitest';
import { cases, randomFrom, SEED } from '../../support/random.js';
import { message, onBothWarehouses, UNAVAILABLE } from '../../support/warehouses.js';

const order = (id: number, more = {}) => ({ id, deleted_at: null, lines: [{ n: id }], ...more });
const orders = (count: number) => Array.from({ length: count }, (_, index) => order(index + 1));

onBothWarehouses((open) => {
  const IDS = 'select (select count(*) from s.t) as parents, count(*) as children from s.t__lines';

  test("delete_when deletes a row with its children, unless the key's last row stands", async () => {
    const { load, values } = await open();
    const step = { mode: 'merge', key: 'id', normalize: true, deleteWhen: 'deleted_at is not null' };
    const gone = { deleted_at: '2024-01-01' };
    await load(orders(3), 's.t', step);
    const record = await load([order(1, gone), order(2, gone), order(2), order(9, gone)], 's.t', step);
    expect(record.steps.keep.tables[0].effect).toBe('merged, 0 new, 1 updated, 1 deleted');
    expect(await values('select id from s.t order by id')).toEqual([[2], [3]]);
    expect(await values(IDS)).toEqual([[2, 2]]);
  });

  test('missing: delete deletes what a snapshot lacks, up to a fifth', async () => {
    const { load, values } = await open();
    const step = { key: 'id', normalize: true, missing: 'delete' };
    await load(orders(10), 's.t', step);
    await load(orders(8), 's.t', step);
    expect(await values(IDS)).toEqual([[8, 8]]);
    await expect(load(orders(6), 's.t', step)).rejects.toThrow('lacks 2 rows of 8');
    await expect(load([], 's.t', step)).rejects.toThrow('more than 20%');
    expect(await values(IDS)).toEqual([[8, 8]]);
    await load(orders(6), 's.t', step, { force: true });
    expect(await values(IDS)).toEqual([[6, 6]]);
  });

  test('a live model follows the deletes', async () => {
    const { file, run, values } = await open();
    const sync = (rows) =>
      run({
        rows: { read: file(rows) },
        keep: { load: 's.t', from: 'rows', key: 'id', missing: 'delete' },
        sums: { model: 'select id % 2 as odd, count(*) as n from s.t group by 1', into: 'dash.sums' },
      });
    const rows = Array.from({ length: 200 }, (_, id) => ({ id, note: 'x' }));
    await sync(rows);
    expect((await sync(rows.slice(1))).steps.keep.tables[0].effect).toBe('merged, 0 new, 1 deleted');
    expect(await values('select n from dash.sums order by odd')).toEqual([[99], [100]]);
  });

  test.each(['merge', 'history'])('with mode %s, a value that was never sent is not taken for null', async (mode) => {
    const { feed, values } = await open();
    await feed([message('c', 1, { id: 1, note: 'A' })], {}, { mode });
    const unsent = (id) => message('c', 3, { id, note: UNAVAILABLE });
    for (const messages of [[unsent(2)], [message('d', 2, { id: 1 }), unsent(1)], [message('t', 2), unsent(1)]])
      await expect(feed(messages, {}, { mode })).rejects.toThrow(/change (left|leaves) out/);
    expect(await values('select id, note from s.x')).toEqual([[1, 'A']]);
  });

  test('a merge of changes holds the current rows of their history', async () => {
    const { feed, values } = await open();
    const random = randomFrom(SEED);
    const present = new Set<number>();
    let second = 0;
    for (let round = 0; round < cases(5); round++) {
      const messages = Array.from({ length: 1 + random.below(12) }, () => {
        const id = random.below(5);
        const op = round > 0 && random.chance(0.05) ? 't' : !present.has(id) ? 'c' : random.pick(['u', 'u', 'd']);
        if (op === 't') present.clear();
        else present[op === 'd' ? 'delete' : 'add'](id);
        const note = random.pick([op === 'u' ? UNAVAILABLE : 'new', null, `n${second}`]);
        return message(op, ++second, { id, note, doc: { second } });
      });
      await feed(messages);
      await feed(messages, {}, { load: 'merged', mode: 'merge' });
      const rowsOf = (table: string) => values(`select id, note, doc from ${table} order by id`);
      expect(await rowsOf('merged.x')).toEqual(await rowsOf('s.x'));
    }
  });
});
