import { AsyncResource } from 'node:async_hooks';
import { createHash, randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { namesOf } from '../engine/frame/relation.js';
import { type Row, readRows } from '../engine/frame/rows.js';
import { stringifyJson } from '../engine/json/text.js';
import { modelRunOn } from '../models/model-run.js';
import { backoffAfter } from '../run/follow/follower.js';
import { ident, idents } from '../sql/quote.js';
import { asRowsmithError } from '../support/errors.js';
import { currentScope, pause, uninterrupted, warn, withScope } from '../support/scope.js';
import type { Activity, Listener } from '../warehouse/activity.js';
import { tableLabel, tableSql, type Warehouse } from '../warehouse/interface.js';
import { tableId } from '../warehouse/table-id.js';
import type { Look, Watcher, WatchPosition } from '../warehouse/watch/watched-table.js';
import {
  deletedRow,
  endWatching,
  lookAt,
  OPERATION,
  repeatedKeyError,
  rowsWithKeys,
} from '../warehouse/watch/watched-table.js';

/** The net changes to a table between two of its committed states. No key is in both lists. */
export interface Changes<R = Row, Key extends keyof R = keyof R> {
  /** The rows that are new or have changed. */
  upserts: R[];
  /** The keys of the rows that have gone. */
  deletes: Pick<R, Key>[];
  /** Set if `upserts` has every row: in the first batch, and after the consumer has fallen too far behind. */
  hasAllRows: boolean;
}

/** A consumer that takes longer than this over a batch no longer holds back the tidying of change records. */
const PATIENCE = 10 * 60_000;
const LAG = 100;
const TIDY_MILLISECONDS = 5000;

/** However many watches there are, they have this many connections. */
const MAX_AT_ONCE = 4;

/** What the watches of one pipeline share. */
export class Watches {
  readonly warehouse: Warehouse;
  readonly activity: Activity;
  readonly #limit = pLimit(MAX_AT_ONCE);
  #untidySince: number | undefined;

  constructor(warehouse: Warehouse, activity: Activity) {
    this.warehouse = warehouse;
    this.activity = activity;
  }

  /** Runs work that moves a hold on the table's change records. */
  inTurn<T>(id: string, work: () => Promise<T>): Promise<T> {
    return this.#limit(AsyncResource.bind(work)).finally(() => {
      modelRunOn(this.warehouse).leaveForLater([id]);
      this.#untidySince ??= Date.now();
      return this.warehouse.sharesEngine && this.#limit.pendingCount === 0 && this.warehouse.release();
    });
  }

  /** Drops the change records that have been read, if some are older than `age`. What is left is a later run's to drop. */
  async tidy(age = TIDY_MILLISECONDS): Promise<void> {
    if (Date.now() - (this.#untidySince ?? Number.POSITIVE_INFINITY) < age) return;
    this.#untidySince = undefined;
    await withScope({}, () => modelRunOn(this.warehouse).finish()).catch(() => {});
  }

  end(): Promise<void> {
    return uninterrupted(() => this.tidy(0).then(() => this.warehouse.release()));
  }
}

/** One consumer's watch. It reads only when asked for the next batch, so a slow one gets fewer and larger batches. */
export class LiveWatch {
  readonly #shared: Watches;
  readonly #watcher: Watcher;
  readonly #listener: Listener;
  readonly #id: string;
  /** For each key that the consumer has, a hash of its row. */
  readonly #sent = new Map<string, { key: Row; hash: string }>();
  #position: WatchPosition | undefined;
  #lookedAt = 0;

  constructor(shared: Watches, watched: Omit<Watcher, 'reader' | 'patience'>) {
    this.#shared = shared;
    this.#watcher = { ...watched, reader: `live_${randomUUID()}`, patience: PATIENCE };
    this.#listener = shared.activity.listen(LAG);
    this.#id = tableId(watched.table, shared.warehouse.dialect);
  }

  /** Waits for the next changes. Undefined once the scope is cancelled. */
  async next(): Promise<Changes | undefined> {
    const { signal } = currentScope();
    for (let faults = 0; !signal.aborted; ) {
      await this.#shared.tidy();
      const isTouched = this.#position?.records ? this.#listener.isTouched([this.#id]) : this.#listener.hasMoved();
      if (!isTouched && faults === 0 && this.#position && Date.now() - this.#lookedAt < PATIENCE / 5) {
        await this.#listener.next();
        continue;
      }
      try {
        const changes = await withScope({}, () => this.#read());
        if (changes) return changes;
        faults = 0;
        // A table without change records is read whole, which must not take all of the warehouse's time.
        if (!this.#position?.records) await pause((Date.now() - this.#lookedAt) * 10);
      } catch (thrown) {
        if (signal.aborted) break;
        const error = asRowsmithError(thrown);
        if (!error.retryable) throw error;
        if (faults++ === 0) warn(`watching ${tableLabel(this.#watcher.table)}: ${error.message}; trying again`);
        await pause(backoffAfter(faults)).catch(() => {});
      }
    }
    return undefined;
  }

  /** What is not let go of now lapses by itself. */
  async end(): Promise<void> {
    this.#listener.close();
    const { warehouse } = this.#shared;
    await uninterrupted(() => this.#shared.inTurn(this.#id, () => endWatching(warehouse, this.#watcher))).catch(
      () => {},
    );
  }

  async #read(): Promise<Changes | undefined> {
    const since = this.#position;
    this.#lookedAt = Date.now();
    const found = await this.#shared.inTurn(this.#id, () =>
      lookAt(this.#shared.warehouse, this.#watcher, since, async (look) =>
        look.isQuiet ? undefined : { look, rows: await look.fetch(rowsSql(look)) },
      ),
    );
    if (!found) return undefined;

    const { key, touched, fellBehind, position } = found.look;
    const changes: Changes = { upserts: [], deletes: [], hasAllRows: !since || fellBehind !== undefined };
    const present = new Map<string, { key: Row; hash: string }>();
    const listed = new Set(touched ? [] : this.#sent.keys());
    for await (const chunk of readRows(found.rows)) {
      for (const { [OPERATION]: isPresent, ...row } of chunk) {
        const own = Object.fromEntries(key.map(({ name }) => [name, row[name]]));
        const id = stringifyJson(own);
        listed.add(id);
        if (!isPresent) continue;
        if (present.has(id)) throw repeatedKeyError(this.#watcher);
        const hash = createHash('md5').update(stringifyJson(row)).digest('base64');
        present.set(id, { key: own, hash });
        if (changes.hasAllRows || this.#sent.get(id)?.hash !== hash) changes.upserts.push(row);
      }
    }
    for (const id of listed) {
      const [before, now] = [this.#sent.get(id), present.get(id)];
      if (now) this.#sent.set(id, now);
      else if (before && this.#sent.delete(id)) changes.deletes.push(before.key);
    }
    this.#position = position;
    return changes.hasAllRows || changes.upserts.length + changes.deletes.length > 0 ? changes : undefined;
  }
}

/** The rows that may have changed, and with `__op` false, the keys that may have gone. */
function rowsSql(look: Look): string {
  const { object, touched, key } = look;
  const present = `select ${idents(namesOf(object.columns))}, true as ${ident(OPERATION)}`;
  const order = `order by ${idents(namesOf(key))}`;
  if (!touched) return `${present} from ${tableSql(object.table)} ${order}`;
  return `
    with touched as (select distinct * from (${touched}) as changed)
    ${present} from (${rowsWithKeys(look, 'touched')}) as watched
    union all
    select ${deletedRow(look)}, false from touched
    ${order}`;
}
