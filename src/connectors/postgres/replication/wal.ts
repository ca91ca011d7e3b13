import { ident, literal } from '../../../sql/quote.js';
import { ConnectionError, codeOf, DataError } from '../../../support/errors.js';
import { unlessCancelled } from '../../../support/scope.js';
import { type Postgres, postgresError } from '../connection.js';
import { formatLsn, type Message, parseMessage } from './pgoutput.js';
import { RESYNC_HINT } from './slot.js';

const MAX_QUEUED_BYTES = 8 * 2 ** 20;
const STATUS_MILLISECONDS = 500;
const SILENCE_MILLISECONDS = 120_000;
const DATA = 'w'.charCodeAt(0);
const DATA_HEADER_BYTES = 25;

/** A pgoutput message; or word that everything before an LSN has been sent. */
export type WalItem = Message | { tag: 'keepalive'; sentLsn: bigint; wantsReply: boolean };

/** The log is decoded as of its own time, so a publication that was dropped stays missing even once it is made again. */
function streamError(error: unknown, server: string): Error {
  const sorted = postgresError(error, server);
  return codeOf(error) === '42704' ? new DataError(sorted.message, { hint: RESYNC_HINT }) : sorted;
}

/**
 * A slot's stream. The server is only ever told of a position that `acknowledge` was given, exactly as given:
 * a byte more, or a word on a timer, would let it discard changes that are not stored yet.
 */
export class WalStream {
  readonly #postgres: Postgres;
  readonly #timer: NodeJS.Timeout;
  #queue: WalItem[] = [];
  #head = 0;
  #queuedBytes = 0;
  #acknowledged = 0n;
  #heardAt = Date.now();
  #isStarted = false;
  #error: Error | undefined;
  #wake = (): void => {};

  /** `postgres` is a replication connection, which the stream takes over. */
  constructor(postgres: Postgres, slot: string, from: bigint) {
    this.#postgres = postgres;
    const { connection } = postgres.client;
    connection.on('replicationStart', () => {
      this.#isStarted = true;
      this.#sendStatus();
    });
    connection.on('copyData', ({ chunk }: { chunk: Buffer }) => this.#receive(chunk));
    postgres.client
      .query(
        `START_REPLICATION SLOT ${ident(slot)} LOGICAL ${formatLsn(from)} (proto_version '1', publication_names ${literal(ident(slot))})`,
      )
      .then(
        () => this.#fail(new ConnectionError(`${postgres.label} ended the stream`)),
        (error: unknown) => this.#fail(streamError(error, postgres.label)),
      );
    this.#timer = setInterval(() => this.#sendStatus(), STATUS_MILLISECONDS);
  }

  /** The next item, without taking it; undefined if none has come. */
  peek(): WalItem | undefined {
    return this.#queue[this.#head];
  }

  take(): void {
    if (++this.#head < this.#queue.length) return;
    [this.#queue, this.#head, this.#queuedBytes] = [[], 0, 0];
    this.#postgres.client.connection.stream.resume();
  }

  /** Waits for an item, for at most `milliseconds`. */
  async wait(milliseconds: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const woken = new Promise<void>((resolve) => {
      this.#wake = resolve;
      timer = setTimeout(resolve, this.#error ? 0 : milliseconds);
    });
    await unlessCancelled(woken).finally(() => clearTimeout(timer));
    if (this.#error) throw this.#error;
  }

  acknowledge(lsn: bigint): void {
    this.#acknowledged = lsn;
    this.#sendStatus();
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    const { connection } = this.#postgres.client;
    connection.removeAllListeners('copyData');
    [this.#queue, this.#head] = [[], 0];
    connection.stream.resume();
    // Ending the copy first lets the server read the last acknowledgement.
    if (this.#isStarted && !this.#error) {
      const ended = new Promise<void>((resolve) => {
        this.#wake = resolve;
        setTimeout(resolve, 1000).unref();
      });
      (connection as unknown as { endCopyFrom(): void }).endCopyFrom();
      await ended;
    }
    this.#fail(new ConnectionError(`the stream from ${this.#postgres.label} is closed`));
    await this.#postgres.close();
  }

  #receive(chunk: Buffer): void {
    this.#heardAt = 0;
    // The driver reuses its buffer, so a message is parsed at once.
    const item: WalItem | undefined =
      chunk[0] === DATA
        ? parseMessage(chunk, DATA_HEADER_BYTES)
        : { tag: 'keepalive', sentLsn: chunk.readBigInt64BE(1), wantsReply: chunk[17] === 1 };
    if (!item) return;
    this.#queue.push(item);
    this.#queuedBytes += chunk.length;
    if (this.#queuedBytes > MAX_QUEUED_BYTES) this.#postgres.client.connection.stream.pause();
    this.#wake();
  }

  #fail(error: Error): void {
    this.#error ??= error;
    this.#wake();
  }

  /** Keeps the connection alive while a batch is being loaded, and asks the server how far it has got. */
  #sendStatus(): void {
    const { connection } = this.#postgres.client;
    if (this.#heardAt === 0 || connection.stream.isPaused()) this.#heardAt = Date.now();
    if (Date.now() - this.#heardAt > SILENCE_MILLISECONDS)
      this.#fail(new ConnectionError(`${this.#postgres.label} has gone silent`));
    if (!this.#isStarted || this.#error) return;
    const status = Buffer.alloc(34);
    status.write('r');
    for (const offset of [1, 9, 17]) status.writeBigInt64BE(this.#acknowledged, offset);
    status[33] = 1;
    (connection as unknown as { sendCopyFromChunk(chunk: Buffer): void }).sendCopyFromChunk(status);
  }
}
