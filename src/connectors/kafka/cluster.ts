import { readFileSync } from 'node:fs';
import {
  Admin,
  type BaseOptions,
  FetchIsolationLevels,
  ListOffsetTimestamps,
  ResponseError,
  type SASLMechanismValue,
} from '@platformatic/kafka';
import { AccessError, ConnectionError, messageOf, RowsmithError } from '../../support/errors.js';
import { unlessCancelled } from '../../support/scope.js';
import { keepSecret, redactEcho } from '../../support/secrets.js';
import { CheckingConsumer } from './checksums.js';
import { type KafkaSettings, parseKafkaUrl } from './client.js';
import { missedMessages, type Partition } from './position.js';
import type { Fetched } from './records.js';

const isolationLevel = FetchIsolationLevels.READ_COMMITTED;
const FETCH_TERMS = { maxWaitTime: 200, minBytes: 1, maxBytes: 16 * 2 ** 20, isolationLevel };
const PARTITION_TERMS = { partitionMaxBytes: 4 * 2 ** 20, currentLeaderEpoch: -1, lastFetchedEpoch: -1 };
const OFFSET_OUT_OF_RANGE = 1;
/** Before Kafka 2.8 a topic has no id, and the client gives zeros or its name. */
const TOPIC_ID = /^(?![0-]+$)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** Fetches by offset. The client's stream of messages would hide the offsets that hold no message, and expired ones. */
export class Cluster {
  /** Known once the partitions have been listed. */
  id: string | undefined;
  readonly #admin: Admin;
  readonly #consumer: CheckingConsumer;
  /** What a fetch calls each topic. */
  #handles = new Map<string, string>();

  constructor(settings: KafkaSettings) {
    const options = clientOptions(settings);
    this.#admin = new Admin(options);
    // The client wants a group's name, though none is joined.
    this.#consumer = new CheckingConsumer({ ...options, groupId: 'rowsmith' });
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.#admin.close(), this.#consumer.close()]);
  }

  async partitions(isWanted: (topic: string) => boolean): Promise<Partition[]> {
    const topics = (await unlessCancelled(this.#admin.listTopics())).filter(isWanted);
    if (topics.length === 0) return [];
    const metadata = await unlessCancelled(this.#consumer.metadata({ topics, forceUpdate: true }));
    const ends = (timestamp: bigint): Promise<Map<string, bigint[]>> =>
      unlessCancelled(this.#consumer.listOffsets({ topics, timestamp, isolationLevel }));
    const [lows, highs] = [await ends(ListOffsetTimestamps.EARLIEST), await ends(ListOffsetTimestamps.LATEST)];
    const identified = [...metadata.topics].filter(([, { id }]) => TOPIC_ID.test(id));
    this.id = metadata.id ?? undefined;
    this.#handles = new Map(identified.map(([topic, { id }]) => [topic, id]));
    this.#consumer.topics.clear();
    this.#consumer.topics.trackAll(...this.#handles.keys());
    return [...metadata.topics].flatMap(([topic, { partitions }]) =>
      partitions.map(({ leader }, partition) => {
        const id = `${topic}/${partition}`;
        const [low, high] = [lows.get(topic)?.[partition], highs.get(topic)?.[partition]];
        if (low === undefined || high === undefined) throw new Error(`${id} has no leader`);
        return { id, topic, partition, leader, low, high };
      }),
    );
  }

  /** The id of each topic as Kafka's tools write it, which is another once it has been made anew. */
  async topicIds(topics: string[]): Promise<Map<string, string>> {
    const metadata = await unlessCancelled(this.#admin.metadata({ topics, forceUpdate: true }));
    return new Map(
      [...metadata.topics]
        .filter(([, { id }]) => TOPIC_ID.test(id))
        .map(([topic, { id }]) => [topic, Buffer.from(id.replaceAll('-', ''), 'hex').toString('base64url')]),
    );
  }

  /** What follows each partition's offset. A partition with nothing new may be left out. */
  async fetch(
    partitions: readonly Partition[],
    offsetOf: (partition: Partition) => bigint,
  ): Promise<[Partition, Fetched][]> {
    const handleOf = ({ topic }: Partition): string => this.#handles.get(topic) ?? topic;
    const asked = new Map(partitions.map((own) => [`${handleOf(own)}/${own.partition}`, own]));
    const opened = ({ responses }: Awaited<ReturnType<CheckingConsumer['fetch']>>): [Partition, Fetched][] =>
      responses.flatMap(({ topicId, partitions }) =>
        partitions.map((fetched): [Partition, Fetched] => [
          asked.get(`${topicId}/${fetched.partitionIndex}`) as Partition,
          fetched,
        ]),
      );
    const answers = [...Map.groupBy(partitions, ({ leader }) => leader)].map(async ([node, led]) => {
      const topics = [...Map.groupBy(led, handleOf)].map(([topicId, own]) => ({
        topicId,
        partitions: own.map((one) => ({ ...PARTITION_TERMS, partition: one.partition, fetchOffset: offsetOf(one) })),
      }));
      return opened(await this.#consumer.fetch({ ...FETCH_TERMS, node, topics }));
    });
    try {
      return (await unlessCancelled(Promise.all(answers))).flat();
    } catch (error) {
      const refusal = causesOf(error).find((cause) => cause instanceof ResponseError);
      const response = refusal && Reflect.get(refusal, 'response');
      const gone = response?.responses && opened(response).find(([, own]) => own.errorCode === OFFSET_OUT_OF_RANGE);
      throw gone ? missedMessages(gone[0].id) : error;
    }
  }
}

function clientOptions({ url, tls, sasl }: KafkaSettings): BaseOptions {
  const files = Object.entries(tls ?? {}).flatMap(([name, path]) => (path ? [[name, readFileSync(path)]] : []));
  keepSecret(sasl?.password);
  return {
    clientId: 'rowsmith',
    bootstrapBrokers: parseKafkaUrl(url).brokers,
    ...(tls && { tls: Object.fromEntries(files) }),
    ...(sasl && {
      sasl: {
        mechanism: (sasl.mechanism ?? 'plain').toUpperCase() as SASLMechanismValue,
        username: sasl.user,
        password: sasl.password,
      },
    }),
    autocreateTopics: false,
    connectTimeout: 10_000,
    // The runner does the longer waiting, and says so.
    retries: 2,
    retryDelay: 300,
  };
}

/** An error and all that it wraps. The client's outermost one says only which request failed. */
function causesOf(error: unknown): unknown[] {
  if (!(error instanceof Error)) return error === undefined ? [] : [error];
  return [error, ...(error instanceof AggregateError ? error.errors : [error.cause]).flatMap(causesOf)];
}

export function kafkaError(error: unknown, url: string): RowsmithError {
  const causes = causesOf(error);
  const own = causes.find((cause) => cause instanceof RowsmithError);
  if (own) return own;
  const reasons = new Set(causes.filter((cause) => !(cause instanceof AggregateError)).map(messageOf));
  const message = `${url}: ${redactEcho([...reasons].join(' ') || messageOf(error))}`;
  if (/SASL|authoriz|authentic|certificate/i.test(message))
    return new AccessError(message, { hint: "Check sasl, tls and the user's right to read the topics." });
  return new ConnectionError(message, { hint: 'Check the brokers, and whether they expect TLS.' });
}
