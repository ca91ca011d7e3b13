import type { Queryable } from '../../engine/duckdb/session.js';
import { literal, literals } from '../../sql/quote.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { cutToBytes, distinctNames, folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { mainOf, type TableName, tableLabel, tableSql } from '../interface.js';
import type { Transaction } from '../transaction.js';

/** The registry of tables that have history or hold nested values, and of how they are related. */

export interface Entry {
  name: string;
  /** A `view` is a pair of views over the columns of a nested object. */
  kind: 'history' | 'plain' | 'view';
  /** The table that holds the parents of this table's rows. */
  parent?: string;
  /** Where its values are in the record: in `column` for a data mapping, else in the normalized row. */
  source?: { column?: string; path: readonly string[] };
  /** The stored names of the record's key, and of the ordinals within it. */
  key?: string[];
  ordinals?: string[];
  /** The highest `__id` that has been given. */
  lastId?: number;
  /** For each origin that changes have filled, the step that read them and the database that they were made in. */
  feeds?: { origin: string; step?: string; database?: string }[];
  /** Set between `rowsmith sync` and `endsync`, with the highest `__id` at the start. */
  resync?: { step: string; lastId: number };
}

export const recordsOf = ({ schema, name }: TableName): string =>
  `lower(schema_name) = lower(${literal(schema)}) and lower(table_name) = lower(${literal(name)})`;

/** A name that the warehouse will not truncate, with room for `suffix`. Long names with one prefix stay distinct. */
export function fittedName(requested: string, maxBytes: number, taken: readonly string[] = []): string {
  const cut = cutToBytes(requested, maxBytes);
  return distinctNames([requested], { maxBytes: maxBytes, taken: cut === requested ? taken : [...taken, cut] }).get(
    requested,
  ) as string;
}

/** A loaded table and its child tables. */
export class Family {
  readonly schema: string;
  readonly root: Entry;
  members: Entry[];
  readonly #transaction: Transaction;
  readonly #saved: string;

  private constructor(transaction: Transaction, schema: string, root: Entry, members: Entry[], isSaved: boolean) {
    this.#transaction = transaction;
    this.schema = schema;
    this.root = root;
    this.members = members;
    this.#saved = isSaved ? JSON.stringify([root, ...members]) : '';
  }

  /** The family that `table` is, or is the main table of, or belongs to. Tables that a user has dropped are forgotten. */
  static async find(transaction: Transaction, table: TableName): Promise<Family | undefined> {
    const either = `(${recordsOf(table)}) or (${recordsOf({ ...table, name: table.name.replace(/__$/, '') })})`;
    const rows = await transaction.rows<{ schema_name: string; entry: string }>(`
      select schema_name, entry from rowsmith.managed_table
      where (schema_name, root_name) in (select schema_name, root_name from rowsmith.managed_table where ${either})
      order by table_name`);
    const entries = rows.map(({ entry }) => JSON.parse(entry) as Entry);
    const root = entries.find(({ parent }) => parent === undefined);
    if (!root || !rows[0]) return undefined;
    const family = new Family(
      transaction,
      rows[0].schema_name,
      root,
      entries.filter(({ parent }) => parent),
      true,
    );
    const present = await family.#presentNames();
    const exists = (entry: Entry): boolean => present.has(folded(family.storedIn(entry).name));
    family.members = family.members.filter(exists);
    if (!exists(root)) Object.assign(root, { key: undefined, lastId: undefined, feeds: undefined, resync: undefined });
    return exists(root) || family.members.length > 0 ? family : undefined;
  }

  /** The family to load `table` into, which is new if the table is. A table of the other kind is refused. */
  static async open(transaction: Transaction, requested: TableName, kind: 'history' | 'plain'): Promise<Family> {
    if (folded(requested.schema) === 'rowsmith') throw new ConfigError('the schema "rowsmith" is kept for bookkeeping');
    const most = transaction.capabilities.maxNameBytes;
    const name =
      kind === 'history'
        ? fittedName(requested.name.replace(/(?<=.)__$/, ''), most - 2)
        : fittedName(requested.name, most);
    const table = { schema: fittedName(requested.schema, most), name };
    let found = await Family.find(transaction, table);
    if (kind === 'plain' && found && found.root.kind === 'history' && !found.root.key) found = await found.#discard();
    if (found?.root.kind === 'history' && kind !== 'history') {
      throw new ConfigError(`${tableLabel(table)} keeps history, which any other mode would destroy`, {
        hint: 'Load it with mode history, or load into another table.',
      });
    }
    if (found && folded(found.root.name) !== folded(name)) {
      throw new ConfigError(`${tableLabel(table)} is filled from ${found.label(found.root)}`, {
        hint: 'Load into another table.',
      });
    }
    if (found?.root.kind === kind) return found;
    const family = new Family(transaction, table.schema, { name, kind }, [], false);
    if (kind === 'history') await family.#refuseTaken(family.root);
    if (!requested.name.startsWith(name) && !(await transaction.columns(table)))
      warn(`"${requested.name}" is too long a name, so the table is ${tableLabel(table)}`);
    return family;
  }

  table({ name }: Entry): TableName {
    return { schema: this.schema, name };
  }

  /** Where all of an entry's rows are. */
  storedIn(entry: Entry): TableName {
    return entry.kind === 'plain' ? this.table(entry) : mainOf(this.table(entry));
  }

  label(entry: Entry): string {
    return tableLabel(this.table(entry));
  }

  memberAt(source: Entry['source']): Entry | undefined {
    const wanted = JSON.stringify([source?.column, source?.path]);
    return this.members.find(({ source }) => JSON.stringify([source?.column, source?.path]) === wanted);
  }

  /** The name for a member, before it is made distinct. */
  requestedNameFor(id: string): string {
    return fittedName(`${this.root.name}__${id}`, this.#transaction.capabilities.maxNameBytes - 2);
  }

  async add(id: string, entry: Omit<Entry, 'name'>): Promise<Entry> {
    const taken = this.members.flatMap(({ name }) => [name, `${name}__`]);
    const added = {
      name: fittedName(`${this.root.name}__${id}`, this.#transaction.capabilities.maxNameBytes - 2, taken),
      ...entry,
    };
    await this.#refuseTaken(added);
    this.members.push(added);
    return added;
  }

  async save(): Promise<void> {
    const entries = [this.root, ...this.members];
    if (JSON.stringify(entries) === this.#saved) return;
    await this.forget();
    if (this.root.kind === 'plain' && this.members.length === 0) return;
    const values = entries.map(
      (entry) => `(${literals([this.schema, entry.name, this.root.name, JSON.stringify(entry)])})`,
    );
    await this.#transaction.run(`insert into rowsmith.managed_table values ${values.join(', ')}`);
  }

  async forget(): Promise<void> {
    await this.#transaction.run(
      `delete from rowsmith.managed_table where schema_name = ${literal(this.schema)} and root_name = ${literal(this.root.name)}`,
    );
  }

  async dropHistory(entry: Entry): Promise<void> {
    if (this.#transaction.capabilities.currentIsView)
      await this.#transaction.run(`drop view if exists ${tableSql(this.table(entry))}`);
    await this.#transaction.run(`drop table if exists ${tableSql(this.storedIn(entry))}`);
  }

  /** Tables that were only required, and never loaded, are empty, so they are dropped for a plain table. */
  async #discard(): Promise<Family | undefined> {
    if (this.members.some(({ key }) => key)) return this;
    for (const entry of [this.root, ...this.members]) await this.dropHistory(entry);
    await this.forget();
    return undefined;
  }

  async #presentNames(): Promise<Set<string>> {
    const tables = await this.#transaction.rows<{ table_name: string }>(`
      select table_name from information_schema.tables
      where table_catalog = current_database() and lower(table_schema) = lower(${literal(this.schema)})`);
    return new Set(tables.map(({ table_name }) => folded(table_name)));
  }

  async #refuseTaken(entry: Entry): Promise<void> {
    for (const table of entry.kind === 'plain' ? [this.table(entry)] : [this.table(entry), this.storedIn(entry)]) {
      if (!(await this.#transaction.columns(table))) continue;
      const purpose = entry.parent ? `the nested values of ${this.label(this.root)}` : 'history';
      throw new ConfigError(`${tableLabel(table)} already exists, and was not made for ${purpose}`, {
        hint: 'Rename or drop it, or load into another table.',
      });
    }
  }
}

export class MissingTableError extends DataError {}

export async function missingTable(database: Queryable, table: TableName): Promise<MissingTableError> {
  const tables = await database.rows<{ label: string }>(`
    select table_schema || '.' || table_name as label
    from information_schema.tables
    where table_catalog = current_database()
      and table_schema not in ('rowsmith', 'metadb', 'pg_catalog', 'information_schema')`);
  const hint =
    suggest(
      tableLabel(table),
      tables.map(({ label }) => label),
    ) ?? 'Load it first.';
  return new MissingTableError(`the warehouse has no table ${tableLabel(table)}`, { hint });
}

/** Every table and view, as `schema.table` in lower case. */
export async function tableNames(database: Queryable): Promise<Set<string>> {
  const tables = await database.rows<{ label: string }>(`
    select table_schema || '.' || table_name as label
    from information_schema.tables
    where table_catalog = current_database()`);
  return new Set(tables.map(({ label }) => folded(label)));
}
