import { createHash, randomUUID } from 'node:crypto';
import { namesOf } from '../engine/frame/relation.js';
import { type Row, readRows } from '../engine/frame/rows.js';
import { stringifyJson } from '../engine/json/text.js';
import { ident, idents } from '../engine/sql/quote.js';
import { modelRunOn } from '../models/model-run.js';
import { backoffAfter } from '../run/follow/follower.js';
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

/** One consumer's watch. It reads only when asked for the next batch, so a slow one gets fewer and larger batches. */
export class LiveWatch {
  readonly #warehouse: Warehouse;
  readonly #watcher: Watcher;
  readonly #listener: Listener;
  readonly #ids: string[];
  /** For each key that the consumer has, a hash of its row. */
  readonly #sent = new Map<string, { key: Row; hash: string }>();
  #position: WatchPosition | undefined;
  #lookedAt = 0;
  #tidiedAt = Date.now();

  constructor(warehouse: Warehouse, activity: Activity, watched: Omit<Watcher, 'reader' | 'patience'>) {
    this.#warehouse = warehouse;
    this.#watcher = { ...watched, reader: `live_${randomUUID()}`, patience: PATIENCE };
    this.#listener = activity.listen(LAG);
    this.#ids = [tableId(watched.table, warehouse.dialect)];
  }

  /** Waits for the next changes. Undefined once the scope is cancelled. */
  async next(): Promise<Changes | undefined> {
    const { signal } = currentScope();
    for (let faults = 0; !signal.aborted; ) {
      const isTouched = this.#position?.records ? this.#listener.isTouched(this.#ids) : this.#listener.hasMoved();
      if (!isTouched && faults === 0 && this.#position && Date.now() - this.#lookedAt < PATIENCE / 5) {
        await this.#tidyIfDue();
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
  end(): Promise<void> {
    this.#listener.close();
    return uninterrupted(async () => {
      if (this.#lookedAt > 0)
        await endWatching(this.#warehouse, this.#watcher).then(
          () => this.#tidy(),
          () => {},
        );
      await this.#warehouse.release();
    });
  }

  async #tidyIfDue(): Promise<void> {
    if (this.#lookedAt > this.#tidiedAt && Date.now() - this.#tidiedAt > TIDY_MILLISECONDS) await this.#tidy();
  }

  async #tidy(): Promise<void> {
    this.#tidiedAt = Date.now();
    modelRunOn(this.#warehouse).leaveForLater(this.#ids);
    await withScope({}, () => modelRunOn(this.#warehouse).finish()).catch(() => {});
  }

  async #read(): Promise<Changes | undefined> {
    await this.#tidyIfDue();
    const since = this.#position;
    this.#lookedAt = Date.now();
    const found = await lookAt(this.#warehouse, this.#watcher, since, async (look) =>
      look.isQuiet ? undefined : { look, rows: await look.fetch(rowsSql(look)) },
    ).finally(() => this.#warehouse.sharesEngine && this.#warehouse.release());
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
