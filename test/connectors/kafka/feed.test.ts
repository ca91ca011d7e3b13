import { expect, test } from 'vitest';
import { Replays } from '../../../src/connectors/debezium/replays.js';
import { positionIn } from '../../../src/connectors/kafka/position.js';
import { folder, project, until } from '../../support/folder.js';
import { hasKafka, mockKafka } from '../../support/kafka.js';

test.skipIf(!hasKafka)(
  "Debezium topics are read from librdkafka's mock cluster, on from the stored offsets",
  async () => {
    const { broker, send } = await mockKafka();
    const place = folder(
      project({
        feed: { changes: `kafka://${broker}`, topics: 'shop.*', trim_schema_prefix: 'diku_', trim_module_names: true },
        keep: { load: '*', from: 'feed' },
      }),
    );
    const history = async () =>
      (await place.query('select id, n, __current from users.doc__ order by id, __start')).map(Object.values);

    send(['c', 1, 1], ['c', 2, 1], ['u', 1, 2]);
    await place.ok('run');
    send(['d', 2], [undefined, 2]);
    expect(JSON.parse((await place.ok('run', '--json')).stdout).steps.feed.rows).toBe(1);
    const { child, done } = place.start('run', '--follow');
    send(['u', 1, 3]);
    await until(async () => (await history()).length === 4);
    child.kill('SIGINT');
    await done;
    expect(await history()).toEqual([
      [1, 1, false],
      [1, 2, false],
      [1, 3, true],
      [2, 1, false],
    ]);
  },
);

const mark = (commit, txId, lsn, ts_ms = 1) => ({
  op: 'u',
  source: { connector: 'postgresql', sequence: `["${commit}","${lsn}"]`, txId, lsn, ts_ms },
});
const fromSqlServer = (change) => ({
  op: 'u',
  source: {
    connector: 'sqlserver',
    commit_lsn: '00000027:00000758:0009',
    change_lsn: `00000027:00000758:000${change}`,
    ts_ms: 1,
  },
});
const [A, B, C, D] = [mark(10, 1, 11), mark(20, 2, 25), mark(30, 3, 21), mark(30, 3, 22)];

test.each([
  ['a repeat, up to its last change', [A, B, C, D, B, null, C, D], [4, 5, 6]],
  ['nothing of a repeat that starts before what was read', [B, C, D, A, B, C, D], []],
  ['nothing that a gap may have held', [A, undefined, C, D, B, C], []],
  ['no later change, whatever its place in the log', [A, B, C, mark(20, 9, 21, 2)], []],
  ['a repeat from SQL Server', [1, 2, 3, 2, 4].map(fromSqlServer), [3]],
  ['no other transaction that follows the same commit', [A, B, mark(20, 9, 21)], []],
])('of messages sent twice, %s is passed over', (_, payloads, expected) => {
  const replays = new Replays();
  const passed = [...payloads.keys()].filter(
    (offset) =>
      payloads[offset] !== undefined &&
      replays.isReplay('t/0', BigInt(offset), { value: { payload: payloads[offset] } }),
  );
  expect(passed).toEqual(expected);
});

test('offsets hold for one cluster, and those that name none take the first that they meet', () => {
  const partitions = [{ id: 't/0', topic: 't', low: 0n, high: 9n }];
  const meet = (cluster, position) => positionIn({ cluster, topicIds: new Map(), partitions }, ['t'], position);
  const position = meet('one', { offsets: { 't/0': '3' }, names: {} });
  expect(position).toMatchObject({ cluster: 'one', offsets: { 't/0': '3' } });
  expect(() => meet('two', position)).toThrow('those of the cluster one');
});

test('a topic whose first messages have expired is started on only when that is accepted', () => {
  const found = { topicIds: new Map(), partitions: [{ id: 't/0', topic: 't', low: 4n, high: 9n }] };
  expect(() => positionIn(found, ['t'], { offsets: {}, names: {} })).toThrow('before offset 4 have expired');
  expect(positionIn(found, ['t'], { offsets: {}, names: {} }, true).offsets).toEqual({ 't/0': '4' });
});
