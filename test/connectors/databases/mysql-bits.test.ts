import { runStep } from 'rowsmith/testing';
import { beforeAll, describe, expect, test } from 'vitest';
import { hasMariadb, useMariadb } from '../../support/mariadb.js';

describe.skipIf(!hasMariadb)('a computed BIT keeps its number', () => {
  const server = useMariadb();
  let connection = '';
  // 49 is the byte of the digit 1, and 13877 is those of 65.
  const ROWS = [
    { flag: 0, small: 1, digit: 49, wide: 13877, mask: 65 },
    { flag: 1, small: 7, digit: 55, wide: 13878, mask: 200 },
    { flag: null, small: null, digit: null, wide: null, mask: null },
  ];
  beforeAll(async () => {
    const values = ROWS.map((row, id) => `(${id}, ${Object.values(row).map(String).join()})`).join();
    const table = 'item (id int, flag bit(1), small bit(8), digit bit(8), wide bit(16), mask bit(64))';
    connection = server.url(await server.database(`create table ${table}; insert into item values ${values}`));
  });
  const each = (form: string) =>
    Object.keys(ROWS[0])
      .map((name) => `${form.replaceAll('?', name)} as ${name}`)
      .join();

  test.each([
    `select ${each('?')} from item`,
    `select ${each('coalesce(?, ?)')} from item order by id`,
    `select ${each('if(id >= 0, ?, ?)')} from item`,
    `select ${each('(select max(?) from item as other where other.id = item.id)')} from item`,
    `select ${each('max(?)')} from item group by id`,
    `select distinct ${each('greatest(?, ?)')} from item`,
    `select ${each('first_value(?) over (partition by id)')} from item order by id`,
    `select ${each('?')} from item where id = 0 union all select ${each('?')} from item where id > 0`,
  ])('%#', async (extract) => {
    expect(await runStep({ extract, connection })).toMatchObject({ rows: ROWS, warnings: [] });
  });
});
