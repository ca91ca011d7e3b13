import mysql from 'mysql2/promise';
import pg from 'pg';
import { transformer } from 'rowsmith';
import { describe, expect, onTestFinished, test } from 'vitest';
import { workplace } from '../../support/pipeline.js';
import { hasPostgres, psql } from '../../support/postgres.js';
import { cases, randomFrom, SEED } from '../../support/random.js';
import { useSources } from '../../support/sources.js';

const { SOURCES, available, mariadb } = useSources();

function mirroring(connection, step = {}, load = {}) {
  const place = workplace();
  const app = { extract: { tables: ['*'] }, connection, cursor: 'updated_at', ...step };
  const run = (options = {}) => place.run({ app, keep: { load: 'app', from: 'app', ...load } }, options);
  const values = async (sql) => (await place.query(sql)).map(Object.values);
  const tables = async () =>
    (await values("select table_name from duckdb_tables() where schema_name = 'app' order by 1")).flat();
  return { run, values, tables };
}

const SHOP = `
  create table orders (id int primary key, note varchar(20), updated_at timestamp null, deleted_at timestamp null);
  create table line (n int, order_id int, updated_at timestamp null, primary key (order_id, n));
  create table country (code varchar(2) primary key);
  create table log (note varchar(20), updated_at timestamp null);
  create table session (id int primary key);
  create view recent as select * from orders;
  insert into orders values (1, 'a', '2024-01-01 10:00:00', null), (2, 'b', '2024-01-02 10:00:00', null);
  insert into line values (1, 1, '2024-01-01 10:00:00'), (2, 1, '2024-01-01 10:00:00');
  insert into country values ('DE'), ('US');
  insert into log values ('x', '2024-01-01 10:00:00')`;

describe.each(available)('a mirror of %s', (kind) => {
  test('appends a row that came in below the cursor, once', async () => {
    const { connection, change } = await SOURCES[kind](SHOP);
    const { run, values } = mirroring(connection, { extract: { tables: 'line' } }, { mode: 'append' });
    await run();
    await change("delete from line where n = 1; insert into line values (3, 1, '2023-01-01 10:00:00')");
    await run();
    await run();
    expect(await values('select n from app.line order by n')).toEqual([[1], [2], [3]]);
  });

  test('follows updates, deletes, new columns and new tables', async () => {
    const { connection, change } = await SOURCES[kind](SHOP);
    const { run, values, tables } = mirroring(
      connection,
      { extract: { tables: '*', except: ['session'] } },
      { deleteWhen: 'deleted_at is not null' },
    );
    await run();
    expect(await tables()).toEqual(['country', 'line', 'log', 'orders']);
    await change(`
      update orders set note = 'c', updated_at = '2024-01-03 10:00:00' where id = 1;
      update orders set deleted_at = '2024-01-03 10:00:00', updated_at = '2024-01-03 10:00:00' where id = 2;
      update log set note = 'y', updated_at = '2024-01-03 10:00:00';
      delete from country where code = 'US';
      alter table line add column price int default 7;
      create table refund (id int primary key, updated_at timestamp null)`);
    await run();
    expect(await values('select id, note from app.orders')).toEqual([[1, 'c']]);
    expect(await values('select n, price from app.line order by n')).toEqual([
      [1, 7],
      [2, 7],
    ]);
    expect(await values('select (select list(code) from app.country), list(note) from app.log')).toEqual([
      [['DE'], ['y']],
    ]);
    expect(await tables()).toContain('refund');
    // Only the two tables that are read whole.
    expect((await run()).steps.keep.rows).toBe(2);
  });

  test.each(['7', 'null'])('follows a table whose own rowid is %s in every row', async (rowid) => {
    const { connection, change } = await SOURCES[kind](`
      create table t (id int primary key, ROWID int, updated_at int);
      insert into t values (1, ${rowid}, 1), (2, ${rowid}, 2)`);
    const { run, values } = mirroring(connection);
    await run();
    await change(`update t set updated_at = 3 where id = 1; insert into t values (3, ${rowid}, 2)`);
    await run();
    expect(await values('select * exclude (rowid) from app.t order by id')).toEqual([
      [1, 3],
      [2, 2],
      [3, 2],
    ]);
  });

  test('ends equal to its source, whatever is deleted and however it is read', async () => {
    const ids = Array.from({ length: 40 }, (_, index) => index + 1);
    const row = (id, day) => `('k${id}', ${id}, '2024-01-${day} 10:00:00')`;
    const { connection, change } = await SOURCES[kind](`
      create table t (code varchar(9), id int, updated_at timestamp null, primary key (id, code));
      insert into t values ${ids.map((id) => row(id, id === 40 ? 11 : 10))}`);
    const { run, values } = mirroring(connection);
    let kept = ids;
    const expectAfter = async (sql, gone, added = [], options = {}) => {
      await change(sql);
      await run(options);
      kept = [...kept.filter((id) => !gone.includes(id)), ...added].sort((a, b) => a - b);
      expect((await values('select id from app.t order by id')).flat(), sql).toEqual(kept);
    };
    await run();
    await expectAfter('delete from t where id = 1', [1]);
    await expectAfter(`delete from t where id = 2; insert into t values ${row(41, 12)}`, [2], [41]);
    await expectAfter("update t set id = 42, updated_at = '2024-01-13 10:00:00' where id = 3", [3], [42]);
    await expectAfter('delete from t where id = 42', [42]);
    // Each of these leaves the count as the new rows would explain it.
    await expectAfter(`delete from t where id = 39; insert into t values ${row(44, '01')}`, [39], [44]);
    await expectAfter(
      `update t set updated_at = '2024-01-14 10:00:00' where id = 6; insert into t values ${row(45, '01')}`,
      [],
      [45],
    );
    await expectAfter('delete from t where id = 4; alter table t add column note int', [4]);
    await expectAfter('delete from t where id = 5', [5], [], { fullRefresh: true });
    await expect(expectAfter('delete from t where id < 20', [])).rejects.toThrow('lacks 14 rows of 37 in app.t');
    await expectAfter('delete from t', kept, [], { force: true });
  });

  test('a row dated in the future does not stop the cursor', async () => {
    const { connection, change } = await SOURCES[kind](`
      create table t (id int primary key, updated_at ${kind === 'mariadb' ? 'datetime' : 'timestamp'});
      insert into t values (1, '2024-01-01 00:00:00'), (2, '2204-01-01 00:00:00')`);
    const { run, values } = mirroring(connection);
    await run();
    await change("insert into t values (3, '2024-06-01 00:00:00')");
    expect((await run()).steps.keep.rows).toBe(1);
    expect(await values('select count(*) from app.t')).toEqual([[3]]);
  });
});

test.each([
  ['a renamed key', { code: transformer((rows) => rows.rename({ id: 'n' })) }, {}, 9],
  ['a computed key', { code: transformer((rows) => rows.withColumn('id', 'id + 1')) }, {}, 10],
  ['another key', undefined, { key: 'other' }, 10],
  ['missing: keep', undefined, { mode: 'merge', missing: 'keep' }, 10],
])('after a delete, the copy with %s is left with the right rows', async (_, between, load, count) => {
  const rows = Array.from({ length: 10 }, (_, id) => `(${id}, ${id + 1}, ${id})`);
  const { connection, change } = await SOURCES.sqlite(
    `create table t (id int primary key, other int, v int); insert into t values ${rows}`,
  );
  const place = workplace();
  const steps = {
    app: { extract: { tables: '*' }, connection, cursor: 'v' },
    ...(between && { between: { ...between, from: 'app.t' } }),
    keep: { load: 's.t', from: between ? 'between' : 'app.t', ...load },
  };
  await place.run(steps);
  await change('delete from t where id = 4');
  await place.run(steps);
  expect(await place.query('select count(*) as n from s.t')).toEqual([{ n: count }]);
});

test('a small table may lose a few rows, but not all', async () => {
  const { connection, change } = await SOURCES.sqlite(
    'create table t (id int primary key, updated_at int); insert into t values (1, 1), (2, 2), (3, 3)',
  );
  const { run, values } = mirroring(connection, {}, { missing: 'delete' });
  await run();
  await change('insert into t values (4, 4)');
  await run();
  await change('delete from t where id = 1');
  await run();
  await change('delete from t');
  await expect(run()).rejects.toThrow('lacks 3 rows of 3');
  expect((await values('select id from app.t order by id')).flat()).toEqual([2, 3, 4]);
});

test('only the changed rows of a large table are given, unless too many keys have gone', async () => {
  const { connection, change } = await SOURCES.duckdb(
    'create table t (id int primary key, updated_at int); insert into t select range, range from range(3000)',
  );
  const { run, values } = mirroring(connection);
  const rowsAfter = (sql) => change(sql).then(async () => (await run()).steps.keep.rows);
  await run();
  expect(
    await rowsAfter(`update t set updated_at = 4000 where id < 500; delete from t where id between 500 and 509;
      insert into t select range, 4001 from range(3000, 3500); insert into t values (-1, 0)`),
  ).toBe(1001);
  expect(await rowsAfter('delete from t where id between 510 and 999; insert into t values (-2, 0)')).toBe(3002);
  expect(await values('select count(*), min(id) from app.t')).toEqual([[3002, -2]]);
});

describe('an append, once many keys have gone,', () => {
  const purged = async (count) => {
    const { connection, change } = await SOURCES.duckdb(
      `create table t (id int primary key, updated_at int); insert into t select range, range from range(${count})`,
    );
    const { run, values } = mirroring(connection, {}, { mode: 'append' });
    await run();
    await change(`delete from t where id % 3 = 1; insert into t values (-1, 0), (${count}, ${count})`);
    return {
      run,
      change,
      stored: async () => (await values('select count(*), count(distinct id), min(id) from app.t'))[0],
    };
  };

  test('gets each row that came in below the cursor, once', async () => {
    const { run, change, stored } = await purged(3000);
    await run({ strict: true });
    expect(await stored()).toEqual([3002, 3002, -1]);
    await change('insert into t select -range, 5 from range(2, 1002); update t set updated_at = 4000 where id = 0');
    await run({ strict: true });
    expect(await stored()).toEqual([4003, 4002, -1001]);
    await change('delete from t where id % 2 = 1');
    expect((await run({ strict: true })).steps.keep.rows).toBe(0);
  });

  test('stops until it is forced, if they are too many to list', async () => {
    const { run, stored } = await purged(100_001);
    await expect(run()).rejects.toThrow('t: too many keys have changed');
    expect(await stored()).toEqual([100_001, 100_001, 0]);
    await run({ force: true });
    await run({ strict: true });
    expect(await stored()).toEqual([100_002, 100_002, 0]);
  });
});

test('a large append takes many rows with random keys, and finds one below the cursor among them', async () => {
  const insert = (from, to) => `insert into t select md5(range::text), range from range(${from}, ${to})`;
  const { connection, change } = await SOURCES.duckdb(
    `create table t (id text primary key, updated_at int); ${insert(0, 100_001)}`,
  );
  const { run, values } = mirroring(connection, {}, { mode: 'append' });
  await run();
  await change(`${insert(100_001, 105_000)}; ${insert(-1, 0)}; delete from t where updated_at = 7`);
  await run({ strict: true });
  expect(await values('select count(*), count(distinct id) from app.t')).toEqual([[105_001, 105_001]]);
});

test('a large append takes many updates beside random keys, deletes and a row below the cursor', async () => {
  const insert = (from, to, at) => `insert into t select md5(range::text), ${at} from range(${from}, ${to})`;
  const { connection, change } = await SOURCES.duckdb(
    `create table t (id text primary key, updated_at int); ${insert(0, 100_010, 'range')}`,
  );
  const { run, values } = mirroring(connection, {}, { mode: 'append' });
  await run();
  await change(`delete from t where updated_at between 80000 and 80099;
    update t set updated_at = 200000 where updated_at < 70000; ${insert(100_010, 110_000, 200_000)}; ${insert(-1, 0, 5)}`);
  await run({ strict: true });
  expect(await values('select count(*), count(distinct id) from app.t')).toEqual([[180_001, 110_001]]);
});

test('an append does not take every key for new when their type changes', async () => {
  const { connection, change } = await SOURCES.sqlite(`
    create table t (id numeric primary key, updated_at int);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 5) insert into t select i, i from n`);
  const { run, values } = mirroring(connection, {}, { mode: 'append' });
  await run();
  await change('insert into t values (9000000000, 6)');
  await run();
  await change('insert into t values (0.5, 7)');
  await expect(run()).rejects.toThrow('too many keys have changed');
  expect(await values('select count(*) from app.t')).toEqual([[6]]);
});

test.skipIf(!available.includes('mariadb'))('invisible columns are mirrored', async () => {
  const { connection } = await SOURCES.mariadb(`
    create table t (id int auto_increment primary key invisible, updated_at int, note int invisible default 7);
    create table whole (id int, note int invisible default 8);
    insert into t values (5); insert into whole values (1)`);
  const { run, values } = mirroring(connection);
  await run();
  expect(await values('select t.id, t.note, whole.note as other from app.t, app.whole')).toEqual([[1, 7, 8]]);
});

test('a renamed column stops a mirror until it is forced', async () => {
  const { connection, change } = await SOURCES.sqlite(SHOP);
  const { run, values } = mirroring(connection, { cursor: undefined });
  await run();
  await change('alter table orders rename note to remark');
  await expect(run()).rejects.toThrow('main.orders no longer has "note", and now has "remark"');
  expect(await values('select note from app.orders order by id')).toEqual([['a'], ['b']]);
  await run({ force: true });
  await run();
  expect(await values('select remark from app.orders order by id')).toEqual([['a'], ['b']]);
});

test.each([
  [{ extract: { tables: 'order' } }, {}, 'has no table order'],
  [{ cursor: 'updated' }, {}, 'no table has the cursor'],
  [{}, { deleteWhen: 'deleted is not null' }, 'no such column'],
  [{ cursor: undefined }, { deleteWhen: 'deleted is not null' }, 'no such column'],
])('the slip in %j %j is named', async (step, load, message) => {
  await expect(mirroring((await SOURCES.sqlite(SHOP)).connection, step, load).run()).rejects.toThrow(message);
});

describe.skipIf(!hasPostgres)('on PostgreSQL', () => {
  test('partitions come with their table, and tables of one name are kept apart', async () => {
    const { connection } = await SOURCES.postgres(`
      create table "Doc" (id int primary key) partition by list (id); create table part partition of "Doc" default;
      create schema old; create table old."Doc" (id int); insert into "Doc" values (1)`);
    const { run, tables } = mirroring(connection, { cursor: undefined });
    await run();
    expect(await tables()).toEqual(['Doc', 'old_Doc']);
  });

  test('a value that no type here holds stops the run, which names its table', async () => {
    const { connection } = await SOURCES.postgres(`
      create table late (id int primary key, updated_at int, due timestamp); insert into late values (1, 1, '294276-01-01')`);
    await expect(mirroring(connection).run()).rejects.toThrow(/late: .*294276-01-01/);
  });

  test('a table with nothing new is still an output that a query can read', async () => {
    const { connection, change } = await SOURCES.postgres(SHOP);
    const place = workplace();
    const steps = {
      app: { extract: { tables: '*' }, connection, cursor: 'updated_at' },
      both: { sql: 'select id from app.orders union all select 10 * n from app.line' },
      keep: { load: 's.t', from: 'both' },
    };
    await place.run(steps);
    await change("insert into line values (3, 1, '2024-02-01')");
    await place.run(steps);
    expect((await place.query('select id from s.t order by id')).map(({ id }) => id)).toEqual([1, 2, 10, 20, 30]);
  });

  test('all tables are read at one moment, beside a writer that never stops', async () => {
    const { connection } = await SOURCES.postgres(
      ['a', 'b', 'c']
        .map((name) => `create table ${name} (id serial primary key, updated_at timestamptz default now())`)
        .join(';'),
    );
    const { run, values } = mirroring(connection);
    let isWriting = true;
    const writing = (async () => {
      while (isWriting)
        await psql(connection, ['a', 'b', 'c'].map((name) => `insert into ${name} default values`).join(';'));
    })();
    try {
      for (let round = 0; round < 3; round++) {
        await run();
        const [counts] = await values(
          'select (select count(*) from app.a) a, (select count(*) from app.b) b, count(*) from app.c',
        );
        expect(new Set(counts).size).toBe(1);
      }
    } finally {
      isWriting = false;
      await writing;
    }
  });
});

const SERVERS = [
  ['postgres', 'postgres'],
  ['mariadb', 'mariadb'],
  ['mariadb, for a user who cannot list transactions', 'mariadb'],
].filter(([, kind]) => available.includes(kind));

test.each(SERVERS)('on %s, rows that commit late all arrive, and once', async (title, kind) => {
  const random = randomFrom(SEED + title.length);
  const { connection } = await SOURCES[kind](
    kind === 'postgres'
      ? 'create table t (id serial primary key, updated_at timestamptz default now())'
      : 'create table t (id int auto_increment primary key, updated_at timestamp(6) default now(6))',
  );
  const connect = async () => {
    const client = kind === 'postgres' ? new pg.Client(connection) : await mysql.createConnection(connection);
    if (kind === 'postgres') await client.connect();
    onTestFinished(() => client.end());
    return { query: (sql) => client.query(sql), isOpen: false };
  };
  const [quick, ...slow] = [await connect(), await connect(), await connect()];
  if (title !== kind) await mariadb.run("create user reader@'%'; grant select on *.* to reader@'%'");
  const url = title === kind ? connection : connection.replace('root@', 'reader@');
  const place = workplace();
  const steps = {
    app: { extract: { tables: 't' }, connection: url, cursor: 'updated_at' },
    ids: { extract: 'select id from t', connection: url, cursor: 'id' },
    merged: { load: 'app', from: 'app' },
    appended: { load: 'log.t', from: 'ids' },
  };
  let rows = 0;
  const insert = (writer) => writer.query('insert into t (id) values (default)').then(() => rows++);
  for (let round = 0; round < cases(4); round++) {
    for (const [index, writer] of slow.entries()) {
      if (round > 0 || index > 0 ? random.chance(0.5) : true) {
        writer.isOpen = !writer.isOpen;
        await writer.query(writer.isOpen ? 'begin' : 'commit');
      }
      if (writer.isOpen && random.chance(round === 0 ? 1 : 0.6)) await insert(writer);
    }
    await insert(quick);
    await place.run(steps);
  }
  for (const writer of slow) await writer.query('commit');
  await place.run(steps);
  expect(await place.query('select (select count(*) from app.t) as merged, count(*) as appended from log.t')).toEqual([
    { merged: rows, appended: rows },
  ]);
});

test.skipIf(!available.includes('mariadb'))("a server's limit on results cuts no extract short", async () => {
  const { connection } = await SOURCES.mariadb('create table t (id int); insert into t values (1), (2), (3)');
  await mariadb.run('set global sql_select_limit = 2');
  onTestFinished(() => mariadb.run('set global sql_select_limit = default'));
  expect((await mirroring(connection, { cursor: undefined }).run()).steps.keep.rows).toBe(3);
});
