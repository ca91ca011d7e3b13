import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { differences, EVERY_TYPE } from '../../support/every-type.js';
import { ROOT } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';
import { hasPostgres, psql, useSharedPostgres } from '../../support/postgres.js';
import { PROGRAMS } from '../../support/programs.js';
import { findProgram } from '../../support/servers.js';

const [tap, target, csv] = [PROGRAMS.tapPostgres, PROGRAMS.targetPostgres, PROGRAMS.targetCsv].map(findProgram);

describe.skipIf(!hasPostgres || !tap || !target || !csv)('real Singer programs', () => {
  const server = useSharedPostgres();
  const login = (url: string) => ({
    host: '127.0.0.1',
    port: server.port,
    user: 'postgres',
    password: 'not-needed',
    database: new URL(url).pathname.slice(1),
  });

  test('tap-postgres gives the rows that extract does', async () => {
    const url = await server.database(EVERY_TYPE);
    const place = workplace();
    const steps = {
      tap: { singerTap: [tap], config: { ...login(url), filter_schemas: ['public'] }, streams: ['public-item'] },
      keep: { load: 'tapped.item', from: 'tap' },
      rows: { extract: 'select * from item', connection: url },
      copy: { load: 'extracted.item', from: 'rows' },
    };
    await place.run(steps);
    // The tap sends bytes as hexadecimal text, and a real as its digits.
    await place.query(`create view comparable as
      select * replace (unhex(bytes) as bytes, cast(single as real) as single) from tapped.item`);
    expect(await differences(place, 'comparable', 'extracted.item')).toEqual([]);
  });

  test("an SDK tap's child stream keeps the rows of earlier runs", async () => {
    const place = workplace();
    const command = [join(dirname(tap), 'python'), join(ROOT, 'test/fixtures/singer/tap_orders.py')];
    const sync = (orders: number) => {
      place.write({ 'count.txt': String(orders) });
      return place.run({ tap: { singerTap: command, streams: ['orders', 'lines'] }, keep: { load: 's', from: 'tap' } });
    };
    for (const orders of [2, 3, 3]) await sync(orders);
    expect((await place.query('select id from s.lines order by id')).map(({ id }) => id)).toEqual([
      11, 12, 21, 22, 31, 32,
    ]);
  });

  test('target-postgres and target-csv get every digit', async () => {
    const url = await server.database();
    const place = workplace();
    await place.run({
      rows: {
        sql: `select 9007199254740993 as id, 12345678901234567.891 as price, 'é, "q"' as note, date '2024-02-29' as day`,
      },
      table: {
        singerTarget: [target],
        config: { ...login(url), default_target_schema: 'public' },
        from: 'rows',
        stream: 'item',
      },
      file: { singerTarget: [csv], config: { output_path: place.path('out') }, from: 'rows', stream: 'item' },
    });
    expect(await psql(url, 'select id, price, note, day::text from item')).toEqual([
      { id: '9007199254740993', price: '12345678901234567.891', note: 'é, "q"', day: '2024-02-29' },
    ]);
    expect(place.read('out/item.csv')).toContain('9007199254740993,12345678901234567.891,"é, ""q""",2024-02-29');
  });
});
