import { countRows } from '../../engine/duckdb/session.js';
import { literal, literals } from '../../sql/quote.js';
import { folded } from '../../support/names.js';
import { currentScope } from '../../support/scope.js';
import type { TableName } from '../interface.js';
import { tableLabel, tableSql } from '../interface.js';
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

/** Enough of some rows to know them again. */
export interface Sketch {
  rows: number;
  /** How many of them, from the top, the rest is about. */
  hashedRows: number;
  /** Of those rows, in their order. */
  digest: string;
  /** The least hashes of those that occur once. It is empty if they are too few to tell by. */
  sample: string[];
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

export interface AppendedFile extends FileIdentity {
  /** How many rows the load had that last appended it. */
  loadRows: number;
  /** Of the definitions of the steps that made those rows. */
  stepsHash: string;
  /** Of all the files that were read together. Only the first has it. */
  sketch?: Sketch;
}

type LedgerRow = OwnerRow &
  Record<
    'variant' | 'file_hash' | 'name_hash' | 'steps_hash' | 'file_bytes' | 'sketch' | 'load_rows' | 'table_rows',
    string
  >;

/** Looking for unrecorded files takes a scan of the table, so it ends after this many new ones. */
const WATCHED_FILES = 3;

/** A row of no step marks a table from before files were recorded. */
const isOwn = (row: OwnerRow): boolean => row.step !== '' && (currentScope().owner?.isSameStep(withHome(row)) ?? false);

/** The files that the running step has appended to a table, of the same variants as some that it has now. */
export class AppendedFiles {
  /** False if the table has fewer rows than it had after those files, so that theirs may be gone. */
  isIntact = true;
  /** Counted only if there may be earlier files. */
  tableRows = 0;
  /** The table is from before files were recorded, and the step has recorded only a few since. */
  isUnrecorded = false;
  readonly #transaction: Transaction;
  readonly #table: TableName;
  readonly #known = new Map<string, AppendedFile[]>();

  private constructor(transaction: Transaction, table: TableName) {
    this.#transaction = transaction;
    this.#table = table;
  }

  static async open(
    transaction: Transaction,
    table: TableName,
    given: readonly FileIdentity[],
  ): Promise<AppendedFiles> {
    const files = new AppendedFiles(transaction, table);
    const isEmpty =
      !(await transaction.columns(table)) ||
      (await countRows(`select 1 from ${tableSql(table)} limit 1`, transaction)) === 0;
    if (isEmpty) {
      await forgetAppendedFiles(transaction, table);
      return files;
    }
    const ledger = `rowsmith.appended_file where table_name = ${tableLiteral(table)}`;
    const variants = literals(['', ...new Set(given.map(({ variant }) => variant))]);
    const found = await transaction.rows<LedgerRow>(
      `select * from ${ledger} and variant in (${variants}) order by table_rows`,
    );
    const own = found.filter(isOwn);
    if (own.length < WATCHED_FILES && found.some(({ variant }) => variant === '')) {
      const all = await transaction.rows<OwnerRow>(`select project, step, home from ${ledger}`);
      files.isUnrecorded = all.filter(isOwn).length < WATCHED_FILES;
    }
    if (own.length > 0 || files.isUnrecorded) files.tableRows = await rowsOf(transaction, table);
    const present = new Set(given.map(({ variant, hash }) => variant + hash));
    for (const { variant, file_hash: hash, name_hash: name, steps_hash: stepsHash, ...row } of own) {
      const known = files.#known.get(variant) ?? [];
      const sketch = row.sketch ? (JSON.parse(row.sketch) as Sketch) : undefined;
      const [bytes, loadRows] = [Number(row.file_bytes), Number(row.load_rows)];
      known.push({ variant, hash, name, bytes, loadRows, stepsHash, sketch });
      files.#known.set(variant, known);
      if (present.has(variant + hash) && Number(row.table_rows) > files.tableRows) files.isIntact = false;
    }
    return files;
  }

  /** The earlier files of its variant, the latest last. */
  like({ variant }: FileIdentity): readonly AppendedFile[] {
    return this.#known.get(variant) ?? [];
  }

  /** Records files, once their rows are in the table. */
  async add(files: readonly AppendedFile[]): Promise<void> {
    const { owner } = currentScope();
    if (!owner) return;
    const [step, tableRows] = [literals(ownerValues(owner)), await rowsOf(this.#transaction, this.#table)];
    const values = Array.from(
      new Map(files.map((file) => [file.variant + file.hash, file])).values(),
      ({ variant, hash, name, bytes, loadRows, stepsHash, sketch }) =>
        `(${tableLiteral(this.#table)}, ${literals([variant, hash, name, stepsHash, JSON.stringify(sketch) ?? ''])}, ${bytes}, ${step}, ${loadRows}, ${tableRows})`,
    );
    await this.#transaction.run(`
      insert into rowsmith.appended_file values ${values.join(', ')}
      on conflict (table_name, variant, file_hash, project, step) do update
      set name_hash = excluded.name_hash, steps_hash = excluded.steps_hash, sketch = excluded.sketch,
        home = excluded.home, load_rows = excluded.load_rows, table_rows = excluded.table_rows`);
  }
}
