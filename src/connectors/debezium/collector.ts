import type { Relation, SourceTable } from '../../engine/frame/relation.js';
import { stringifyJson } from '../../engine/json/text.js';
import { ConfigError, DataError, formatPlace, type Place } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { distinctNames } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { type ReadRequest, setAside } from '../files/options.js';
import { isObject, type Message } from './envelope.js';
import { type Event, eventOf, tableOfTopic } from './event.js';
import { type Address, addressOf, changesOf } from './message.js';
import { TableChanges } from './table.js';
import { type Sender, Tombstones } from './tombstones.js';

export interface DebeziumOptions extends Pick<ReadRequest, 'reject'> {
  /** The key's columns, in place of the message's own key. */
  key?: readonly string[];
  /** Whether to take a table. All are taken unless set. */
  wanted?(address: Address): boolean;
  /** The schema's name, in which `{server}`, `{db}` and `{schema}` stand for the source's. */
  schemaName?: string;
  /** Taken off the start of each schema's name. */
  trimSchemaPrefix?: string;
  /** Put before each schema's name, after any data origin has been split off. */
  addSchemaPrefix?: string;
  /** Changes each schema's name, once its prefix is off. */
  renameSchema?(schema: string): string;
}

function sourceTable(address: Address, options: DebeziumOptions): SourceTable {
  const { schemaName = '{schema}', trimSchemaPrefix = '', addSchemaPrefix, renameSchema } = options;
  const schema = schemaName.replace(/\{(server|db|schema)\}/g, (_, part: keyof Address) => {
    if (address[part]) return address[part];
    throw new DataError(`schema_name needs the ${part}, which its source does not name`);
  });
  const bare = (schema.startsWith(trimSchemaPrefix) && schema.slice(trimSchemaPrefix.length)) || schema;
  const database = address.db && [address.server, address.db].filter(Boolean).join('.');
  return { schema: renameSchema?.(bare) ?? bare, table: address.table, schemaPrefix: addSchemaPrefix, database };
}

/** Gathers Debezium's messages into each table's changes. */
export class Collector {
  readonly #options: DebeziumOptions;
  readonly #tombstones: Tombstones;
  /** Null for a table that is not wanted. */
  readonly #byAddress = new Map<string, TableChanges | null>();
  readonly #tables = new Map<string, TableChanges>();
  /** Tombstones whose table is not known yet. */
  #waiting: { tombstone: Message; place: Place }[] = [];

  constructor(options: DebeziumOptions, tombstones = new Tombstones()) {
    this.#options = options;
    this.#tombstones = tombstones;
  }

  /** Adds the message that `open` gives, if any. One that cannot be used is refused or rejected, as its `record`. */
  add(open: () => Message | undefined, place: Place, record: () => string): void {
    try {
      const message = open();
      if (message) this.#add(message, place);
    } catch (error) {
      if (!(error instanceof DataError)) throw error;
      const misfit = { line: place.line ?? 0, cause: error.message, record: record() };
      setAside(this.#options, { label: place.file }, misfit, 'Mend the message');
    }
  }

  async flush(): Promise<void> {
    for (const table of this.#tables.values()) await table.flush();
  }

  /**
   * Each table's changes. Tables of one name in several schemas are called `SCHEMA_TABLE`. A tombstone of a topic that
   * has shown no table goes by the topic's name, if that gives a table that `wasLoaded`.
   */
  async take(wasLoaded: (table: SourceTable) => boolean = () => false): Promise<Map<string, Relation>> {
    const lost = this.#waiting.filter(({ tombstone, place }) => {
      const { schema, table } = tableOfTopic(tombstone.topic);
      if (!schema || !table || this.#options.schemaName || this.#tombstones.sendersOf(tombstone).length > 0)
        return true;
      const sender = { schema, table, columns: [], route: {} };
      return !(wasLoaded(sourceTable(sender, this.#options)) && this.#delete(sender, tombstone, place));
    });
    for (const { tombstone, place } of lost.filter((one) => this.#tombstones.sendersOf(one.tombstone).length > 0)) {
      const cause = 'a tombstone came without a delete, and its table cannot be told';
      const misfit = { line: place.line ?? 0, cause, record: stringifyJson(tombstone.key.payload) };
      setAside(this.#options, { label: place.file }, misfit, 'Give each table a topic of its own');
    }
    const unknown = lost.filter(({ tombstone }) => this.#tombstones.sendersOf(tombstone).length === 0);
    if (unknown[0])
      warn(
        `${counted(unknown.length, 'tombstone')} came from a topic that has shown no table; the first is ${formatPlace(unknown[0].place)}`,
      );
    const sources = [...this.#tables.values()].map(({ source }) => source);
    const requested = (id: string): string => {
      const { schema, table } = (this.#tables.get(id) as TableChanges).source;
      return sources.filter((other) => other.table === table).length > 1 ? `${schema}_${table}` : table;
    };
    const names = distinctNames(this.#tables.keys(), { clean: requested });
    const outputs = new Map<string, Relation>();
    for (const [id, table] of this.#tables) outputs.set(names.get(id) as string, await table.relation());
    return outputs;
  }

  #add(message: Message, place: Place): void {
    if (message.value.payload === null || message.value.payload === '') {
      const isNews = isObject(message.key.payload) && !this.#tombstones.isRepeat(message);
      if (isNews && !this.#bury(message, place)) this.#waiting.push({ tombstone: message, place });
      return;
    }
    const event = eventOf(message);
    if (!event) return;
    const address = addressOf(event);
    if (this.#tombstones.note(message, event, address))
      this.#waiting = this.#waiting.filter((early) => !this.#bury(early.tombstone, early.place));
    this.#write(event, message, address, place);
  }

  /** Returns whether the tombstone's record could be told. */
  #bury(tombstone: Message, place: Place): boolean {
    const [sender, another] = this.#tombstones.sendersOf(tombstone);
    return sender !== undefined && !another && this.#delete(sender, tombstone, place);
  }

  #delete(sender: Sender, tombstone: Message, place: Place): boolean {
    if (this.#options.wanted?.(sender) === false) return true;
    const { key = [] } = this.#options;
    if (tombstone.timestamp === undefined || !key.every((name) => name in (tombstone.key.payload as object)))
      return false;
    const before = Object.fromEntries(sender.columns.map((name) => [name, null]));
    this.#write({ op: 'd', before, source: { ts_ms: tombstone.timestamp } }, tombstone, sender, place);
    return true;
  }

  #write(event: Event, message: Message, address: Address, place: Place): void {
    const id = `${address.server}\0${address.db}\0${address.schema}\0${address.table}`;
    let table = this.#byAddress.get(id);
    if (table === null || (!table && this.#options.wanted?.(address) === false)) {
      this.#byAddress.set(id, null);
      return;
    }
    const changes = changesOf(event, message.key, address, this.#options.key);
    if (!table) {
      table = this.#tableFor(address);
      this.#byAddress.set(id, table);
    }
    for (const change of changes) table.add(change, place);
  }

  #tableFor(address: Address): TableChanges {
    const source = sourceTable(address, this.#options);
    const id = JSON.stringify([address.schema, source.schema, source.table]);
    const table = this.#tables.get(id) ?? new TableChanges(source);
    const [first, second] = [table.source.database, source.database];
    if (first && second && first !== second)
      throw new ConfigError(`the databases ${first} and ${second} both have ${source.schema}.${source.table}`, {
        hint: 'Keep their rows apart with schema_name: "{db}_{schema}" or "{server}_{schema}", or choose one with tables: [db.schema.table].',
      });
    this.#tables.set(id, table);
    return table;
  }
}
