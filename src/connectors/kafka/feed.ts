import { writeFile } from 'node:fs/promises';
import type { Admin, Kafka } from 'kafkajs';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import type { Relation } from '../../engine/frame/relation.js';
import { ConfigError } from '../../support/errors.js';
import { distinctNames } from '../../support/names.js';
import { pause, unlessCancelled } from '../../support/scope.js';
import { type DebeziumOptions, type MessageFile, readDebezium } from '../debezium/read.js';
import { type KafkaSettings, kafkaClient, kafkaError } from './client.js';
import { type Message, missedMessages, type Offsets, type Partition, partitionsOf, TopicReader } from './topics.js';

export interface KafkaPosition {
  offsets: Offsets;
  /** Each table's output, by `schema.table`, so that it has the same name in every batch. */
  names: Record<string, string>;
}

export interface KafkaBatch {
  output: Map<string, Relation>;
  position: KafkaPosition;
  lag: number;
}

export interface KafkaTerms extends KafkaSettings {
  isWanted(topic: string): boolean;
  decoding: DebeziumOptions;
  position: KafkaPosition;
  follow: boolean;
  whole: boolean;
}

const GATHER_MILLISECONDS = 300;
const NEW_TOPICS_MILLISECONDS = 30_000;

/** Debezium's topics, in batches that each carry the offsets after them. */
export async function* consume(terms: KafkaTerms): AsyncGenerator<KafkaBatch> {
  const kafka = await kafkaClient(terms);
  const admin = kafka.admin();
  let { position } = terms;
  try {
    await unlessCancelled(admin.connect());
    do {
      for await (const batch of consumePartitions(kafka, admin, { ...terms, position })) {
        position = batch.position;
        yield batch;
      }
    } while (terms.follow);
  } catch (error) {
    throw kafkaError(error, terms.url);
  } finally {
    await admin.disconnect().catch(() => {});
  }
}

/** Ends at the present; or, for a follower, when a topic or partition is added. */
async function* consumePartitions(kafka: Kafka, admin: Admin, terms: KafkaTerms): AsyncGenerator<KafkaBatch> {
  const { follow, whole, position } = terms;
  const partitions = await unlessCancelled(partitionsOf(admin, terms.isWanted));
  if (partitions.length === 0)
    throw new ConfigError(`${terms.url} has no topic that matches`, { hint: 'Check topics.' });
  const missed = partitions.find(
    ({ id, low, high }) =>
      position.offsets[id] !== undefined && (BigInt(position.offsets[id]) < low || BigInt(position.offsets[id]) > high),
  );
  if (missed) throw missedMessages(missed.id);
  const reader = new TopicReader(kafka, position.offsets);
  const isBehind = ({ id, low, high }: Partition): boolean => BigInt(reader.offsets[id] ?? low) < high;
  if (!follow && !partitions.some(isBehind)) return;

  const names = new Map(Object.entries(position.names));
  const files: MessageFile[] = [];
  try {
    await unlessCancelled(reader.start(partitions));
    for (let [checkedAt, since] = [Date.now(), Date.now()]; ; ) {
      await pause(20);
      if (reader.error) throw reader.error;
      const isDone = !follow && !partitions.some(isBehind);
      if (reader.bytes === 0) since = Date.now();
      if (isDone || reader.isFull || (follow && Date.now() - since > GATHER_MILLISECONDS)) {
        const offsets = { ...reader.offsets };
        files.push(await fileOf(reader.take()));
        if (whole && !isDone) continue;
        const output = await readDebezium(files.splice(0), terms.decoding);
        const lag = Math.max(0, Date.now() - reader.newest) / 1000;
        yield { output: steadilyNamed(output, names), position: { offsets, names: Object.fromEntries(names) }, lag };
        if (isDone) return;
      }
      if (!follow || Date.now() - checkedAt < NEW_TOPICS_MILLISECONDS) continue;
      if ((await unlessCancelled(partitionsOf(admin, terms.isWanted))).length !== partitions.length) return;
      checkedAt = Date.now();
    }
  } finally {
    await reader.stop();
  }
}

async function fileOf(messages: readonly Message[]): Promise<MessageFile> {
  const path = scratchPath();
  const places = messages.map(({ partition, offset }) => ({ file: `${partition} at offset ${offset}` }));
  await writeFile(path, Buffer.concat(messages.map(({ line }) => line)));
  return { path, label: 'Kafka', gzip: false, placeOf: (line) => places[line - 1] ?? { file: 'Kafka' } };
}

/** Tables of one name in two schemas must stay apart even when a batch holds only one of them. */
function steadilyNamed(output: ReadonlyMap<string, Relation>, names: Map<string, string>): Map<string, Relation> {
  const entries = [...output].map(([name, relation]) => {
    const id = `${relation.source?.schema}.${relation.source?.table}`;
    const clean = (): string => ([...names.values()].includes(name) ? id.replace('.', '_') : name);
    if (!names.has(id)) names.set(id, distinctNames([id], { clean, taken: names.values() }).get(id) as string);
    return [names.get(id) as string, relation] as const;
  });
  return new Map(entries);
}
