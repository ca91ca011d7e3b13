import { DataError, messageOf } from '../../support/errors.js';
import { decompressed } from './compression.js';
import { WireReader } from './wire.js';

/** The record batches that a broker gives for one partition. */

export interface Fetched {
  batches: Buffer;
  /** The transactions among them that were rolled back. */
  aborted: { producer: bigint; firstOffset: bigint }[];
}

export interface KafkaRecord {
  offset: bigint;
  timestamp: number;
  /** Null ones are empty. */
  key: Buffer;
  value: Buffer;
}

const FORMAT = 2;
const ATTRIBUTES = { codec: 7, isAppendTime: 8, isTransactional: 16, isControl: 32 };
/** A batch's first offset and its length. */
const FRAME_BYTES = 12;

/**
 * The committed records from `from` on, a batch at a time, each with the offset after it. A batch that holds only a
 * transaction's end, or that compaction has emptied, still moves the offset.
 */
export async function* committedRecords(
  id: string,
  { batches, aborted }: Fetched,
  from: bigint,
): AsyncGenerator<{ records: KafkaRecord[]; next: bigint }> {
  const reader = new WireReader(batches);
  const unreached = new Set(aborted);
  const aborting = new Set<bigint>();
  while (reader.left >= FRAME_BYTES) {
    const [first, length] = [reader.int64(), reader.int32()];
    // The broker may cut the last batch short.
    if (reader.left < length) return;
    const batch = await openBatch(reader.take(length), first).catch((error: unknown) => {
      throw new DataError(`${id} at offset ${first} cannot be read: ${messageOf(error)}`);
    });
    for (const transaction of unreached) {
      if (transaction.firstOffset >= batch.next) continue;
      aborting.add(transaction.producer);
      unreached.delete(transaction);
    }
    const isControl = batch.attributes & ATTRIBUTES.isControl;
    const isAborted = batch.attributes & ATTRIBUTES.isTransactional && aborting.has(batch.producer);
    if (isControl) aborting.delete(batch.producer);
    const records = isControl || isAborted ? [] : batch.records.filter(({ offset }) => offset >= from);
    if (batch.next > from) yield { records, next: batch.next };
  }
}

async function openBatch(
  bytes: Buffer,
  first: bigint,
): Promise<{ attributes: number; producer: bigint; next: bigint; records: KafkaRecord[] }> {
  const header = new WireReader(bytes);
  header.skip(4); // The leader's epoch
  if (header.int8() !== FORMAT) throw new Error('it has the format of Kafka 0.10 or earlier');
  header.skip(4); // The checksum
  const attributes = header.int16();
  const next = first + BigInt(header.int32()) + 1n;
  const [firstTime, lastTime, producer] = [Number(header.int64()), Number(header.int64()), header.int64()];
  header.skip(6); // The producer's epoch and sequence
  const count = header.int32();
  if (count === 0) return { attributes, producer, next, records: [] };

  const body = new WireReader(await decompressed(attributes & ATTRIBUTES.codec, header.take(header.left)));
  const records = body.list(count, () => {
    const record = new WireReader(body.take(body.varint()));
    record.skip(1); // Attributes, which are unused
    const createdAt = firstTime + record.varint();
    return {
      timestamp: attributes & ATTRIBUTES.isAppendTime ? lastTime : createdAt,
      offset: first + BigInt(record.varint()),
      key: record.take(record.varint()),
      value: record.take(record.varint()),
    };
  });
  if (body.left !== 0) throw new Error('its records are damaged');
  return { attributes, producer, next, records };
}
