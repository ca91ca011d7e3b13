import * as kafka from '@platformatic/kafka';
import { DataError, messageOf } from '../../support/errors.js';

/** The client reads each record batch's checksum and does not check it, so that is done here, on the broker's bytes. */

type FetchResponse = kafka.fetchV17.FetchResponse;

/** A batch starts with its first offset, length, leader's epoch, format and checksum, which covers all that follows. */
const HEAD_BYTES = 21;
const FORMAT = 2;
/** The first version of the fetch request with tagged fields in its headers. */
const FLEXIBLE_VERSION = 12;

const intact = new WeakSet<kafka.RecordsBatch>();

export const isIntact = (batch: kafka.RecordsBatch): boolean => intact.has(batch);

/** A consumer whose fetched batches can be asked whether they are intact. */
export class CheckingConsumer extends kafka.Consumer {
  override [kafka.kGetApi]<Request extends unknown[], Response>(
    name: string,
    callback: kafka.Callback<kafka.API<Request, Response>>,
  ): void {
    super[kafka.kGetApi]<Request, Response>(name, (error, api) =>
      callback(error, api && name === 'Fetch' ? checking(api) : api),
    );
  }
}

function checking<Request extends unknown[], Response>({
  key,
  version,
}: kafka.API<Request, Response>): kafka.API<Request, Response> {
  const { createRequest, parseResponse } = Reflect.get(kafka, `fetchV${version}`) as typeof kafka.fetchV17;
  const parse: kafka.ResponseParser<Response> = (...answer) => {
    try {
      const response = parseResponse(...answer);
      markIntact(response, answer[3].buffer.buffer);
      return response as Response;
    } catch (error) {
      if (error instanceof kafka.ResponseError) throw error;
      throw new DataError(`a batch of Kafka's messages cannot be read: ${messageOf(error)}`);
    }
  };
  const isFlexible = version >= FLEXIBLE_VERSION;
  return kafka.createAPI(key, version, createRequest, parse, isFlexible, isFlexible);
}

function markIntact({ responses }: FetchResponse, bytes: Buffer): void {
  let end = 0;
  for (const batch of responses.flatMap(({ partitions }) => partitions.flatMap(({ records }) => records ?? []))) {
    const head = kafka.Writer.create()
      .appendInt64(batch.firstOffset)
      .appendInt32(batch.length)
      .appendInt32(batch.partitionLeaderEpoch)
      .appendInt8(FORMAT)
      .appendUnsignedInt32(batch.crc);
    const start = bytes.indexOf(head.buffer, end);
    if (start < 0) continue;
    end = start + kafka.BATCH_HEAD + batch.length;
    if (kafka.crc32c(bytes.subarray(start + HEAD_BYTES, end)) === batch.crc) intact.add(batch);
  }
}
