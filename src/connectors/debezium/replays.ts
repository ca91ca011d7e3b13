import { isObject, type Json, type Message, objectOf } from './envelope.js';

/**
 * A connector that was killed sends again all that followed its last saved offset, and applying that would double
 * versions. A message is passed over only if its place in the source's log lies within an unbroken stretch that the
 * partition has already given. Whenever that is in doubt it is applied, and so is all that follows it.
 */

interface Mark {
  server: unknown;
  /** Text that sorts in the order of commits. */
  order: string;
  /** In PostgreSQL, the transaction, and the change's place within it. */
  transaction?: number;
  lsn?: number;
  /** The commit's time, in microseconds. */
  at: number;
}

interface Stretch {
  first: Mark;
  last: Mark;
  latest: number;
  /** The offset that continues it. */
  next: string;
  isReplaying: boolean;
}

export type Stretches = Record<string, Stretch>;

const padded = (digits: unknown): string => String(digits).padStart(20, '0');

function markOf(source: Json): Mark | undefined {
  const { connector, name: server, ts_us, ts_ms, sequence, txId, lsn, file, pos, commit_lsn, change_lsn } = source;
  const at = Number(ts_us ?? Number(ts_ms) * 1000);
  if (connector === 'postgresql' && typeof txId === 'number' && typeof lsn === 'number') {
    // The sequence starts with where the transaction before this one committed.
    const [, before] = /^\[(?:null|"(\d+)"),/.exec(String(sequence)) ?? [];
    return { server, order: padded(before ?? 0), transaction: txId, lsn, at };
  }
  // Both places are hexadecimal, and of a fixed width.
  if (
    (connector === 'sqlserver' || connector === 'db2') &&
    typeof commit_lsn === 'string' &&
    typeof change_lsn === 'string'
  )
    return { server, order: commit_lsn + change_lsn, at };
  const isBinlog = (connector === 'mysql' || connector === 'mariadb') && typeof file === 'string' && Boolean(pos);
  return isBinlog ? { server, order: padded(/\d*$/.exec(file)) + padded(pos), at } : undefined;
}

/** Negative if `a` came before `b`, and undefined if that cannot be told. */
function compare(a: Mark, b: Mark): number | undefined {
  if (a.server !== b.server) return undefined;
  if (a.transaction !== undefined && a.transaction === b.transaction) return Number(a.lsn) - Number(b.lsn);
  if (a.order !== b.order) return a.order < b.order ? -1 : 1;
  return a.transaction === undefined ? 0 : undefined;
}

export class Replays {
  readonly #stretches: Map<string, Stretch>;

  constructor(stretches: Stretches = {}) {
    this.#stretches = new Map(Object.entries(structuredClone(stretches)));
  }

  get stretches(): Stretches {
    return structuredClone(Object.fromEntries(this.#stretches));
  }

  /** Call for each of a partition's messages, in order. */
  isReplay(partition: string, offset: bigint, { value: { payload } }: Message): boolean {
    // Compaction leaves gaps, and what was in one may now be there only as its repeat.
    if (this.#stretches.get(partition)?.next !== String(offset)) this.#stretches.delete(partition);
    const stretch = this.#stretches.get(partition);
    const next = String(offset + 1n);
    if (stretch) stretch.next = next;
    // A tombstone goes with the delete before it.
    if (!isObject(payload)) return payload === null && Boolean(stretch?.isReplaying);
    const mark = payload.op === 'r' ? undefined : markOf(objectOf(payload.source));
    if (!mark) {
      if ('op' in payload) this.#stretches.delete(partition);
      return false;
    }
    const sinceLast = stretch && compare(mark, stretch.last);
    if (stretch && sinceLast !== undefined && sinceLast >= 0) {
      Object.assign(stretch, { last: mark, latest: Math.max(stretch.latest, mark.at), isReplaying: false });
      return false;
    }
    if (stretch && sinceLast !== undefined && mark.at <= stretch.latest && (compare(mark, stretch.first) ?? -1) >= 0) {
      stretch.isReplaying = true;
      return true;
    }
    this.#stretches.set(partition, { first: mark, last: mark, latest: mark.at, next, isReplaying: false });
    return false;
  }
}
