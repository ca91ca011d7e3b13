import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { inSqlite } from '../../support/database-files.js';
import { folder, project } from '../../support/folder.js';
import { record, schema, state, tap } from '../../support/singer.js';
import { orders, warningsOf, withSource } from '../../support/state.js';
import { onBothWarehouses, warehouseAt } from '../../support/warehouses.js';

const keep = { load: 's.orders', from: 'orders' };
const STRICT = { strict: true };

onBothWarehouses((open) => {
  test('each value of a var that chooses rows has its own position, in the source or after it', async () => {
    const { run, app, ids } = withSource(await open());
    const steps = {
      orders: orders({ extract: 'select * from orders where branch = $branch' }),
      keep,
      all: orders(),
      some: { sql: 'select *, $day as day from "all" where branch = $branch' },
      keep_some: { load: 's.some', from: 'some' },
    };
    let day = 0;
    const sync = (branch) => run(steps, { vars: { branch, day: ++day }, ...STRICT });
    await sync('west');
    await sync('east');
    app("insert into orders values (4, 'west', 1), (5, 'east', 1)");
    expect((await sync('east')).steps.orders.rows).toBe(1);
    await sync('west');
    expect([await ids(), await ids('s."some"')]).toEqual(Array(2).fill([1, 2, 3, 4, 5]));
  });

  test('another query or database is refused until the tables are rebuilt', async () => {
    const { run, app, ids } = withSource(await open());
    await run({ orders: orders(), keep });
    await run({ orders: orders({ extract: 'select *\n  from orders -- all of them\n;' }), keep }, STRICT);
    const narrower = { orders: orders({ extract: 'select * from orders where amount > 10' }), keep };
    await expect(run(narrower)).rejects.toThrow('query or settings have changed');
    app("create table orders as select 1 as id, 'x' as branch, 0 as amount", 'other.db');
    await expect(run({ orders: orders({ connection: 'other.db' }), keep })).rejects.toThrow('for app.db, not other.db');
    await expect(run(narrower, { fullRefresh: true })).rejects.toThrow('would drop 1 row');
    expect(await ids()).toEqual([1, 2, 3]);
    await run(narrower, { fullRefresh: true, force: true });
    await run(narrower, STRICT);
    expect(await ids()).toEqual([2, 3]);
  });

  test('a renamed project or step goes on, and one that also changed does not append twice', async () => {
    const { run, app, ids } = withSource(await open());
    await run({ orders: orders(), keep });
    app("insert into orders values (4, 'west', 1)");
    await run({ orders: orders(), keep }, { name: 'moved', ...STRICT });
    await run({ sales: orders(), keep: { ...keep, from: 'sales' } }, { name: 'moved', ...STRICT });
    const changed = { orders: orders({ extract: 'select * from orders where id > 0' }), keep };
    await expect(run(changed, { name: 'other' })).rejects.toThrow('would append 4 rows that s.orders has already');
    expect(await ids()).toEqual([1, 2, 3, 4]);
  });

  test('a source without a position says that it appends to a filled table, unless a sibling filled it', async () => {
    const place = withSource(await open());
    await place.load([{ id: 9 }], 's.orders');
    expect(warningsOf(await place.run({ orders: orders(), keep }))).toContain('has no position');
    const side = (branch) => orders({ extract: `select * from orders where branch = '${branch}'` });
    const both = {
      east: side('east'),
      west: side('west'),
      a: { load: 's.all', from: 'east' },
      b: { load: 's.all', from: 'west' },
    };
    await place.run(both, STRICT);
    await place.run(both, { fullRefresh: true, force: true });
    await place.run(both, STRICT);
    expect(await place.ids('s."all"')).toEqual([1, 2, 3]);
  });

  test('a dropped table is filled again, and a table that would lack earlier rows is refused', async () => {
    const { run, sql, ids } = withSource(await open());
    await run({ orders: orders(), keep });
    await sql('drop table s.orders');
    await run({ orders: orders(), keep }, STRICT);
    expect(await ids()).toEqual([1, 2, 3]);
    const more = { orders: orders(), keep, copy: { load: 's.copy', from: 'orders' } };
    await expect(run(more)).rejects.toThrow('the load into s.copy is new');
    await run(more, { fullRefresh: true });
    expect([await ids(), await ids('s.copy')]).toEqual(Array(2).fill([1, 2, 3]));
    await sql('drop table s.copy');
    await expect(run(more)).rejects.toThrow('s.copy has been dropped');
  });

  test('a rebuild for one value of a var makes the others start again', async () => {
    const { run, ids } = withSource(await open());
    const steps = { orders: orders({ extract: 'select * from orders where branch = $branch', key: 'id' }), keep };
    for (const branch of ['east', 'west']) await run(steps, { vars: { branch } });
    await run(steps, { vars: { branch: 'west' }, fullRefresh: true, force: true });
    await run(steps, { vars: { branch: 'east' } });
    expect(await ids()).toEqual([1, 2, 3]);
  });

  test('a changed step between source and load, or a var in its values, gets a warning', async () => {
    const { run } = withSource(await open());
    const steps = (sql) => ({ orders: orders(), tidy: { sql }, keep: { ...keep, from: 'tidy' } });
    const scaled = steps('select id, amount * $rate as amount from orders');
    await run(scaled, { vars: { rate: 1 } });
    await expect(run(scaled, { vars: { rate: 2 }, ...STRICT })).rejects.toThrow('tidy has changed');
    expect(warningsOf(await run(steps('select id, amount from orders')))).toContain('applies only to new rows');
    await run(steps('select id, amount from orders'), STRICT);
  });
});

test("a tap's position outlasts a new password or batch size, but not another account", async () => {
  const { run, ids } = withSource(warehouseAt());
  const script = [schema(), record(1), state(1)];
  const steps = (config, more = {}) => ({
    tap: tap(script, { config: { script, ...config }, ...more }),
    keep: { load: 's', from: 'tap' },
  });
  await run(steps({ account: 'a', api_key: 'first-key' }));
  await run(steps({ account: 'a', api_key: 'second-key' }, { batchSize: 5 }), STRICT);
  await expect(run(steps({ account: 'b' }))).rejects.toThrow('no longer holds');
  expect(await ids('s.t')).toEqual([1]);
});

test('rowsmith state lists, moves and resets positions, also in a copy of the folder', async () => {
  const place = folder(project({ orders: orders({ key: 'id' }), keep }));
  inSqlite(place.path('app.db'), 'create table orders (id integer); insert into orders values (1), (2), (3)');
  expect((await place.ok('state')).stderr).toContain('no source has a position');
  expect(place.has('warehouse.duckdb')).toBe(false);
  await place.ok('run');
  const copy = folder();
  cpSync(place.path(), copy.path(), { recursive: true });
  const rowsRead = async () => JSON.parse((await copy.ok('run', '--json', '--strict')).stdout).steps.orders.rows;
  expect((await copy.ok('state')).stdout).toMatch(/test\/orders +app.db +id = 3 +s.orders/);

  copy.write(project({ orders: orders({ extract: 'select id, 1 as n from orders', key: 'id' }), keep }));
  expect((await copy.run('run')).stderr).toContain('rowsmith state move orders');
  await copy.ok('state', 'move', 'orders');
  expect(await rowsRead()).toBe(0);
  await copy.ok('state', 'move', 'orders', '--value', '2');
  expect(await rowsRead()).toBe(2);
  await copy.ok('state', 'reset', 'orders');
  expect(JSON.parse((await copy.ok('state', '--json')).stdout)).toEqual([]);
  expect(await rowsRead()).toBe(3);
  expect((await copy.run('state', 'reset', 'ordres')).stderr).toContain('Did you mean "orders"?');
});
