import { randomUUID } from 'node:crypto';
import type { Admin, Consumer, EachBatchPayload, Kafka } from 'kafkajs';
import { DataError } from '../../support/errors.js';
import { pause } from '../../support/scope.js';

/** For each `topic/partition`, the offset of the next message. */
export type Offsets = Record<string, string>;

export interface Partition {
  id: string;
  topic: string;
  partition: number;
  low: bigint;
  high: bigint;
}

/** Past this, the consumer waits for the messages to be taken. */
const MAX_WAITING_BYTES = 64 * 2 ** 20;

export async function partitionsOf(admin: Admin, isWanted: (topic: string) => boolean): Promise<Partition[]> {
  const partitions: Partition[] = [];
  for (const topic of (await admin.listTopics()).filter(isWanted).sort()) {
    for (const { partition, low, high } of await admin.fetchTopicOffsets(topic)) {
      partitions.push({ id: `${topic}/${partition}`, topic, partition, low: BigInt(low), high: BigInt(high) });
    }
  }
  return partitions;
}

export function missedMessages(id: string): DataError {
  return new DataError(`${id} no longer holds the messages after the last one that was loaded`, {
    hint: 'They expired, or the topic was made anew. Have Debezium take a new snapshot, and run with --full-refresh.',
  });
}

/** A message as a `{key, value}` line, and where it came from. */
export interface Message {
  line: Buffer;
  partition: string;
  offset: string;
}

/** Reads partitions from given offsets. Nothing is committed to Kafka. */
export class TopicReader {
  readonly offsets: Offsets;
  bytes = 0;
  /** The newest message's time, in milliseconds. */
  newest = 0;
  error: unknown;
  readonly #messages: Message[] = [];
  readonly #consumer: Consumer;
  #isStopping = false;

  constructor(kafka: Kafka, offsets: Offsets) {
    this.offsets = { ...offsets };
    // A group of its own, so that it gets every partition.
    const retry = { retries: 2, restartOnFailure: async () => false };
    this.#consumer = kafka.consumer({
      groupId: `rowsmith-${randomUUID()}`,
      maxWaitTimeInMs: 200,
      allowAutoTopicCreation: false,
      retry,
    });
  }

  async start(partitions: readonly Partition[]): Promise<void> {
    const consumer = this.#consumer;
    consumer.on(consumer.events.CRASH, ({ payload }) => {
      this.error ??= payload.error;
    });
    // A fetch of nothing but transaction markers reaches no handler, but still moves the offset.
    consumer.on(consumer.events.END_BATCH_PROCESS, ({ payload: { topic, partition, batchSize, lastOffset } }) => {
      if (batchSize === 0) this.#advance(`${topic}/${partition}`, lastOffset);
    });
    await consumer.connect();
    await consumer.subscribe({ topics: [...new Set(partitions.map(({ topic }) => topic))], fromBeginning: true });
    await consumer.run({ autoCommit: false, eachBatch: (payload) => this.#receive(payload) });
    for (const { id, topic, partition } of partitions)
      consumer.seek({ topic, partition, offset: this.offsets[id] ?? '-2' });
  }

  take(): Message[] {
    this.bytes = 0;
    return this.#messages.splice(0);
  }

  get isFull(): boolean {
    return this.bytes > MAX_WAITING_BYTES;
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    await this.#consumer.disconnect().catch(() => {});
  }

  async #receive({ batch, heartbeat }: EachBatchPayload): Promise<void> {
    while (this.isFull && !this.#isStopping) await Promise.all([pause(100), heartbeat()]);
    const id = `${batch.topic}/${batch.partition}`;
    // After a rebalance the group starts again from the beginning.
    const next = BigInt(this.offsets[id] ?? 0);
    // When the messages that it asks for have expired, the client goes on from the earliest without a word.
    const { fetchedOffset } = batch as unknown as { fetchedOffset: string };
    if (next > 0n && BigInt(fetchedOffset) > next) this.error ??= missedMessages(id);
    if (this.error) return;
    for (const { key, value, offset, timestamp } of batch.messages) {
      if (BigInt(offset) < next) continue;
      const parts = [key, value].map((part) =>
        part?.length ? part.toString('latin1').replace(/\r?\n/g, '\t') : 'null',
      );
      const line = Buffer.from(`{"key":${parts[0]},"value":${parts[1]}}\n`, 'latin1');
      this.#messages.push({ line, partition: id, offset });
      this.bytes += line.length;
      this.newest = Math.max(this.newest, Number(timestamp));
    }
    this.#advance(id, batch.lastOffset());
  }

  #advance(id: string, lastOffset: string): void {
    if (!this.error && BigInt(lastOffset) >= BigInt(this.offsets[id] ?? 0))
      this.offsets[id] = String(BigInt(lastOffset) + 1n);
  }
}
