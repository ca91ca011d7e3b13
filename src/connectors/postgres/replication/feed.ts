import type { Relation } from '../../../engine/frame/relation.js';
import { uninterrupted, warn } from '../../../support/scope.js';
import type { TableChoice } from '../../databases/table-patterns.js';
import type { ReadRequest } from '../../files/options.js';
import { Postgres, withPostgres } from '../connection.js';
import { readQuery } from '../read.js';
import { Collector } from './collector.js';
import type { FollowedTable } from './followed-table.js';
import { formatLsn, parseLsn } from './pgoutput.js';
import { dropOwnPublication, findPublication, publishTables } from './publication.js';
import { endOfLog, markOf, replayLoaded, restoredSource } from './same-log.js';
import { checkSlot, connectForReplication, dropSlot, hasSlot, refuseTakenSlot, takeSnapshot } from './slot.js';
import { baseTypes, checkServer, describeTables } from './tables.js';
import { WalStream } from './wal.js';

interface FeedPosition {
  slot: string;
  /** Every transaction that commits before this has been loaded. */
  lsn: string;
  /** Each table's signature when it was last read whole. */
  tables: Record<string, string>;
  /** The mark of the last transaction loaded; empty if there has been none. Earlier versions stored none. */
  last?: string;
  /** The publication's revision. */
  revision?: string;
}

export interface FeedBatch {
  output: Map<string, Relation>;
  position: FeedPosition;
  /** Seconds between the last change's commit at the source and now. */
  lag?: number;
  acknowledge?(): void;
}

export interface FeedTerms extends Pick<ReadRequest, 'reject'> {
  url: string;
  tables: TableChoice;
  slot: string;
  /** Whether a slot of that name, if there is one, may be replaced. */
  ownsSlot: boolean;
  /** Undefined to start from a new snapshot. */
  position: FeedPosition | undefined;
  follow: boolean;
  whole: boolean;
  /** Asked if the first batch is not acknowledged: whether its position was stored all the same. */
  isStored(position: FeedPosition): Promise<boolean>;
}

const BATCH_BYTES = 128 * 2 ** 20;
/** How long a follower lets changes gather while they trickle, and while they pour. */
const GATHER_MILLISECONDS = { least: 200, most: 3000 };
/** How often a follower with nothing to load still moves its position, so that the source can discard its log. */
const IDLE_MILLISECONDS = 5000;

/** A PostgreSQL database's changes by logical replication, in batches of whole transactions. */
export async function* replicate(terms: FeedTerms): AsyncGenerator<FeedBatch> {
  const { url, slot } = terms;
  const postgres = await Postgres.connect(url);
  try {
    await checkServer(postgres);
    const wanted = await describeTables(postgres, terms.tables, slot);
    let { position } = terms;
    const confirmed = position && (await checkSlot(postgres, slot, parseLsn(position.lsn)));
    if (position && parseLsn(position.lsn) > (await endOfLog(postgres))) throw restoredSource(postgres);
    if (!position && !terms.ownsSlot) await refuseTakenSlot(postgres, slot);
    if (position) await publishTables(postgres, slot, wanted);
    else {
      position = yield* begin(postgres, terms, wanted);
      if (!terms.follow) return;
    }
    const start = (position.last === undefined ? undefined : confirmed) ?? parseLsn(position.lsn);
    const feed = new Feed(terms, postgres, new WalStream(await connectForReplication(url), slot, start), position);
    try {
      yield* feed.batches(start);
    } finally {
      await feed.close();
    }
  } finally {
    await postgres.close();
  }
}

/** Makes the publication and the slot, and gives the first snapshot. Unless that is loaded, it leaves neither behind. */
async function* begin(
  postgres: Postgres,
  terms: FeedTerms,
  wanted: FollowedTable[],
): AsyncGenerator<FeedBatch, FeedPosition> {
  const { url, slot } = terms;
  let isOurs = !(await hasSlot(postgres, slot));
  let position: FeedPosition | undefined;
  try {
    await publishTables(postgres, slot, wanted);
    const tables = await describeTables(postgres, terms.tables, slot);
    const revision = (await findPublication(postgres, slot))?.revision;
    await dropSlot(postgres, slot);
    isOurs = true;
    const snapshot = await takeSnapshot(terms, tables, slot);
    position = { slot, lsn: formatLsn(snapshot.lsn), tables: signaturesOf(tables), last: '', revision };
    const acknowledge = (): void => {
      isOurs = false;
    };
    yield { output: snapshot.tables, position, acknowledge };
    return position;
  } finally {
    if (isOurs)
      await uninterrupted(async () => {
        if (position && (await terms.isStored(position))) return;
        await withPostgres(url, async (cleaner) => {
          await dropSlot(cleaner, slot);
          await dropOwnPublication(cleaner, slot);
        });
      }).catch(() => warn(`the replication slot ${slot} may be left on the source; rowsmith drop-slot removes it`));
  }
}

/** Some of each table's present rows, leaving the source as it is. */
export function previewTables(url: string, names: TableChoice): Promise<Map<string, Relation>> {
  return withPostgres(url, async (postgres) => {
    const output = new Map<string, Relation>();
    for (const { name, sql, key } of await describeTables(postgres, names)) {
      output.set(name, {
        ...(await readQuery(postgres, `select * from ${sql} limit 10000`, { nestedAsText: true })),
        key,
      });
    }
    return output;
  });
}

const signaturesOf = (tables: readonly FollowedTable[]): Record<string, string> =>
  Object.fromEntries(tables.map(({ name, signature }) => [name, signature]));

class Feed {
  readonly #wal: WalStream;
  readonly #terms: FeedTerms;
  readonly #postgres: Postgres;
  readonly #collector: Collector;
  #position: FeedPosition;
  /** Everything before this has been gathered. */
  #lsn: bigint;
  #last: string | undefined;
  #revision: string | undefined;
  #isInTransaction = false;
  #isReplyWanted = false;
  #lookedAt = 0;

  constructor(terms: FeedTerms, postgres: Postgres, wal: WalStream, position: FeedPosition) {
    this.#terms = terms;
    this.#postgres = postgres;
    this.#collector = new Collector(terms.reject);
    this.#last = position.last;
    this.#wal = wal;
    this.#position = position;
    this.#lsn = parseLsn(position.lsn);
  }

  async *batches(start: bigint): AsyncGenerator<FeedBatch> {
    const { follow, whole } = this.#terms;
    const collector = this.#collector;
    const present = follow ? undefined : await endOfLog(this.#postgres);
    await this.#lookAtTables();
    if (start < this.#lsn) {
      const loaded = { slot: this.#position.slot, lsn: this.#lsn, last: this.#last ?? '' };
      await replayLoaded(this.#postgres, this.#wal, loaded, (relation) => collector.add(relation));
    }
    const isFull = (): boolean => !whole && collector.bytes > BATCH_BYTES;
    const gather = (): Promise<void> => {
      const isDue = follow ? this.#followerClock() : () => false;
      return this.#gather(present, () => isFull() || isDue());
    };
    let ahead: Promise<void> | undefined;
    do {
      await (ahead ?? gather());
      ahead = undefined;
      const hasBacklog = isFull();
      const lag = collector.bytes > 0 ? Math.max(0, Date.now() / 1000 - Number(collector.committedAt) / 1e6) : 0;
      const snapshots = await this.#rereadStaleTables();
      const lsn = this.#lsn;
      if (snapshots.size === 0 && formatLsn(lsn) === this.#position.lsn) continue;
      this.#position = {
        ...this.#position,
        lsn: formatLsn(lsn),
        tables: signaturesOf(collector.tables),
        last: this.#last,
        revision: this.#revision,
      };
      const output = await collector.take(snapshots);
      // The server goes on decoding while this batch is loaded. A failure is reported when its turn comes.
      if (hasBacklog) ahead = gather();
      ahead?.catch(() => {});
      yield { output, position: this.#position, lag, acknowledge: () => this.#wal.acknowledge(lsn) };
    } while (ahead || present === undefined || this.#lsn < present);
  }

  async close(): Promise<void> {
    await this.#wal.close();
    await this.#collector.discard();
  }

  #followerClock(): () => boolean {
    const started = Date.now();
    let firstChange: number | undefined;
    this.#isReplyWanted = false;
    return () => {
      // A server that is shutting down waits until its whole log is acknowledged.
      if (this.#collector.bytes === 0)
        return Date.now() - started > (this.#isReplyWanted ? GATHER_MILLISECONDS.least : IDLE_MILLISECONDS);
      firstChange ??= Date.now();
      return Date.now() - firstChange > GATHER_MILLISECONDS[this.#wal.peek() ? 'most' : 'least'];
    };
  }

  /** Reads whole transactions, until `isEnough` or until the next would commit at or after `limit`. */
  async #gather(limit: bigint | undefined, isEnough: () => boolean): Promise<void> {
    while (this.#isInTransaction || !((limit !== undefined && this.#lsn >= limit) || isEnough())) {
      const item = this.#wal.peek();
      if (item === undefined) {
        await this.#wal.wait(50);
        continue;
      }
      if (item.tag === 'begin' && limit !== undefined && item.commitLsn >= limit) {
        this.#lsn = limit;
        return;
      }
      this.#wal.take();
      if (item.tag === 'keepalive') {
        this.#isReplyWanted ||= item.wantsReply;
        if (!this.#isInTransaction && item.sentLsn > this.#lsn) this.#lsn = item.sentLsn;
        continue;
      }
      if (item.tag === 'begin') [this.#isInTransaction, this.#last] = [true, markOf(item)];
      if (item.tag === 'commit') [this.#isInTransaction, this.#lsn] = [false, item.endLsn];
      this.#collector.add(item);
    }
  }

  async #lookAtTables(): Promise<void> {
    this.#collector.tables = await describeTables(this.#postgres, this.#terms.tables, this.#position.slot);
    const publication = await findPublication(this.#postgres, this.#position.slot);
    [this.#revision, this.#collector.isShared] = [publication?.revision, publication?.isOwn === false];
    this.#lookedAt = Date.now();
    this.#collector.domains = await baseTypes(this.#postgres);
    this.#collector.sawRelation = false;
  }

  /**
   * The log does not carry a new table's rows, a new column's default or a retyped column's values. Such tables are
   * read again, and the stream is brought up to that very moment, so that no version is missed or out of order.
   */
  async #rereadStaleTables(): Promise<Map<string, Relation>> {
    const collector = this.#collector;
    const isDue = Date.now() - this.#lookedAt > IDLE_MILLISECONDS;
    if (collector.sawRelation || isDue) await this.#lookAtTables();
    // While the publication had other options, it may have left out changes to any table.
    const { revision = this.#revision, tables } = this.#position;
    const known = new Map(revision === this.#revision ? Object.entries(tables) : []);
    const isAltered = ({ name, signature }: FollowedTable): boolean => known.get(name) !== signature;
    const isStale = (table: FollowedTable): boolean => isAltered(table) || collector.incomplete.has(table.name);
    if (!collector.tables.some(isStale)) return new Map();

    await publishTables(this.#postgres, this.#position.slot, collector.tables);
    await this.#lookAtTables();
    const stale = collector.tables.filter(isStale);
    const snapshot = await takeSnapshot(this.#terms, stale);
    await this.#gather(snapshot.lsn, () => false);
    // A table that fell short only in that last stretch is read with the next batch.
    const late = collector.tables.filter((table) => collector.incomplete.has(table.name) && !stale.includes(table));
    collector.tables = collector.tables.map((table) => (late.includes(table) ? { ...table, signature: '' } : table));
    collector.sawRelation = true;
    return snapshot.tables;
  }
}
