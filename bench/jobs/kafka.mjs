import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { installKafka, kafkaBroker } from '../../test/support/kafka-server.mjs';
import { expectLines, freePort, rowsmith, run } from '../support.mjs';

const TOPIC = 'shop.public.item';
const ID = { type: 'int64', field: 'id' };
const FIELDS = [
  ID,
  { type: 'string', field: 'note' },
  { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' }, field: 'price' },
  { type: 'int64', name: 'io.debezium.time.MicroTimestamp', field: 'seen' },
];
const ENVELOPE = {
  type: 'struct',
  fields: ['before', 'after'].map((field) => ({ type: 'struct', fields: FIELDS, field })),
};

/** A key and a value with their schema blocks, as Debezium sends them unless told otherwise. */
function message(id) {
  const at = 1_700_000_000_000 + id;
  const after = {
    id,
    note: `item number ${id}`,
    price: Buffer.from([1, id % 256]).toString('base64'),
    seen: at * 1000,
  };
  const place = { sequence: `["${id * 100 - 10}","${id * 100}"]`, txId: id, lsn: id * 100 };
  const source = {
    connector: 'postgresql',
    name: 'shop',
    db: 'shop',
    schema: 'public',
    table: 'item',
    ts_ms: at,
    ...place,
  };
  return [
    { schema: { type: 'struct', fields: [ID] }, payload: { id } },
    { schema: ENVELOPE, payload: { before: null, after, source, op: 'c', ts_ms: at } },
  ].map((part) => JSON.stringify(part));
}

function writeMessages(path, rows, line) {
  const file = openSync(path, 'w');
  for (let id = 1; id <= rows; id++) writeSync(file, `${line(...message(id))}\n`);
  closeSync(file);
  return path;
}

export default async function kafka({ rows = 500_000, defer }) {
  installKafka();
  const home = mkdtempSync(join(tmpdir(), 'rowsmith-bench-'));
  const ports = { CONTROLLER: await freePort(), PLAINTEXT: await freePort() };
  const broker = kafkaBroker(home, ports);
  defer(() => broker.kill().then(() => rmSync(home, { recursive: true, force: true })));
  await broker.start();
  const address = `127.0.0.1:${ports.PLAINTEXT}`;
  const produced = writeMessages(join(home, 'produced'), rows, (key, value) => `${key}|${value}`);
  run(['kcat', '-P', '-b', address, '-t', TOPIC, '-K', '|', '-X', 'enable.idempotence=true', '-l', produced]);
  const saved = writeMessages(join(home, 'saved.jsonl'), rows, (key, value) => `{"key":${key},"value":${value}}`);

  const drain = `kcat -C -b ${address} -t ${TOPIC} -e -q -f '%k|%s\\n' > drained`;
  const load = rowsmith('load', saved, '--input-format', 'debezium', '--into', 'shop');
  const checkTable = (folder) => {
    const { n } = JSON.parse(run(rowsmith('sql', 'select count(*) n from shop.item', '--json'), folder));
    if (n !== rows) throw new Error(`the table has ${n} rows, not ${rows}`);
  };
  const steps = { feed: { changes: `kafka://${address}/${TOPIC}` }, keep: { load: 'shop', from: 'feed' } };
  return {
    title: `catching up on ${rows} Debezium messages`,
    contenders: [
      { name: 'kcat, then a file', command: ['sh', '-c', `${drain} && "$@"`, 'sh', ...load], check: checkTable },
      {
        name: 'kcat alone',
        command: ['sh', '-c', drain],
        check: (folder) => expectLines(join(folder, 'drained'), rows),
      },
      { name: 'a file alone', command: load, check: checkTable },
      {
        name: 'rowsmith',
        command: rowsmith('run'),
        before: (folder) => writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ steps })),
        check: checkTable,
        limits: { ratio: 3 },
      },
    ],
  };
}
