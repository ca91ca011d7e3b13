import { describe, expect, test } from 'vitest';
import { hasPostgres, psql, useSharedPostgres } from '../../../support/postgres.js';
import { warehouseAt } from '../../../support/warehouses.js';

describe.skipIf(!hasPostgres)("PostgreSQL's columns", () => {
  const server = useSharedPostgres();
  const DOMAINS = 'create domain cents as numeric(9,2); create domain price as cents; create domain day as date';

  /** A user's table with one row, and a way to load `value`, which is SQL, into it. */
  async function tableOf(type: string) {
    const url = await server.database(
      `${DOMAINS}; create table t (id int, v ${type}); create view seen as table t; insert into t values (1)`,
    );
    const { run } = warehouseAt(url);
    const load = (value: string, mode = 'merge') =>
      run({
        rows: { sql: `select 1 as id, ${value} as v` },
        keep: { load: 'public.t', from: 'rows', mode, key: ['id'] },
      });
    const stored = async () =>
      (
        await psql(
          url,
          `set timezone = 'UTC'; select v::text, format_type(atttypid, atttypmod) as type from seen, pg_attribute where attrelid = 't'::regclass and attname = 'v'`,
        )
      )[0];
    return { load, stored };
  }

  test.each([
    ['timestamp(0)', "timestamp '2024-12-31 23:59:59'", "timestamp '2024-12-31 23:59:59.6'", '2024-12-31 23:59:59.6'],
    [
      'timestamptz(3)',
      "timestamptz '2024-01-01 00:00:00.001'",
      "timestamptz '2024-01-01 00:00:00.0015'",
      '2024-01-01 00:00:00.0015+00',
    ],
    ['time(0)', "time '10:00:00'", "time '10:00:00.5'", '10:00:00.5'],
    ['interval day', "interval '1 day'", "interval '1 day 2 hours'", '1 day 02:00:00'],
    ['varchar(2)', "'ab'", "'ab  '", 'ab  '],
    ['char(4)', "'ab'", "'ab '", 'ab '],
    ['name', "'ab'", "repeat('a', 70)", 'a'.repeat(70)],
  ])('%s stays while the values fit, and widens for one that does not', async (type, fitting, finer, kept) => {
    const { load, stored } = await tableOf(type);
    const before = (await stored()).type;
    await load(fitting, 'replace');
    expect((await stored()).type).toBe(before);
    await load(finer);
    expect((await stored()).v).toBe(kept);
  });

  test.each([
    ['money', '1.50', '1.005'],
    ['price', '1.50', '1.005'],
    ['day', "date '2024-01-01'", "timestamp '2024-01-01 10:00:00'"],
    ['numeric(9,2)[]', "'{1.50}'", "'{1.005}'"],
  ])('%s refuses a value that it would round', async (type, fitting, finer) => {
    const { load, stored } = await tableOf(type);
    await load(fitting, 'replace');
    const before = await stored();
    await expect(load(finer, 'replace')).rejects.toThrow('would round or cut');
    expect(await stored()).toEqual(before);
  });

  test.each(['replace', 'merge', 'history'])(
    'the names of system columns gain an underscore, in mode %s',
    async (mode) => {
      const { load, sql, warnings } = warehouseAt(await server.database());
      for (const xmax of [3, 4])
        await load([{ xmin: 1, xmax, parts: [{ ctid: xmax }] }], 's.box', { mode, key: ['xmin'], normalize: true });
      expect(await sql('select xmin_, xmax_, ctid_ from s.box, s.box__parts')).toEqual([
        { xmin_: 1, xmax_: 4, ctid_: 4 },
      ]);
      expect(warnings).toContain('"xmin" is stored as column "xmin_" of s.box'.concat(mode === 'history' ? '__' : ''));
    },
  );
});
