import { expect, test } from 'vitest';
import { Replays } from '../../../src/connectors/debezium/replays.js';
import { checkNodeForKafka } from '../../../src/connectors/kafka/client.js';
import { positionIn } from '../../../src/connectors/kafka/position.js';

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

test('an older Node is told which one Kafka needs', () => {
  for (const version of ['20.20.2', '22.9.0']) expect(() => checkNodeForKafka(version)).toThrow('needs Node 22.22');
  for (const version of ['22.22.0', '24.6.0']) expect(() => checkNodeForKafka(version)).not.toThrow();
});
