import { stack } from '../../../engine/frame/combine.js';
import type { Relation } from '../../../engine/frame/relation.js';
import { counted } from '../../../support/messages.js';
import { defer, warn } from '../../../support/scope.js';
import type { ReadRequest } from '../../files/options.js';
import type { PostgresField } from '../types.js';
import type { FollowedTable } from './followed-table.js';
import type { Message, Tuple } from './pgoutput.js';
import { Spool } from './spool.js';
import { columnNames } from './tables.js';

/** Gathers the stream's messages into each table's changes. */
export class Collector {
  tables: readonly FollowedTable[] = [];
  domains: ReadonlyMap<number, Pick<PostgresField, 'oid' | 'modifier'>> = new Map();
  /** Whether the publication is someone else's, and so may hold tables that are not followed. */
  isShared = false;
  /** The size of what has been gathered since the last `take`. */
  bytes = 0;
  /** When the last transaction committed at the source, in microseconds since 1970. */
  committedAt = '0';
  /** Whether the server has described a table, as it does after a change to one. */
  sawRelation = false;
  /** Tables with a value that only a history, or a new snapshot, can supply. */
  readonly incomplete = new Set<string>();
  readonly #fields = new Map<number, PostgresField[]>();
  readonly #unfollowed = new Set<number>();
  readonly #reject: ReadRequest['reject'];
  #spools = new Map<number, Spool[]>();

  constructor(reject: ReadRequest['reject']) {
    this.#reject = reject;
  }

  add(message: Message): void {
    if (message.tag === 'begin') this.committedAt = String(message.microseconds);
    if (message.tag === 'truncate') for (const oid of message.oids) this.#write(oid, 'truncate', []);
    if (message.tag === 'row') this.#addRow(message);
    if (message.tag !== 'relation') return;
    const isFollowed = this.tables.some(({ oid, name }) => oid === message.oid || name === message.name);
    if (this.isShared && !isFollowed) this.#unfollowed.add(message.oid);
    else this.#unfollowed.delete(message.oid);
    const fields = message.fields.map((field) => ({ ...field, ...this.domains.get(field.oid) }));
    if (JSON.stringify(fields) !== JSON.stringify(this.#fields.get(message.oid))) this.#fields.set(message.oid, fields);
    this.sawRelation = true;
  }

  /** Each table's changes, in order, followed by its rows in `snapshots`. */
  async take(snapshots: ReadonlyMap<string, Relation>): Promise<Map<string, Relation>> {
    const output = new Map<string, Relation>();
    const taken = [...this.#spools.values()].flat();
    defer(() => Promise.all(taken.map((spool) => spool.discard())));
    for (const table of this.tables) {
      const { oid, schema, name } = table;
      const parts = await Promise.all(
        (this.#spools.get(oid) ?? []).map((spool) => spool.relation(table, this.#reject)),
      );
      const snapshot = snapshots.get(name);
      if (!snapshot && parts.length === 0) continue;
      const all = await stack(snapshot ? [...parts, snapshot] : parts, 'changes');
      const columns = [...columnNames(table.columns).values()];
      output.set(name, {
        ...all,
        completeAt: snapshot?.completeAt,
        source: { schema, table: name, columns, neverRepeats: true },
      });
    }
    const orphans = [...this.#spools].filter(([oid]) => !this.tables.some((table) => table.oid === oid));
    const rows = orphans.flatMap(([, spools]) => spools).reduce((sum, spool) => sum + spool.rows, 0);
    if (rows > 0)
      warn(`${counted(rows, 'change')} left out, to a table that has since been made anew or is no longer followed`);
    [this.#spools, this.bytes] = [new Map(), 0];
    this.incomplete.clear();
    return output;
  }

  /** Removes what has been gathered and not taken. */
  async discard(): Promise<void> {
    await Promise.all([...this.#spools.values()].flat().map((spool) => spool.discard()));
  }

  #addRow({ oid, before, after }: Message & { tag: 'row' }): void {
    const table = before && this.tables.find((candidate) => candidate.oid === oid);
    if (!table || !before) {
      this.#write(oid, after ? 'upsert' : 'delete', after ?? before?.map((value) => value ?? null) ?? []);
      return;
    }
    const isKey = (this.#fields.get(oid) ?? []).map(({ name }) => table.key.includes(name));
    // A delete must not be rejected for a value that it does not need.
    const oldKey = before.map((value, index) => (isKey[index] ? (value ?? null) : null));
    if (!after) {
      this.#write(oid, 'delete', oldKey);
      return;
    }
    // A large value is never null, so a null in the old row is a column that was not sent.
    const filled = after.map((value, index) => (value === undefined ? (before[index] ?? undefined) : value));
    if (filled.some((value, index) => isKey[index] && value !== before[index])) {
      // Under its new key, the row has no earlier version to take an unchanged large value from, so this names them.
      this.#write(
        oid,
        'delete',
        oldKey.map((value, index) => (filled[index] === undefined ? undefined : value)),
      );
      if (filled.includes(undefined)) this.incomplete.add(table.name);
    }
    this.#write(oid, 'upsert', filled);
  }

  #write(oid: number, operation: 'upsert' | 'delete' | 'truncate', values: Tuple): void {
    if (this.#unfollowed.has(oid)) return;
    const fields = this.#fields.get(oid) ?? [];
    const spools = this.#spools.get(oid) ?? [];
    if (spools.at(-1)?.fields !== fields) {
      spools.push(new Spool(fields));
      this.#spools.set(oid, spools);
    }
    this.bytes += (spools.at(-1) as Spool).add(operation, this.committedAt, values);
  }
}
