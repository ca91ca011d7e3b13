import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import avsc from 'avsc';
import { describe, expect, onTestFinished, test } from 'vitest';
import { folder, project, until } from '../../support/folder.js';
import { hasBroker, LOGIN, useBroker } from '../../support/kafka-real.js';
import { workplace } from '../../support/pipeline.js';
import { hasOpenssl, useCertificates } from '../../support/tls.js';

const change = (id: number, op = 'c', more = {}) => ({
  key: JSON.stringify({ id }),
  value: JSON.stringify({
    op,
    after: op === 'd' ? null : { id, ...more },
    source: { schema: 's', table: 'doc', ts_ms: 1 },
  }),
});
const range = (length: number) => Array.from({ length }, (_, index) => index + 1);

describe.skipIf(!hasBroker || !hasOpenssl)('a real Kafka broker', () => {
  const certificates = useCertificates();
  const broker = useBroker({ 'log.cleaner.backoff.ms': 200, 'auto.create.topics.enable': false }, certificates);

  const send = (topic: string, messages, ...flags: string[]) =>
    broker.kcat(
      ['-P', '-t', topic, '-K', '|', '-Z', ...flags],
      messages.map(({ key, value = '' }) => `${key}|${value}\n`).join(''),
    );

  function reading(topics: string, options = {}, protocol = 'PLAINTEXT') {
    const place = workplace();
    const feed = { changes: `kafka://${broker.address(protocol)}`, topics, ...options };
    const run = (settings = {}) => place.run({ feed, keep: { load: 's', from: 'feed' } }, settings);
    const ids = async (settings = {}) => {
      await run(settings);
      return (await place.query('select id from s.doc order by id')).map(({ id }) => id);
    };
    return { place, run, ids };
  }

  test('is read on from the stored offsets, and followed', async () => {
    await broker.topic('shop.users.doc');
    let time = 1_700_000_000_000;
    /** Each is `[op, id, n]`, and no op is a tombstone. */
    const sendChanges = (...changes) =>
      send(
        'shop.users.doc',
        changes.map(([op, id, n]) => {
          const source = { schema: 'diku_mod_users_storage', table: 'doc', ts_ms: time++ };
          return {
            key: JSON.stringify({ id }),
            value: op && JSON.stringify({ op, after: op === 'd' ? null : { id, n }, source }),
          };
        }),
      );
    const place = folder(
      project({
        feed: {
          changes: `kafka://${broker.address()}`,
          topics: 'shop.*',
          trim_schema_prefix: 'diku_',
          trim_module_names: true,
        },
        keep: { load: '*', from: 'feed' },
      }),
    );
    const history = async () =>
      (await place.query('select id, n, __current from users.doc__ order by id, __start')).map(Object.values);

    sendChanges(['c', 1, 1], ['c', 2, 1], ['u', 1, 2]);
    await place.ok('run');
    sendChanges(['d', 2], [undefined, 2]);
    expect(JSON.parse((await place.ok('run', '--json')).stdout).steps.feed.rows).toBe(1);
    const { child, done } = place.start('run', '--follow');
    sendChanges(['u', 1, 3]);
    await until(async () => (await history()).length === 4);
    child.kill('SIGINT');
    await done;
    expect(await history()).toEqual([
      [1, 1, false],
      [1, 2, false],
      [1, 3, true],
      [2, 1, false],
    ]);
  });

  test('is read with TLS and each kind of login, and a wrong password is named as such', async () => {
    await broker.topic('secure');
    send('secure', [change(1)]);
    const { ca, otherCa, client } = certificates;
    expect(await reading('secure', { tls: { ca, ...client } }, 'SSL').ids()).toEqual([1]);
    await expect(reading('secure', { tls: { ca: otherCa, ...client } }, 'SSL').ids()).rejects.toMatchObject({
      message: expect.stringContaining('certificate'),
      hint: expect.stringContaining('Check sasl, tls'),
    });
    const loggingIn = (sasl) => reading('secure', { tls: { ca }, sasl: { ...LOGIN, ...sasl } }, 'SASL_SSL').ids();
    for (const mechanism of ['plain', 'scram-sha-256', 'scram-sha-512'])
      expect(await loggingIn({ mechanism })).toEqual([1]);
    await expect(loggingIn({ password: 'another-password' })).rejects.toMatchObject({
      hint: expect.stringContaining('Check sasl'),
    });
  });

  test.each(['gzip', 'snappy', 'lz4', 'zstd'])(
    "gives %s, as Java's library and as librdkafka write it",
    async (codec) => {
      const messages = range(600).map((id) => change(id, 'c', { note: `${id} é`.repeat(100) }));
      await broker.topic(`${codec}.java`, { 'compression.type': codec });
      await broker.topic(`${codec}.native`);
      send(`${codec}.java`, messages.slice(0, 300));
      send(`${codec}.native`, messages.slice(300), '-z', codec);
      const { place, ids } = reading(`${codec}.*`);
      expect(await ids()).toEqual(range(600));
      expect(await place.query(`select id from s.doc where note <> repeat(id || ' é', 100)`)).toEqual([]);
    },
  );

  test('gives only committed messages, and those of an open transaction once it commits', async () => {
    await broker.topic('deals');
    const begin = async (transactionalId: string, id: number) => {
      const producer = broker.client().producer({ transactionalId });
      await producer.connect();
      onTestFinished(() => producer.disconnect());
      const transaction = await producer.transaction();
      await transaction.send({ topic: 'deals', messages: [change(id)] });
      return transaction;
    };
    const [first, second, third] = [await begin('a', 1), await begin('b', 2), await begin('c', 3)];
    await Promise.all([first.abort(), second.commit(), third.abort()]);
    const { ids } = reading('deals');
    await expect.poll(ids, { timeout: 60_000 }).toEqual([2]);
    const open = await begin('a', 4);
    send('deals', [change(5)]);
    expect(await ids()).toEqual([2]);
    await open.commit();
    await expect.poll(ids, { timeout: 60_000 }).toEqual([2, 4, 5]);
  });

  test('a delete that compaction has cut down to its tombstone closes the record', async () => {
    await broker.topic('compacted', { 'cleanup.policy': 'compact', 'segment.ms': 1, 'min.cleanable.dirty.ratio': 0 });
    send('compacted', [change(1), change(2)]);
    const { ids } = reading('compacted');
    await ids();
    send('compacted', [change(1, 'd'), { key: change(1).key }]);
    await until(() => {
      send('compacted', [change(3)]);
      return !broker.kcat(['-C', '-t', 'compacted', '-e', '-q']).includes('"op":"d"');
    }, 120);
    expect(await ids()).toEqual([2, 3]);
  });

  test.each([
    ['a partition that was empty', 'quiet.a', 1],
    ['a topic that has been made since', 'later.b', 0],
  ])('messages that expired in %s stop the run', async (_, topic, partition) => {
    const [prefix] = topic.split('.');
    await broker.topic(`${prefix}.a`, {}, 2);
    send(`${prefix}.a`, [change(1)], '-p', '0');
    const { ids } = reading(`${prefix}.*`);
    await ids();
    if (topic !== `${prefix}.a`) await broker.topic(topic);
    send(topic, [change(2), change(3)], '-p', `${partition}`);
    await broker.admin(async (admin) => {
      await admin.fetchTopicOffsets(topic);
      await admin.deleteTopicRecords({ topic, partitions: [{ partition, offset: '1' }] });
    });
    await expect(ids()).rejects.toThrow(`${topic}/${partition} no longer holds`);
    expect(await ids({ fullRefresh: true })).toEqual([1, 3]);
  });

  test("a message that was damaged on the broker's disk stops the run", async () => {
    await broker.topic('damaged');
    send('damaged', [change(1, 'c', { note: 'paid 100' })]);
    const log = join(broker.folder, 'data/damaged-0', `${'0'.repeat(20)}.log`);
    writeFileSync(log, readFileSync(log, 'latin1').replace('paid 100', 'paid 900'), { encoding: 'latin1', flag: 'r+' });
    await expect(reading('damaged').run()).rejects.toThrow('damaged/0 at offset 0 does not match its checksum');
  });

  test("a topic's id is stored as Kafka writes it", async () => {
    await broker.topic('known');
    send('known', [change(1)]);
    const { place, run } = reading('known');
    await run();
    const [, id] = /topic_id: (\S+)/.exec(readFileSync(join(broker.folder, 'data/known-0/partition.metadata'), 'utf8'));
    expect(JSON.stringify(await place.query('select value from rowsmith.position'))).toContain(id);
  });

  test('a topic that was made anew is noticed, though it has grown past the offset', async () => {
    await broker.topic('anew');
    send('anew', [change(1)]);
    const { ids } = reading('anew');
    await ids();
    await broker.admin((admin) => admin.deleteTopics({ topics: ['anew'], timeout: 60_000 }));
    await broker.topic('anew');
    send('anew', [change(2), change(3)]);
    await expect(ids()).rejects.toThrow('the topic anew has been made anew');
  });

  test('Avro is read exactly, by the schemas of a registry', async () => {
    const optional = (name, type) => ({ name, type: ['null', type], default: null });
    const record = (name, fields) => ({ type: 'record', name, namespace: 'shop.s.doc', fields });
    const id = { name: 'id', type: { type: 'int', 'connect.type': 'int16' } };
    const decimal = { 'connect.name': 'org.apache.kafka.connect.data.Decimal', 'connect.parameters': { scale: '2' } };
    const row = record('Value', [
      id,
      optional('price', { type: 'bytes', logicalType: 'decimal', ...decimal }),
      optional('seen', { type: 'long', 'connect.name': 'io.debezium.time.MicroTimestamp' }),
      { name: 'big', type: 'long' },
      { name: 'count', type: ['long', 'null'], default: 0 },
    ]);
    const source = record('Source', [
      optional('schema', 'string'),
      optional('table', 'string'),
      optional('ts_ms', 'long'),
    ]);
    const schemas = [
      record('Key', [id]),
      record('Envelope', [
        optional('before', row),
        optional('after', 'Value'),
        optional('source', source),
        optional('op', 'string'),
      ]),
    ];
    const long = avsc.types.LongType.__with({
      fromBuffer: (bytes) => bytes.readBigInt64LE(),
      toBuffer: (value) => Buffer.from(new BigInt64Array([BigInt(value)]).buffer),
      fromJSON: Number,
      toJSON: Number,
      isValid: (value) => value !== null,
      compare: () => 0,
    });
    const framed = (index, value) =>
      Buffer.concat([
        Buffer.from([0, 0, 0, 0, index]),
        avsc.Type.forSchema(schemas[index], { registry: { long } }).toBuffer(value),
      ]);
    const registry = createServer(({ url, headers }, response) => {
      response.statusCode = headers.authorization === `Basic ${btoa('reader:p@ssword')}` ? 200 : 401;
      response.end(JSON.stringify({ schema: JSON.stringify(schemas[url.replace('/api/schemas/ids/', '')]) }));
    });
    await once(registry.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void registry.close());

    await broker.topic('avro');
    const producer = broker.client().producer();
    await producer.connect();
    onTestFinished(() => producer.disconnect());
    const values = { price: Buffer.from([0xff]), seen: -1, big: 9007199254740993n };
    const created = (id) => ({
      key: framed(0, { id }),
      value: framed(1, { op: 'c', after: { id, ...values }, source: { schema: 's', table: 'doc', ts_ms: 1 } }),
    });
    await producer.send({ topic: 'avro', messages: [created(1), created(2), { ...created(2), value: null }] });

    await expect(reading('avro').run()).rejects.toThrow('avro/0 at offset 0: it seems to be Avro');
    const { place, run } = reading('avro', {
      schemaRegistry: `http://reader:p%40ssword@127.0.0.1:${registry.address().port}/api`,
    });
    await run();
    expect(await place.query('select id, price, seen, cast(big as varchar) as big from s.doc')).toEqual([
      { id: 1, price: -0.01, seen: '1969-12-31T23:59:59.999999', big: '9007199254740993' },
    ]);
  });
});
