import { type fetchV17, IS_CONTROL, IS_TRANSACTIONAL, type RecordsBatch } from '@platformatic/kafka';
import { DataError } from '../../support/errors.js';
import { isIntact } from './checksums.js';

/** The record batches that a broker gives for one partition, and the transactions among them that were rolled back. */
export type Fetched = fetchV17.FetchResponsePartition;

export interface KafkaRecord {
  offset: bigint;
  timestamp: number;
  /** Null ones are empty. */
  key: Buffer;
  value: Buffer;
}

const IS_APPEND_TIME = 8;
const EMPTY = Buffer.alloc(0);

/**
 * The committed records from `from` on, a batch at a time, each with the offset after it. A batch that holds only a
 * transaction's end, or that compaction has emptied, still moves the offset.
 */
export function* committedRecords(
  id: string,
  fetched: Fetched,
  from: bigint,
): Generator<{ records: KafkaRecord[]; next: bigint }> {
  const unreached = new Set(fetched.abortedTransactions);
  const aborting = new Set<bigint>();
  for (const batch of fetched.records ?? []) {
    if (!isIntact(batch))
      throw new DataError(`${id} at offset ${batch.firstOffset} does not match its checksum`, {
        hint: "Run again. If it stays so, the broker's copy is damaged, or has the format of Kafka 0.10 or earlier.",
      });
    const next = batch.firstOffset + BigInt(batch.lastOffsetDelta) + 1n;
    for (const transaction of unreached) {
      if (transaction.firstOffset >= next) continue;
      aborting.add(transaction.producerId);
      unreached.delete(transaction);
    }
    const isControl = batch.attributes & IS_CONTROL;
    const isAborted = batch.attributes & IS_TRANSACTIONAL && aborting.has(batch.producerId);
    if (isControl) aborting.delete(batch.producerId);
    const records = isControl || isAborted ? [] : recordsIn(batch).filter(({ offset }) => offset >= from);
    if (next > from) yield { records, next };
  }
}

function recordsIn({ records, attributes, firstOffset, firstTimestamp, maxTimestamp }: RecordsBatch): KafkaRecord[] {
  return records.map(({ offsetDelta, timestampDelta, key, value }) => ({
    offset: firstOffset + BigInt(offsetDelta),
    timestamp: Number(attributes & IS_APPEND_TIME ? maxTimestamp : firstTimestamp + timestampDelta),
    key: key ?? EMPTY,
    value: value ?? EMPTY,
  }));
}
