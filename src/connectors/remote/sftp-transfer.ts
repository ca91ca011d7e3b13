import { createReadStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import type Client from 'ssh2-sftp-client';
import { FileChangedError } from '../../engine/duckdb/file-versions.js';

/**
 * Moves a file's bytes with many requests under way, sent in order. The client's streams wait for each answer, let
 * anyone write to what they upload, and miss an error on closing; its "fast" methods write out of order.
 */

type Channel = Awaited<ReturnType<Client['connect']>>;

/** Small enough for one packet on any server. */
const REQUEST_BYTES = 30_000;
const REQUESTS_AT_ONCE = 64;

const requestStarts = (bytes: number): number[] =>
  Array.from({ length: Math.ceil(bytes / REQUEST_BYTES) }, (_, index) => index * REQUEST_BYTES);

const answer = <T = void>(request: (done: (error?: Error | null, value?: T) => void) => void): Promise<T> =>
  new Promise((resolve, reject) => request((error, value) => (error ? reject(error) : resolve(value as T))));

/** Without a `mode`, the new file gets the server's usual permissions. */
export async function sendFile(channel: Channel, from: string, to: string, mode?: number): Promise<void> {
  const handle = await answer<Buffer>((done) => channel.open(to, 'w', { mode }, done));
  let position = 0;
  for await (const block of createReadStream(from, { highWaterMark: REQUEST_BYTES * REQUESTS_AT_ONCE })) {
    const write = (start: number): Promise<void> => {
      const length = Math.min(REQUEST_BYTES, block.length - start);
      return answer((done) => channel.write(handle, block, start, length, position + start, done));
    };
    await Promise.all(requestStarts(block.length).map(write));
    position += block.length;
  }
  await answer((done) => channel.close(handle, done));
}

export async function fetchFile(channel: Channel, from: string, to: string): Promise<void> {
  const handle = await answer<Buffer>((done) => channel.open(from, 'r', done));
  // Not every server describes an open file.
  const stamp = (): Promise<string> =>
    answer<{ size: number; mtime: number }>((done) => channel.fstat(handle, done)).then(
      ({ size, mtime }) => `${size},${mtime}`,
      () => '',
    );
  const before = await stamp();
  await writeFile(to, blocksOf(channel, handle));
  const after = await stamp();
  await answer((done) => channel.close(handle, done));
  if (after !== before) throw new FileChangedError(from);
}

/** Reads until the server says that the file has ended, whatever size it gave. */
async function* blocksOf(channel: Channel, handle: Buffer): AsyncGenerator<Buffer> {
  for (let [position, requests] = [0, 1]; ; ) {
    const block = Buffer.allocUnsafe(REQUEST_BYTES * requests);
    const read = (start: number): Promise<number> =>
      answer<number>((done) => channel.read(handle, block, start, REQUEST_BYTES, position + start, done));
    const lengths = await Promise.all(requestStarts(block.length).map(read));
    // An answer may be short anywhere, which leaves a gap before the next one.
    const short = lengths.findIndex((length) => length < REQUEST_BYTES);
    const bytes = short < 0 ? block.length : short * REQUEST_BYTES + (lengths[short] as number);
    if (bytes === 0) return;
    yield block.subarray(0, bytes);
    position += bytes;
    requests = short < 0 ? REQUESTS_AT_ONCE : 1;
  }
}
