import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { folder } from '../../../support/folder.js';
import { hasPostgres, psql, usePostgres } from '../../../support/postgres.js';
import { message, warehouseAt } from '../../../support/warehouses.js';

const HISTORY = { mode: 'history', key: 'id', mappings: { doc: { $: 't' } } };

describe.skipIf(!hasPostgres)('a PostgreSQL warehouse', () => {
  const server = usePostgres();
  const open = async () => warehouseAt(await server.database());
  const loginAs = (url: string, user: string) => url.replace('//postgres@', `//${user}:${user}-secret@`);

  test('a rebuilt table keeps its triggers and row policies, or is not rebuilt', async () => {
    const { load, sql, values } = await open();
    await load([{ id: 1, branch: 'east' }], 's.t');
    await sql(`
      create function s.noted() returns trigger language plpgsql as 'begin return new; end';
      create trigger noting before update on s.t for each row execute function s.noted();
      alter table s.t enable row level security;
      create policy eastern on s.t using (branch = 'east')`);
    await load([{ id: 2, branch: 'west' }], 's.t', {}, { fullRefresh: true });
    await expect(load([{ id: 3 }], 's.t', {}, { fullRefresh: true })).rejects.toThrow('create policy eastern');
    const kept = `
      select id, relrowsecurity, tgname, polname
      from s.t, pg_class join pg_trigger on tgrelid = pg_class.oid join pg_policy on polrelid = pg_class.oid
      where pg_class.oid = 's.t'::regclass`;
    expect(await values(kept)).toEqual([[2, true, 'noting', 'eastern']]);
  });

  test('holds every type exactly, and gives it back to a step', async () => {
    const { run, url, home } = await open();
    const values = [
      ["''", ''],
      ["'\\.'", '\\.'],
      ["'a' || chr(13) || chr(10) || '\"b'", 'a\r\n"b'],
      ['null::text', null],
      ["'\\x00\\xFF'::blob", '\\x00ff'],
      ['170141183460469231731687303715884105727::hugeint', '170141183460469231731687303715884105727'],
      ['0.10::decimal(2,2)', '0.10'],
      ["'-inf'::double", '-Infinity'],
      ['0.1::float', '0.1'],
      ["date '0044-03-15 (BC)'", '0044-03-15 BC'],
      ["timestamp '0044-03-15 (BC) 01:02:03.000004'", '0044-03-15 01:02:03.000004 BC'],
      ["timestamp_ns '2024-01-02 03:04:05.123456789'", '2024-01-02 03:04:05.123456789'],
      ["interval '-1 day' + interval '2 hours'", '-1 days +02:00:00'],
      ["[{'a': 1.5}]", '[{"a": 1.5}]'],
    ];
    await run({
      rows: { sql: `select ${values.map(([sql], index) => `${sql} as c${index}`).join(', ')}` },
      keep: { load: 's.x', from: 'rows' },
      back: { sql: 'select c4, c6 from s.x' },
      out: { write: 'out.jsonl', from: 'back' },
    });
    const [row] = await psql(url, `select ${values.map((_, index) => `c${index}::text`).join(', ')} from s.x`);
    expect(Object.values(row)).toEqual(values.map(([, text]) => text));
    expect(JSON.parse(home.read('out.jsonl'))).toEqual({ c4: 'AP8=', c6: 0.1 });
  });

  test('stores a NUL as its symbol and counts it, and a repeat changes nothing', async () => {
    const { load, values, warnings } = await open();
    const rows = [{ id: 'k\0', t: 'a\0b', u: 'a\\u0000b', doc: { 'k\0': 'c\0', w: 'a\\u0000b' } }];
    for (const _ of [1, 2]) await load(rows, 's.x', HISTORY);
    expect(await values('select id, t, u, doc from s.x__')).toEqual([
      ['k␀', 'a␀b', 'a\\u0000b', { 'k␀': 'c␀', w: 'a\\u0000b' }],
    ]);
    expect(await values('select k_, w from s.x__t__')).toEqual([['c␀', 'a\\u0000b']]);
    expect(warnings).toContainEqual(expect.stringContaining('4 NUL characters'));
  });

  test('warns where jsonb drops the value of a repeated key', async () => {
    const { load, feed, warnings } = await open();
    await load('{"doc":{"a":1,"b":{"a":2}}}\n{"doc":{"b":{"a":2},"a":1}}\n', 's.y');
    expect(warnings).toEqual([]);
    await load('{"doc":{"a":1}}\n{"doc":[{"b":{"a":1,"a":2}}]}\n{"doc":{"a":1,"\\u0061":2}}\n', 's.y');
    await feed([message('c', 1, { id: 1, doc: '{"a":1,"a":2}' })]);
    expect(warnings).toEqual([
      expect.stringContaining('same key twice in 2 rows, first in record 2'),
      expect.stringContaining('same key twice in 1 row'),
    ]);
  });

  test('keeps long names apart', async () => {
    const { load, values } = await open();
    const long = 'é'.repeat(32);
    for (const end of ['a', 'b', 'a']) await load([{ id: 1, doc: { end } }], `s.${long}${end}`, HISTORY);
    const tables = (await values('select table_name from metadb.table_update')).flat();
    expect(new Set(tables).size).toBe(4);
    for (const table of tables) expect(await values(`select count(*) from s."${table}__"`)).toEqual([[1]]);
  });

  test("keeps users' views, grants and indexes through a type change and a rebuild", async () => {
    const { load, sql, values, url } = await open();
    await load([{ id: 1, v: 1 }], 's.x');
    await sql(`
      create user ines with password 'ines-secret';
      create index by_v on s.x (v);
      create view s.near as select * from s.x;
      create materialized view s.far as select v from s.near;
      alter view s.near owner to ines;
      grant usage on schema s to ines;
      grant select on s.x, s.far to ines`);
    for (const [v, options] of [
      ['007', {}],
      [2.5, { fullRefresh: true }],
    ]) {
      await load([{ id: 1, v }], 's.x', {}, options);
      for (const table of ['x', 'near', 'far'])
        expect(await psql(loginAs(url, 'ines'), `select v from s.${table}`)).toEqual([{ v: `${v}` }]);
      expect(await values("select indexname from pg_indexes where schemaname = 's'")).toEqual([['by_v']]);
    }
    await expect(load([{ id: 2 }], 's.x', {}, { fullRefresh: true })).rejects.toThrow(
      'the view s.near would no longer work',
    );
    expect(await values('select v from s.near')).toEqual([[2.5]]);
  });

  test('reads no closed versions for current rows, and scans nothing for a small update', async () => {
    const { load, values } = await open();
    const rows = (n, count) => Array.from({ length: count }, (_, id) => ({ id, doc: { n } }));
    for (const n of [1, 2]) await load(rows(n, 20_000), 's.x', HISTORY);
    expect((await values('explain select * from s.x')).join()).not.toContain('closed_');
    const count = async () =>
      (
        await values(
          "select sum(seq_tup_read), sum(n_tup_ins) from pg_stat_user_tables where relname like 'closed%' or schemaname = 's'",
        )
      )[0];
    await expect.poll(async () => (await count())[1], { timeout: 30_000 }).toBe(120_000);
    const [before] = await count();
    await load(rows(3, 2), 's.x', HISTORY);
    await expect.poll(async () => (await count())[1], { timeout: 30_000 }).toBe(120_008);
    expect((await count())[0]).toBe(before);
  });

  test('loses and doubles nothing when the connection is cut in mid-load', async () => {
    const { url, values } = await open();
    let cuts = 0;
    const proxy = createServer((client) => {
      const upstream = connect(server.port, '127.0.0.1');
      for (const [from, to] of [
        [client, upstream],
        [upstream, client],
      ])
        from
          .on('error', () => {})
          .on('close', () => to.destroy())
          .pipe(to);
      client.on('data', () => client.bytesRead > 200_000 && cuts++ === 0 && client.destroy());
    });
    await new Promise((resolve) => proxy.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => void proxy.close());
    const { load } = warehouseAt(url.replace(`:${server.port}`, `:${proxy.address().port}`));
    const rows = Array.from({ length: 20_000 }, (_, id) => ({ id, text: 'x'.repeat(50) }));
    await load(rows, 's.x', { mode: 'append', retry: { attempts: 2, delay: '1ms' } });
    expect(cuts).toBeGreaterThan(0);
    expect(await values('select count(*), count(distinct id) as ids from s.x')).toEqual([[20_000, 20_000]]);
  });

  test('gives users workspaces, and source data only by grant', async () => {
    const { load, sql, url, run, home } = await open();
    const [celia, rosalind, lisa] = ['celia', 'rosalind', 'lisa'].map((user) => warehouseAt(loginAs(url, user)));
    for (const user of ['celia', 'rosalind', 'lisa'])
      await sql(`create user ${user} with password '${user}-secret', comment 'A reader';`);
    const item = '0b6f4c1e-5a52-4d0e-9a41-7c3d2e1f0a11';
    await load([{ id: 1, doc: { groupname: 'graduate' } }], 'library.patrongroup', { ...HISTORY, origin: 'west' });
    await load([{ id: 1, doc: { itemId: item, loanDate: '2023-05-06T07:08:09Z' } }], 'folio_circulation.loan', HISTORY);

    const share = "create table celia.westgroup as select * from library.patrongroup where __origin = 'west';";
    await expect(celia.sql(share)).rejects.toThrow('permission denied');
    await sql(
      'refresh inferred column types; grant access on table library.patrongroup to celia; grant access on all to lisa',
    );
    await celia.sql(share);
    await expect(celia.sql('select * from library.patrongroup__')).rejects.toThrow('permission denied');
    await expect(rosalind.sql('select * from celia.westgroup')).rejects.toThrow('permission denied');
    await celia.sql('grant usage on schema celia to rosalind; grant select on celia.westgroup to rosalind;');
    expect(await rosalind.values('select id from celia.westgroup')).toEqual([[1]]);

    await lisa.sql(`
      create function lisa.count_loans(start_date date default '2000-01-01', end_date date default '2050-01-01')
      returns table(item_id uuid, loan_count integer)
      as $$
        select item_id, count(*) as loan_count from folio_circulation.loan__t
        where start_date <= loan_date and loan_date < end_date group by item_id
      $$ language sql stable parallel safe;`);
    expect(
      await lisa.values("select * from lisa.count_loans(start_date => '2023-01-01', end_date => '2024-01-01');"),
    ).toEqual([[item, 1]]);
    expect(JSON.stringify(await lisa.sql('select * from mdblog()'))).not.toContain('-secret');

    home.write({
      'sql/runlist.txt': 'a.sql',
      'sql/a.sql': '--metadb:table a\ndrop table if exists a; create table a as select 1 as n;',
    });
    const derive = () => run({ build: { derive: 'sql', schema: 'report' } });
    await derive();
    await sql('grant access on table report.a to celia; drop table report.a');
    await derive();
    expect(await celia.values('select n from report.a')).toEqual([[1]]);
    await sql('revoke access on all from celia');
    await derive();
    await expect(celia.sql('select n from report.a')).rejects.toThrow('permission denied');
  });

  test('shows no password when a login is refused', async () => {
    const { run } = folder({ 'in.csv': 'a\n1\n' });
    const { code, stderr } = await run(
      'load',
      'in.csv',
      '--into',
      's.x',
      '--warehouse',
      server.url('postgres', 'nobody:hunter2x'),
    );
    expect([code, stderr.includes('refused the login'), stderr.includes('hunter2x')]).toEqual([1, true, false]);
  });
});
