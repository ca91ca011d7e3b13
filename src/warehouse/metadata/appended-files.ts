import { countRows } from '../../engine/duckdb/session.js';
import { literal, literals } from '../../sql/quote.js';
import { folded } from '../../support/names.js';
import { currentScope } from '../../support/scope.js';
import type { TableName } from '../interface.js';
import { tableLabel, tableSql } from '../interface.js';
import type { Stretch } from '../load/stored-rows.js';
import type { Transaction } from '../transaction.js';
import type { OwnerRow } from './owners.js';
import { ownerValues, withHome } from './owners.js';

const tableLiteral = (table: TableName): string => literal(folded(tableLabel(table)));

/** For a table that has lost all its rows. */
export async function forgetAppendedFiles(transaction: Transaction, table: TableName): Promise<void> {
  await transaction.run(`delete from rowsmith.appended_file where table_name = ${tableLiteral(table)}`);
}

/** Erased rows are not to come back, so their files still count as whole in the table. */
export async function discountErased(transaction: Transaction, table: TableName, rows: number): Promise<void> {
  await transaction.run(
    `update rowsmith.appended_file set table_rows = table_rows - ${rows} where table_name = ${tableLiteral(table)}`,
  );
}

async function rowsOf(transaction: Transaction, table: TableName): Promise<number> {
  return (await transaction.columns(table)) ? countRows(`select 1 from ${tableSql(table)}`, transaction) : 0;
}

/** A file, by hashes. */
interface FileIdentity {
  /** Of its content. */
  hash: string;
  /** Of all else that shows in its rows. */
  variant: string;
  name: string;
  bytes: number;
}

/** With the rows of the load that last appended it. */
export interface AppendedFile extends FileIdentity, Stretch {}

type LedgerRow = OwnerRow &
  Record<'variant' | 'file_hash' | 'name_hash' | 'file_bytes' | 'load_rows' | 'table_rows', string>;

/** The files that the running step has appended to a table, of the same variants as some that it has now. */
export class AppendedFiles {
  /** False if the table has fewer rows than it had after those files, so that theirs may be gone. */
  isIntact = true;
  /** Counted only if there are earlier files. */
  tableRows = 0;
  /** Whether each load's rows are still where it put them, as they are until some are deleted. */
  isInOrder = true;
  /** How many rows the table had before files were recorded. */
  unrecordedRows = 0;
  readonly #transaction: Transaction;
  readonly #table: TableName;
  readonly #files: ReadonlyMap<string, FileIdentity>;
  readonly #known = new Map<string, AppendedFile[]>();

  private constructor(transaction: Transaction, table: TableName, files: readonly FileIdentity[]) {
    this.#transaction = transaction;
    this.#table = table;
    this.#files = new Map(files.map((file) => [file.variant + file.hash, file]));
  }

  static async open(
    transaction: Transaction,
    table: TableName,
    given: readonly FileIdentity[],
  ): Promise<AppendedFiles> {
    const files = new AppendedFiles(transaction, table, given);
    const variants = literals(['', ...new Set(given.map(({ variant }) => variant))]);
    const found = await transaction.rows<LedgerRow>(`
      select * from rowsmith.appended_file where table_name = ${tableLiteral(table)} and variant in (${variants})
      order by table_rows`);
    const own = found.map(withHome).filter((row) => currentScope().owner?.isSameStep(row));
    const isOlder = found.some(({ variant }) => variant === '');
    const isEmpty =
      !(await transaction.columns(table)) ||
      (await countRows(`select 1 from ${tableSql(table)} limit 1`, transaction)) === 0;
    if (isEmpty) await forgetAppendedFiles(transaction, table);
    else if (own.length > 0 || isOlder) {
      files.tableRows = await rowsOf(transaction, table);
      const loads = await transaction.rows<{ start: string; stop: string }>(`
        select distinct table_rows - load_rows as start, table_rows as stop from rowsmith.appended_file
        where table_name = ${tableLiteral(table)} and load_rows > 0 order by stop`);
      const bounds = [0, ...loads.flatMap(({ start, stop }) => [Number(start), Number(stop)]), files.tableRows];
      files.isInOrder = bounds.every((bound, at) => bound >= (bounds[at - 1] ?? 0));
      if (isOlder) files.unrecordedRows = Math.max(bounds[1] as number, 0);
      for (const { variant, file_hash: hash, name_hash: name, ...row } of own) {
        const known = files.#known.get(variant) ?? [];
        const [bytes, rows, end] = [Number(row.file_bytes), Number(row.load_rows), Number(row.table_rows)];
        known.push({ variant, hash, name, bytes, rows, end });
        files.#known.set(variant, known);
        if (files.#files.has(variant + hash) && end > files.tableRows) files.isIntact = false;
      }
    }
    return files;
  }

  /** The earlier files of its variant, the latest last. */
  like({ variant }: FileIdentity): readonly AppendedFile[] {
    return this.#known.get(variant) ?? [];
  }

  /** Records them all, once their `rows` are in the table. */
  async add(rows: number): Promise<void> {
    const { owner } = currentScope();
    if (!owner) return;
    const rest = `${literals(ownerValues(owner))}, ${rows}, ${await rowsOf(this.#transaction, this.#table)}`;
    const values = Array.from(
      this.#files.values(),
      ({ variant, hash, name, bytes }) =>
        `(${tableLiteral(this.#table)}, ${literals([variant, hash, name])}, ${bytes}, ${rest})`,
    );
    await this.#transaction.run(`
      insert into rowsmith.appended_file values ${values.join(', ')}
      on conflict (table_name, variant, file_hash, project, step) do update
      set name_hash = excluded.name_hash, home = excluded.home, load_rows = excluded.load_rows, table_rows = excluded.table_rows`);
  }
}
