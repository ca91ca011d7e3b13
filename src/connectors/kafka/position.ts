import picomatch from 'picomatch';
import { DataError } from '../../support/errors.js';
import type { Stretches } from '../debezium/replays.js';
import type { Senders } from '../debezium/tombstones.js';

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

/** Earlier versions stored only `offsets` and `names`, and offsets only for partitions that they had read from. */
export interface KafkaPosition {
  /** For each `topic/partition`, the offset of the next message. */
  offsets: Record<string, string>;
  /** Each table's output, by `schema.table`, so that it has the same name in every batch. */
  names: Record<string, string>;
  cluster?: string;
  topicIds?: Record<string, string>;
  /** The patterns of the topics that were read. */
  topics?: readonly string[];
  senders?: Senders;
  stretches?: Stretches;
}

const RESYNC_HINT =
  'Run rowsmith sync, have Debezium take a new snapshot, run with --full-refresh, and run rowsmith endsync.';

export function topicMatcher(patterns: readonly string[]): (topic: string) => boolean {
  const matches = picomatch([...patterns]);
  return (topic) => !topic.startsWith('__') && matches(topic);
}

export const missedMessages = (id: string): DataError =>
  new DataError(`${id} no longer holds the messages after the last one that was loaded`, {
    hint: `They expired, or the topic was made anew. ${RESYNC_HINT}`,
  });

/** Offsets mean nothing in another topic of the same name. */
export function refuseOtherTopics({ topicIds = {} }: KafkaPosition, ids: ReadonlyMap<string, string>): void {
  for (const [topic, id] of ids) {
    if (Object.hasOwn(topicIds, topic) && topicIds[topic] !== id)
      throw new DataError(`the topic ${topic} has been made anew since it was last read`, { hint: RESYNC_HINT });
  }
}

/**
 * The position with an offset for every partition. It is refused if any message after it is gone, and unless
 * `acceptsExpired`, if a partition that is new to it has lost its first messages.
 */
export function positionIn(
  found: { cluster?: string; topicIds: ReadonlyMap<string, string>; partitions: readonly Partition[] },
  topics: readonly string[],
  position: KafkaPosition,
  acceptsExpired = false,
): KafkaPosition {
  const { cluster = position.cluster } = found;
  if (position.cluster !== undefined && position.cluster !== cluster)
    throw new DataError(`the stored offsets are those of the cluster ${position.cluster}, and this is ${cluster}`, {
      hint: RESYNC_HINT,
    });
  refuseOtherTopics(position, found.topicIds);
  const wasWanted = topicMatcher(position.topics ?? []);
  const offsets = { ...position.offsets };
  for (const { id, topic, low, high } of found.partitions) {
    // A partition that would have been read, had it been there, has been made since.
    const stored = offsets[id] ?? (wasWanted(topic) ? '0' : undefined);
    if (stored !== undefined && (BigInt(stored) < low || BigInt(stored) > high)) throw missedMessages(id);
    if (stored === undefined && low > 0n && !acceptsExpired)
      throw new DataError(
        `the messages of ${id} before offset ${low} have expired, so its table would lack their rows`,
        {
          hint: 'Have Debezium take a new snapshot, or accept that; then run with --force.',
        },
      );
    offsets[id] = stored ?? String(low);
  }
  const topicIds = { ...position.topicIds, ...Object.fromEntries(found.topicIds) };
  return { ...position, offsets, cluster, topicIds, topics };
}
