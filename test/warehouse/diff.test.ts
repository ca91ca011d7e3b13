import { expect, test } from 'vitest';
import { diff } from '../../src/run/inspect/diff.js';
import { withScope } from '../../src/support/scope.js';
import { openWarehouse } from '../../src/warehouse/open.js';
import { onBothWarehouses } from '../support/warehouses.js';

onBothWarehouses((open, isPostgres) => {
  test('values that only a cast or the database would call equal are different', async () => {
    const { home, url, sql } = await open();
    await sql(`create schema s;
      create table s.sums as select id, cast(v as decimal(38,2)) as v from (values (1, 5.10), (2, -0.5), (3, 100)) as t(id, v);
      create table s.fine as select id, cast(v as decimal(9,3)) as v from (values (1, 5.104), (2, -0.5), (3, 100)) as t(id, v);
      create table s.month as select interval '1 month' as span;
      create table s.days as select interval '30 days' as span`);
    home.write({ 'fine.csv': 'id,v\n1,5.104\n2,-0.5\n3,100\n' });
    const rowsOf = (names, key = []) =>
      withScope({}, async () => {
        const warehouse = openWarehouse(url);
        return (await diff(warehouse, names, { key, limit: 1 }).finally(() => warehouse.release())).rows;
      });
    for (const other of ['s.fine', home.path('fine.csv')]) {
      expect(await rowsOf(['s.sums', other])).toMatchObject({ added: 1, removed: 1 });
      expect(await rowsOf(['s.sums', other], ['id'])).toMatchObject({ added: 0, removed: 0, changed: 1 });
    }
    home.write({ 'upper.csv': 'ID,V\n1,5.104\n2,-0.5\n3,101\n' });
    expect(await rowsOf(['s.fine', home.path('upper.csv')], ['id'])).toMatchObject({ added: 0, changed: 1 });
    expect(await rowsOf(['s.month', 's.days'])).toMatchObject({ added: 1, removed: 1 });
    if (isPostgres) await sql('create extension citext');
    for (const [name, word] of [
      ['lower', 'a'],
      ['upper', 'A'],
    ])
      await sql(
        `create table s.${name} (id integer, word ${isPostgres ? 'citext' : 'text collate nocase'}); insert into s.${name} values (1, '${word}')`,
      );
    expect(await rowsOf(['s.lower', 's.upper'])).toMatchObject({ added: 1, removed: 1 });
    expect(await rowsOf(['s.lower', 's.upper'], ['id'])).toMatchObject({ changed: 1 });
  });
});
