import { createRequire } from 'node:module';
import { unlessCancelled } from '../../support/scope.js';
import { type KafkaSettings, kafkaClient } from './client.js';
import type { Fetched } from './records.js';
import { WireReader } from './wire.js';

/**
 * The only file that reaches inside kafkajs, which makes the connections and logs in. Its own consumer needs a group,
 * skips expired messages without a word, and knows neither topics' ids nor most compression.
 */

interface Broker {
  versions: Record<number, { maxVersion: number } | undefined>;
  lookupRequest(apiKey: number, definition: unknown): (terms: object) => { request: { apiVersion: number } };
  connectionPool: { send<T>(exchange: { request: object; response: Decoding<T> }): Promise<T> };
}

interface Decoding<T> {
  decode(bytes: Buffer): T;
  parse(decoded: T): T;
}

interface Connections {
  connect(): Promise<void>;
  disconnect(): Promise<void>;
  refreshMetadata(): Promise<void>;
  findBroker(which: { nodeId: number }): Promise<Broker>;
  fetchTopicsOffset(
    topics: object[],
  ): Promise<{ topic: string; partitions: { partition: number; offset: string }[] }[]>;
  brokerPool: {
    findConnectedBroker(): Promise<Broker>;
    metadata: {
      clusterId?: string;
      topicMetadata: { topic: string; partitionMetadata: { partitionId: number; leader: number }[] }[];
    };
  };
}

export interface Partition {
  /** `topic/partition`. */
  id: string;
  topic: string;
  partition: number;
  leader: number;
  low: bigint;
  /** Where the first open transaction starts, or else the end. */
  high: bigint;
}

const [FETCH, METADATA] = [1, 3];
const READ_COMMITTED = 1;
const OFFSET_OUT_OF_RANGE = 1;
/** The first version of the metadata request whose answer has topics' ids. It came with Kafka 2.8. */
const TOPIC_IDS_VERSION = 10;
const FETCH_TERMS = { maxWaitTime: 200, minBytes: 1, maxBytes: 16 * 2 ** 20, isolationLevel: READ_COMMITTED };
const PARTITION_BYTES = 4 * 2 ** 20;

const protocol = (name: string) => createRequire(import.meta.url)(`kafkajs/src/protocol/${name}.js`);
const decoding = <T>(decode: (reader: WireReader) => T): Decoding<T> => ({
  decode: (bytes) => decode(new WireReader(bytes)),
  parse: (decoded) => decoded,
});

export class Cluster {
  readonly #connections: Connections;
  #turn = 0;

  private constructor(connections: Connections) {
    this.#connections = connections;
  }

  static async of(settings: KafkaSettings): Promise<Cluster> {
    const kafka = await kafkaClient(settings);
    const maker = Object.getOwnPropertySymbols(kafka).find(({ description }) => description?.endsWith('createCluster'));
    const make = Reflect.get(kafka, maker as symbol) as (options: object) => Connections;
    return new Cluster(make({ allowAutoTopicCreation: false, isolationLevel: READ_COMMITTED }));
  }

  /** Known once the partitions have been listed. */
  get id(): string | undefined {
    return this.#connections.brokerPool.metadata.clusterId ?? undefined;
  }

  async close(): Promise<void> {
    await this.#connections.disconnect().catch(() => {});
  }

  async partitions(isWanted: (topic: string) => boolean): Promise<Partition[]> {
    const connections = this.#connections;
    await unlessCancelled(connections.connect().then(() => connections.refreshMetadata()));
    const topics = connections.brokerPool.metadata.topicMetadata.filter(({ topic }) => isWanted(topic));
    const ends = async (fromBeginning: boolean): Promise<Map<string, bigint>> => {
      const asked = topics.map(({ topic, partitionMetadata }) => ({
        topic,
        fromBeginning,
        partitions: partitionMetadata.map(({ partitionId }) => ({ partition: partitionId })),
      }));
      const answers = await unlessCancelled(connections.fetchTopicsOffset(asked));
      return new Map(
        answers.flatMap(({ topic, partitions }) =>
          partitions.map(({ partition, offset }) => [`${topic}/${partition}`, BigInt(offset)] as const),
        ),
      );
    };
    const [lows, highs] = [await ends(true), await ends(false)];
    return topics.flatMap(({ topic, partitionMetadata }) =>
      partitionMetadata.map(({ partitionId: partition, leader }) => {
        const id = `${topic}/${partition}`;
        const [low, high] = [lows.get(id), highs.get(id)];
        if (low === undefined || high === undefined) throw new Error(`${id} has no leader`);
        return { id, topic, partition, leader, low, high };
      }),
    );
  }

  /** The id of each topic that exists, which is another once it has been made anew. Empty if the brokers have none. */
  async topicIds(topics: readonly string[]): Promise<Map<string, string>> {
    const broker = await unlessCancelled(this.#connections.brokerPool.findConnectedBroker());
    if ((broker.versions[METADATA]?.maxVersion ?? 0) < TOPIC_IDS_VERSION) return new Map();
    const encode = (): unknown => {
      // A zero ends the header and each structure, where tagged fields could go.
      const body = new (protocol('encoder'))().writeInt8(0).writeUVarInt(topics.length + 1);
      for (const topic of topics) body.writeBuffer(Buffer.alloc(16)).writeUVarIntString(topic).writeInt8(0);
      // Make no topic, and list no rights to the cluster or to the topics.
      return body.writeBoolean(false).writeBoolean(false).writeBoolean(false).writeInt8(0);
    };
    const request = { apiKey: METADATA, apiVersion: TOPIC_IDS_VERSION, apiName: 'Metadata', encode };
    return unlessCancelled(broker.connectionPool.send({ request, response: decoding(topicIdsIn) }));
  }

  /** What follows each partition's offset, by its id; null if the partition does not hold that offset. */
  async fetch(
    partitions: readonly Partition[],
    offsetOf: (partition: Partition) => bigint,
  ): Promise<[id: string, fetched: Fetched | null][]> {
    // A broker fills its answer in the order asked, so each partition is first in turn.
    const first = this.#turn++ % partitions.length;
    const rotated = [...partitions.slice(first), ...partitions.slice(0, first)];
    const answers = [...new Set(rotated.map(({ leader }) => leader))].map(async (nodeId) => {
      const topics = new Map<string, object[]>();
      for (const own of rotated.filter(({ leader }) => leader === nodeId)) {
        const asked = { partition: own.partition, fetchOffset: String(offsetOf(own)), maxBytes: PARTITION_BYTES };
        topics.set(own.topic, [...(topics.get(own.topic) ?? []), asked]);
      }
      const broker = await this.#connections.findBroker({ nodeId });
      const terms = { ...FETCH_TERMS, topics: [...topics].map(([topic, partitions]) => ({ topic, partitions })) };
      const { request } = broker.lookupRequest(FETCH, protocol('requests/index').requests.Fetch)(terms);
      return broker.connectionPool.send({
        request,
        response: decoding((reader) => fetchedIn(reader, request.apiVersion)),
      });
    });
    return (await unlessCancelled(Promise.all(answers))).flat();
  }
}

function refuseError(code: number): void {
  if (code !== 0) throw protocol('error').createErrorFromCode(code);
}

function fetchedIn(reader: WireReader, version: number): [id: string, fetched: Fetched | null][] {
  reader.skip(4); // The throttle time
  if (version >= 7) {
    refuseError(reader.int16());
    reader.skip(4); // The session
  }
  const partitionOf = (topic: string): [string, Fetched | null] => {
    const [partition, code] = [reader.int32(), reader.int16()];
    if (code !== OFFSET_OUT_OF_RANGE) refuseError(code);
    reader.skip(version >= 5 ? 24 : 16); // The log's ends
    const aborted = reader.list(reader.int32(), () => ({ producer: reader.int64(), firstOffset: reader.int64() }));
    if (version >= 11) reader.skip(4); // The preferred replica
    const batches = reader.take(reader.int32());
    return [`${topic}/${partition}`, code === 0 ? { batches, aborted } : null];
  };
  const topics = reader.list(reader.int32(), () => {
    const topic = reader.take(reader.int16()).toString();
    return reader.list(reader.int32(), () => partitionOf(topic));
  });
  return topics.flat();
}

function topicIdsIn(reader: WireReader): Map<string, string> {
  reader.skipTaggedFields();
  reader.skip(4); // The throttle time
  reader.compactList(() => {
    // A broker's number, host, port and rack
    for (let pair = 0; pair < 2; pair++) {
      reader.skip(4);
      reader.compactString();
    }
    reader.skipTaggedFields();
  });
  reader.compactString(); // The cluster
  reader.skip(4); // Its controller
  const ids = new Map<string, string>();
  reader.compactList(() => {
    const [code, topic, id] = [reader.int16(), reader.compactString(), reader.take(16)];
    if (code === 0 && id.some(Boolean)) ids.set(topic, id.toString('base64url'));
    reader.skip(1); // Whether it is internal
    reader.compactList(() => {
      // A partition's error, number, leader and epoch, and its three lists of replicas
      reader.skip(14);
      for (let list = 0; list < 3; list++) reader.compactList(() => reader.int32());
      reader.skipTaggedFields();
    });
    reader.skip(4); // The rights to it
    reader.skipTaggedFields();
  });
  return ids;
}
