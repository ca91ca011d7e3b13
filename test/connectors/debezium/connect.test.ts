import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFailed, onTestFinished, test } from 'vitest';
import { differences, EVERY_COLUMN, EVERY_TYPE, everyValue } from '../../support/every-type.js';
import { project, until } from '../../support/folder.js';
import { hasBroker, useBroker, useConnect } from '../../support/kafka-real.js';
import { hasMariadb, useMariadb } from '../../support/mariadb.js';
import { workplace } from '../../support/pipeline.js';
import { hasPostgres, psql, usePostgres } from '../../support/postgres.js';

const PATIENCE = { timeout: 200_000, interval: 500 };

describe.skipIf(!hasBroker || !hasPostgres || !hasMariadb)('Debezium on Kafka Connect', () => {
  const postgres = usePostgres({ max_wal_senders: '20' });
  const mariadb = useMariadb(['--log-bin=binlog', '--binlog-format=ROW', '--server-id=1']);
  const broker = useBroker();
  // It never saves an offset in time, so once killed it sends every change again.
  const connect = useConnect(broker, { 'offset.flush.interval.ms': 3_600_000 });

  const fromPostgres = (url: string, name: string, more = {}) => ({
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'database.hostname': '127.0.0.1',
    'database.port': postgres.port,
    'database.user': 'postgres',
    'database.password': 'not-needed',
    'database.dbname': new URL(url).pathname.slice(1),
    'plugin.name': 'pgoutput',
    'slot.name': name,
    'publication.name': name,
    'poll.interval.ms': 100,
    ...more,
  });

  async function start(name: string, config) {
    onTestFailed(() =>
      console.error(
        connect.service
          .log()
          .split('\n')
          .filter((line) => /ERROR|Exception/.test(line))
          .slice(-40)
          .join('\n'),
      ),
    );
    await connect.add(name, config);
    onTestFinished(() => connect.remove(name));
  }

  const steps = (name: string, more = {}) => ({
    feed: { changes: `kafka://${broker.address()}`, topics: `${name}.*`, ...more },
    keep: { load: name, from: 'feed' },
  });

  /** Runs the steps until a query gives these rows. */
  const arrives = (place, pipeline, query: string, rows) =>
    expect.poll(() => place.run(pipeline).then(() => place.query(query)), PATIENCE).toEqual(rows);

  const TIMES = ['day', 'clock', 'local'];

  test.each([
    ['precise', { 'heartbeat.interval.ms': 200, 'provide.transaction.metadata': true }, EVERY_COLUMN],
    ['iso', { 'time.precision.mode': 'isostring', 'decimal.handling.mode': 'string' }, EVERY_COLUMN],
    ['micros', { 'time.precision.mode': 'microseconds', 'decimal.handling.mode': 'double' }, [...TIMES, 'instant']],
    ['millis', { 'time.precision.mode': 'connect' }, ['day', 'instant']],
    [
      'flat',
      {
        transforms: 'flatten',
        'transforms.flatten.type': 'io.debezium.transforms.ExtractNewRecordState',
        'transforms.flatten.delete.tombstone.handling.mode': 'tombstone',
      },
      EVERY_COLUMN,
    ],
    [
      'routed',
      {
        transforms: 'route',
        'transforms.route.type': 'io.debezium.transforms.ByLogicalTableRouter',
        'transforms.route.topic.regex': 'routed\\.public\\..*',
        'transforms.route.topic.replacement': 'routed.all',
        ...Object.fromEntries(
          ['key', 'value'].flatMap((part) => [
            [`${part}.converter`, 'org.apache.kafka.connect.json.JsonConverter'],
            [`${part}.converter.schemas.enable`, false],
          ]),
        ),
      },
      ['flag', 'small', 'whole', 'big', 'note', 'code', 'mood'],
    ],
  ])('the %s setup gives the rows that extract and replication do', async (name, config, columns) => {
    const url = await postgres.database(EVERY_TYPE);
    const place = workplace();
    const direct = { wal: { changes: url, tables: 'item' }, logged: { load: 'logged', from: 'wal' } };
    await place.run(direct);
    await start(name, fromPostgres(url, name, config));
    await arrives(place, steps(name), `select count(*) n from ${name}.item`, [{ n: 4 }]);
    await psql(url, `${everyValue(10)} update item set note = 'changed' where id = 1; delete from item where id = 4`);
    await arrives(place, steps(name), `select count(*) n, count(*) filter (id = 4) gone from ${name}.item`, [
      { n: 7, gone: 0 },
    ]);

    await place.run({
      ...direct,
      rows: { extract: 'select * from item', connection: url },
      copy: { load: 'extracted.item', from: 'rows' },
    });
    expect(await differences(place, 'logged.item', 'extracted.item')).toEqual([]);
    expect(await differences(place, `${name}.item`, 'extracted.item', columns)).toEqual([]);
  });

  test.each(['adaptive', 'connect', 'isostring'])('infinite times arrive in the %s mode', async (mode) => {
    const rows = (base: number) =>
      ['infinity', '-infinity'].map((time, id) => ({ id: base + id, day: time, local: time, instant: time }));
    const insert = (base: number) =>
      `insert into item values ${rows(base).map((row) => `('${Object.values(row).join("', '")}')`)}`;
    const url = await postgres.database(
      `create table item (id int primary key, day date, local timestamp, instant timestamptz); ${insert(0)}`,
    );
    const [place, name] = [workplace(), `far_${mode}`];
    const query = `select id, day, local, instant from ${name}.item order by id`;
    await start(name, fromPostgres(url, name, { 'time.precision.mode': mode }));
    await arrives(place, steps(name), query, rows(0));
    await psql(url, insert(10));
    await arrives(place, steps(name), query, [...rows(0), ...rows(10)]);
  });

  test("MariaDB's changes arrive, with times of any length", async () => {
    const database = await mariadb.database(`
      create table item (id int primary key, span time(6), price decimal(30,10), seen datetime(6), note text);
      insert into item values (1, '37:30:00', 12345678901234567890.0123456789, '2024-03-01 10:00:00.000001', 'é😀');
      create user debezium identified by 'a-test-password'; grant all on *.* to debezium`);
    await start('maria', {
      'connector.class': 'io.debezium.connector.mariadb.MariaDbConnector',
      'database.hostname': '127.0.0.1',
      'database.port': mariadb.port,
      'database.user': 'debezium',
      'database.password': 'a-test-password',
      'database.ssl.mode': 'disable',
      'database.server.id': 2,
      'database.include.list': database,
      'schema.history.internal': 'io.debezium.relational.history.MemorySchemaHistory',
    });
    // The topic that has just the prefix for a name carries the changes of schema.
    const [place, pipeline] = [workplace(), steps('maria', { topics: 'maria*' })];
    const query = 'select id, span, cast(price as varchar) price, seen, note from maria.item order by id';
    const row = {
      id: 1,
      span: '37:30:00',
      price: '12345678901234567890.0123456789',
      seen: '2024-03-01T10:00:00.000001',
      note: 'é😀',
    };
    await arrives(place, pipeline, query, [row]);
    await mariadb.run(`alter table item add more int; update item set id = 2, span = '-01:00:00.5'`, database);
    await arrives(place, pipeline, query, [{ ...row, id: 2, span: '-01:00:00.5' }]);
  });

  test('a resync around an incremental snapshot closes a row whose delete was never sent', async () => {
    const url =
      await postgres.database(`create table item (id int primary key); insert into item select generate_series(1, 9);
      create table signal (id varchar(99) primary key, type varchar(32), data varchar(2048))`);
    await start(
      'again',
      fromPostgres(url, 'again', { 'signal.data.collection': 'public.signal', 'skipped.operations': 'd' }),
    );
    const pipeline = steps('again', { topics: 'again.public.item' });
    const place = workplace(project(pipeline));
    await arrives(place, pipeline, 'select count(*) n from again.item', [{ n: 9 }]);
    await place.ok('sync', 'feed');
    await psql(
      url,
      `delete from item where id = 5; insert into signal values ('1', 'execute-snapshot', '{"data-collections": ["public.item"]}')`,
    );
    await arrives(place, pipeline, 'select count(distinct id) n from rowsmith.resync_match', [{ n: 8 }]);
    await place.ok('endsync', 'feed');
    expect(await place.query('select id from again.item__ where not __current')).toEqual([{ id: 5 }]);
  });

  test('with writers busy, killing the follower, Connect and the broker loses and doubles no version', async () => {
    const url = await postgres.database(
      'create table item (id int primary key, n int); insert into item select generate_series(1, 10), 0',
    );
    const config = fromPostgres(url, 'busy', { 'snapshot.mode': 'no_data' });
    await start('busy', config);
    const place = workplace(project(steps('busy')));
    let isWriting = true;
    onTestFinished(() => {
      isWriting = false;
    });
    await until(
      async () =>
        (
          await psql(
            url,
            `select from pg_replication_slots join pg_stat_replication on pid = active_pid where slot_name = 'busy' and state = 'streaming'`,
          )
        ).length > 0,
      120,
    );
    const writers = [0, 1].map(async (half) => {
      for (; isWriting; await sleep(200)) await psql(url, `update item set n = n + 1 where id % 2 = ${half}`);
    });
    const caughtUp = async () => {
      const [{ n }] = await psql(url, 'select min(n) + 1 as n from item');
      await expect
        .poll(async () => (await place.query('select min(n) n from busy.item'))[0].n, PATIENCE)
        .toBeGreaterThanOrEqual(n);
    };
    await until(() => place.run(steps('busy')), 120);

    let follower = place.start('run', '--follow');
    await caughtUp();
    follower.child.kill('SIGKILL');
    await follower.done;
    follower = place.start('run', '--follow');
    await connect.service.kill();
    await connect.service.start();
    await connect.add('busy', config);
    await caughtUp();
    await broker.service.kill();
    await broker.service.start();
    await caughtUp();
    isWriting = false;
    await Promise.all(writers);

    const expected = await psql(url, 'select id, n from item order by id');
    await expect.poll(() => place.query('select id, n from busy.item order by id'), PATIENCE).toEqual(expected);
    follower.child.kill('SIGINT');
    await follower.done;
    const versions =
      'select id, count(*) n from busy.item__ group by id having count(*) = count(distinct n) order by id';
    expect(await place.query(versions)).toEqual(expected);
    const sent = broker.kcat(['-C', '-t', 'busy.public.item', '-e', '-q', '-f', '.']).length;
    expect(sent).toBeGreaterThan(expected.reduce((sum, { n }) => sum + n, 0));
  }, 600_000);
});
