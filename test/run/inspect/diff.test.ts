import { expect, test } from 'vitest';
import { asMarkdown } from '../../../src/cli/output/difference.js';
import { diff } from '../../../src/run/inspect/diff.js';
import { withScope } from '../../../src/support/scope.js';
import { openWarehouse } from '../../../src/warehouse/open.js';
import { onBothWarehouses } from '../../support/warehouses.js';

onBothWarehouses((open) => {
  test('tables and files are compared exactly, by key or as multisets', async () => {
    const { url, sql, home, file } = await open();
    const table = (name, type, rows) =>
      `create table s.${name} (id integer, n ${type}, note text); insert into s.${name} values ${rows};`;
    await sql(`create schema s;
      ${table('a', 'bigint', "(1, 9007199254740993, null), (2, 5, '```'), (3, 1, 'gone')")}
      ${table('b', 'bigint', "(1, 9007199254740992, null), (2, 5, '```'), (4, null, '```')")}
      ${table('float', 'float8', '(1, 9007199254740992, null)')}
      ${table('twice', 'bigint', "(1, 1, ''), (1, 1, ''), (2, 1, '')")}
      ${table('other', 'bigint', "(1, 1, ''), (2, 1, ''), (2, 1, '')")}
      ${table('nulls', 'bigint', '(null, null, null)')}`);
    const compare = (a, b, key = []) =>
      withScope({}, () => {
        const warehouse = openWarehouse(url);
        return diff(warehouse, [a, b], { key, limit: 5 }).finally(() => warehouse.release());
      });

    const keyed = await compare('s.a', 's.b', ['id']);
    expect(keyed).toMatchObject({ isEqual: false, rows: { added: 1, removed: 1, changed: 1 } });
    expect(keyed.changedColumns).toEqual({ n: 1 });
    expect(keyed.samples.changed).toEqual([
      { key: { id: '1' }, before: { n: '9007199254740993' }, after: { n: '9007199254740992' } },
    ]);
    expect(asMarkdown(keyed)).toContain('````diff\n- id: "3"');
    expect((await compare('s.twice', 's.other')).rows).toMatchObject({ added: 1, removed: 1 });
    expect(await compare('s.a', 's.float', ['id'])).toMatchObject({
      columns: { retyped: [{ name: 'n' }] },
      rows: { changed: 1 },
    });
    expect((await compare('s.nulls', 's.nulls')).isEqual).toBe(true);
    await expect(compare('s.twice', 's.other', ['id'])).rejects.toThrow('s.twice repeats');
    await expect(compare('s.a', 's.other', ['id'])).rejects.toThrow('s.other repeats');
    await expect(compare('s.nulls', 's.nulls', ['id'])).rejects.toThrow('is null');
    const csv = home.path(file('id,n,more\n2,5,x\n3,2,y\n', 'csv'));
    expect(await compare('s.a', csv, ['id'])).toMatchObject({
      columns: { added: ['more'], removed: ['note'] },
      rows: { added: 0, removed: 1, changed: 1 },
    });
  });
});
