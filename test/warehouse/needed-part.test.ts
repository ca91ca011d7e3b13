import { exporter } from 'rowsmith';
import { expect, test } from 'vitest';
import { onBothWarehouses } from '../support/warehouses.js';

const ROWS = [
  { id: 1, day: '2026-01-01', kind: 'a', price: 1.5, ok: true },
  { id: 2, day: '2026-01-02', kind: 'B', price: 2.25, ok: false },
  { id: 3, day: null, kind: null, price: null, ok: null },
];

onBothWarehouses((open) => {
  const rowsOf = async ({ run }, sql, more = {}) => {
    let rows: unknown;
    await run({
      ...more,
      q: { sql },
      out: { code: exporter(async (frame) => (rows = await frame.toRows())), from: 'q' },
    });
    return rows;
  };

  test('a query gives the same from the part of a table that it needs as from all of it', async () => {
    const warehouse = await open();
    await warehouse.load(ROWS, 's.t');
    const whole = { whole: { sql: 'select * from s.t' } };
    for (const sql of [
      'select count(*) as n from TABLE t',
      "select id from TABLE t where day >= '2026-01-02' and price between 2 and 3 and ok = false",
      "select id from TABLE t where kind < 'a' or id in (3)",
      "select id from TABLE t where kind in ('a', 'b') and day = date '2026-01-01'",
      'select to_json(t) as j from TABLE t where id = 1',
      'select #2 as second from TABLE t where id = 2',
      'select id from TABLE t(kind, id) where kind = 1',
      'select n, t.id from range(4) r(n) left join TABLE t on t.id = n where t.price > 2 order by n',
      'select n, t.id from range(4) r(n) left join TABLE t on t.id = n where t.price is null order by n',
      'select n, t.id from range(4) r(n) asof join TABLE t on n >= t.id where t.id = 1 order by n',
      'select id, (select count(*) from TABLE) as n from TABLE t where id = 1',
      'select id + 1 as next from TABLE t where next = 2',
    ]) {
      const wanted = await rowsOf(warehouse, sql.replaceAll('TABLE', 'whole'), whole);
      expect(await rowsOf(warehouse, sql.replaceAll('TABLE', 's.t')), sql).toEqual(wanted);
    }
    await expect(rowsOf(warehouse, 'select prise from s.t')).rejects.toThrow(/price/);
  });

  test('from a model, neither the other columns nor the other rows are read', async () => {
    const warehouse = await open();
    await warehouse.load(ROWS, 's.t');
    const model =
      "select id, cast(kind as integer) as unused, cast(case when id = 1 then kind else '7' end as integer) as n from s.t";
    const view = { m: { model, into: 's.m', materialize: 'view' } };
    expect(await rowsOf(warehouse, 'select n from m where id = 2', view)).toEqual([{ n: 7 }]);
  });
});
