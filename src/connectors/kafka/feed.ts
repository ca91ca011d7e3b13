import type { Relation } from '../../engine/frame/relation.js';
import { ConfigError } from '../../support/errors.js';
import { distinctNames } from '../../support/names.js';
import { Collector, type DebeziumOptions } from '../debezium/collector.js';
import { Replays } from '../debezium/replays.js';
import { Tombstones } from '../debezium/tombstones.js';
import type { KafkaSettings } from './client.js';
import { Cluster, kafkaError } from './cluster.js';
import { MessageOpener } from './messages.js';
import { type KafkaPosition, type Partition, positionIn, refuseOtherTopics, topicMatcher } from './position.js';
import { committedRecords } from './records.js';

export interface KafkaBatch {
  output: Map<string, Relation>;
  position: KafkaPosition;
  lag: number;
}

export interface KafkaTerms extends KafkaSettings {
  /** Names, with `*` for any text. */
  topics: readonly string[];
  schemaRegistry?: string;
  decoding: DebeziumOptions;
  position: KafkaPosition;
  follow: boolean;
  whole: boolean;
  /** Starts on a topic although its first messages have expired. */
  acceptsExpired?: boolean;
}

const BATCH = { messages: 250_000, bytes: 512 * 2 ** 20 };
/** How long a follower lets messages gather while they trickle, and while it is behind. */
const GATHER_MILLISECONDS = { least: 300, most: 3000 };
const NEW_TOPICS_MILLISECONDS = 30_000;
/** A fetch that gives more than this has probably left more. */
const BEHIND_BYTES = 2 ** 20;

/** Debezium's topics, in batches that each carry the offsets after them. No group is joined, and nothing committed. */
export async function* consume(terms: KafkaTerms): AsyncGenerator<KafkaBatch> {
  const cluster = new Cluster(terms);
  try {
    yield* new Feed(cluster, terms).batches();
  } catch (error) {
    throw kafkaError(error, terms.url);
  } finally {
    await cluster.close();
  }
}

class Feed {
  readonly #cluster: Cluster;
  readonly #terms: KafkaTerms;
  readonly #opener: MessageOpener;
  readonly #tombstones: Tombstones;
  readonly #replays: Replays;
  #position: KafkaPosition;
  #partitions: Partition[] = [];
  #lookedAt = 0;
  /** The newest message's time, in milliseconds. */
  #newest = 0;

  constructor(cluster: Cluster, terms: KafkaTerms) {
    this.#cluster = cluster;
    this.#terms = terms;
    this.#replays = new Replays(terms.position.stretches);
    this.#opener = new MessageOpener(terms.schemaRegistry, this.#replays);
    this.#tombstones = new Tombstones(terms.position.senders);
    this.#position = terms.position;
  }

  async *batches(): AsyncGenerator<KafkaBatch> {
    let given = JSON.stringify(this.#position);
    do {
      if (this.#lookedAt === 0 || (this.#terms.follow && this.#isLookDue())) await this.#lookAtTopics();
      const collector = new Collector(this.#terms.decoding, this.#tombstones);
      const messages = await this.#gather(collector);
      if (JSON.stringify(this.#position) === given) continue;
      // Before Kafka 3.1 fetches go by name, so they would not notice a topic that was made anew meanwhile.
      refuseOtherTopics(this.#position, await this.#topicIds());
      const names = new Map(Object.entries(this.#position.names));
      const output = steadilyNamed(await collector.take(({ schema, table }) => names.has(`${schema}.${table}`)), names);
      this.#position = {
        ...this.#position,
        names: Object.fromEntries(names),
        senders: this.#tombstones.senders,
        stretches: this.#replays.stretches,
      };
      this.#tombstones.forgetDeletes();
      given = JSON.stringify(this.#position);
      const lag = messages > 0 ? Math.max(0, Date.now() - this.#newest) / 1000 : 0;
      yield { output, position: this.#position, lag };
    } while (this.#unread().length > 0);
  }

  #isLookDue(): boolean {
    return Date.now() - this.#lookedAt > NEW_TOPICS_MILLISECONDS;
  }

  #topicIds(): Promise<Map<string, string>> {
    return this.#cluster.topicIds([...new Set(this.#partitions.map(({ topic }) => topic))]);
  }

  async #lookAtTopics(): Promise<void> {
    const { url, topics } = this.#terms;
    this.#partitions = await this.#cluster.partitions(topicMatcher(topics));
    if (this.#partitions.length === 0)
      throw new ConfigError(`${url} has no topic that matches`, { hint: 'Check topics.' });
    const found = { cluster: this.#cluster.id, topicIds: await this.#topicIds(), partitions: this.#partitions };
    this.#position = positionIn(found, topics, this.#position, this.#terms.acceptsExpired);
    this.#lookedAt = Date.now();
  }

  #offsetOf({ id }: Partition): bigint {
    return BigInt(this.#position.offsets[id] ?? 0);
  }

  /** For a follower, every partition; otherwise those that are short of where they ended when the run began. */
  #unread(): Partition[] {
    return this.#partitions.filter((partition) => this.#terms.follow || this.#offsetOf(partition) < partition.high);
  }

  /** Returns the number of messages. */
  async #gather(collector: Collector): Promise<number> {
    const { follow, whole } = this.#terms;
    const gathered = { messages: 0, bytes: 0 };
    let since = Date.now();
    for (let unread = this.#unread(); unread.length > 0; unread = this.#unread()) {
      if (gathered.messages === 0) since = Date.now();
      const { messages, bytes } = await this.#fetch(unread, collector);
      gathered.messages += messages;
      gathered.bytes += bytes;
      if (!whole && (gathered.messages >= BATCH.messages || gathered.bytes >= BATCH.bytes)) break;
      const patience = GATHER_MILLISECONDS[bytes > BEHIND_BYTES ? 'most' : 'least'];
      if (follow && (gathered.messages === 0 || Date.now() - since > patience)) break;
    }
    return gathered.messages;
  }

  async #fetch(partitions: readonly Partition[], collector: Collector): Promise<{ messages: number; bytes: number }> {
    const read = { messages: 0, bytes: 0 };
    const offsets = { ...this.#position.offsets };
    for (const [partition, fetched] of await this.#cluster.fetch(partitions, (own) => this.#offsetOf(own))) {
      const { id } = partition;
      for (const { records, next } of committedRecords(id, fetched, this.#offsetOf(partition))) {
        await this.#opener.addTo(collector, partition, records);
        offsets[id] = String(next);
        read.messages += records.length;
        read.bytes += records.reduce((sum, { value }) => sum + value.length, 0);
        this.#newest = Math.max(this.#newest, records.at(-1)?.timestamp ?? 0);
      }
      await collector.flush();
    }
    this.#position = { ...this.#position, offsets };
    return read;
  }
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
