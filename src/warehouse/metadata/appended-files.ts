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
const isOf = (table: TableName): string => `table_name = ${tableLiteral(table)}`;

/** For a table that has lost all its rows. */
export async function forgetAppendedFiles(transaction: Transaction, table: TableName): Promise<void> {
  await transaction.run(`delete from rowsmith.appended_file where ${isOf(table)}`);
}

/** Erased rows are not to come back, so their files still count as whole in the table. */
export async function discountErased(transaction: Transaction, table: TableName, rows: number): Promise<void> {
  await transaction.run(`update rowsmith.appended_file set table_rows = table_rows - ${rows} where ${isOf(table)}`);
}

async function rowsOf(transaction: Transaction, table: TableName): Promise<number> {
  return (await transaction.columns(table)) ? countRows(`select 1 from ${tableSql(table)}`, transaction) : 0;
}

/** Enough of some rows to know them again. */
export interface Sketch {
  rows: number;
  /** Of the names of their columns. */
  header: string;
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

export interface EarlierFile extends AppendedFile {
  /** How many rows have been deleted from the table since, which may or may not be its own. */
  lostRows: number;
}

type LedgerRow = OwnerRow &
  Record<
    'variant' | 'file_hash' | 'name_hash' | 'steps_hash' | 'file_bytes' | 'sketch' | 'load_rows' | 'lost_rows',
    string
  >;

/** What one step has appended: how often, and the rows that the table had before its first load and after its last. */
type Summary = OwnerRow & Record<'loads' | 'rows_before' | 'rows_after', string>;

/** Looking for a step's rows among those of others takes a scan of the table, so it ends after this many loads. */
const WATCHED_LOADS = 3;

/** A row of no step marks a table from before files were recorded. */
const isMark = ({ step }: OwnerRow): boolean => step === '';
const isOwn = (row: OwnerRow): boolean => !isMark(row) && (currentScope().owner?.isSameStep(withHome(row)) ?? false);

/** The files that the running step has appended to a table, with the variant or the content of one that it has now. */
export class AppendedFiles {
  tableRows = 0;
  /** Set while the step is new to a table with other rows. If they are `unrecorded`, they may well be its own. */
  otherRows: 'foreign' | 'unrecorded' | undefined;
  readonly #transaction: Transaction;
  readonly #table: TableName;
  readonly #byVariant = new Map<string, EarlierFile[]>();
  readonly #byHash = new Map<string, EarlierFile>();
  /** The rows that have been deleted since the last append. */
  #newlyLost = 0;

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
    files.tableRows = await rowsOf(transaction, table);
    if (files.tableRows === 0) await forgetAppendedFiles(transaction, table);
    else {
      await files.#readSummaries();
      await files.#readFiles(given);
    }
    return files;
  }

  /** The earlier files of its variant, the latest last. */
  like({ variant }: FileIdentity): readonly EarlierFile[] {
    return this.#byVariant.get(variant) ?? [];
  }

  /** The latest file with its content, of any variant. */
  withContentOf({ hash }: FileIdentity): EarlierFile | undefined {
    return this.#byHash.get(hash);
  }

  /** Records files, once their rows are in the table. */
  async add(files: readonly AppendedFile[]): Promise<void> {
    const { owner } = currentScope();
    if (!owner) return;
    // The new rows would otherwise hide that some were deleted.
    if (this.#newlyLost > 0)
      await this.#transaction.run(
        `update rowsmith.appended_file set lost_rows = lost_rows + ${this.#newlyLost} where ${isOf(this.#table)}`,
      );
    const [step, tableRows] = [literals(ownerValues(owner)), await rowsOf(this.#transaction, this.#table)];
    const values = Array.from(
      new Map(files.map((file) => [file.variant + file.hash, file])).values(),
      ({ variant, hash, name, bytes, loadRows, stepsHash, sketch }) =>
        `(${tableLiteral(this.#table)}, ${literals([variant, hash, name, stepsHash, JSON.stringify(sketch) ?? ''])}, ${bytes}, ${step}, ${loadRows}, ${tableRows}, 0)`,
    );
    await this.#transaction.run(`
      insert into rowsmith.appended_file values ${values.join(', ')}
      on conflict (table_name, variant, file_hash, project, step) do update
      set name_hash = excluded.name_hash, steps_hash = excluded.steps_hash, sketch = excluded.sketch,
        home = excluded.home, load_rows = excluded.load_rows, table_rows = excluded.table_rows, lost_rows = 0`);
  }

  async #readSummaries(): Promise<void> {
    const all = await this.#transaction.rows<Summary>(`
      select project, step, home, count(distinct table_rows - lost_rows) as loads,
        min(table_rows - load_rows) as rows_before, max(table_rows - lost_rows) as rows_after
      from rowsmith.appended_file where ${isOf(this.#table)}
      group by project, step, home`);
    this.#newlyLost = all.reduce((most, { rows_after }) => Math.max(most, Number(rows_after) - this.tableRows), 0);
    const own = all.filter(isOwn);
    const isNew = own.reduce((sum, { loads }) => sum + Number(loads), 0) < WATCHED_LOADS;
    if (isNew && own.every(({ rows_before }) => Number(rows_before) > 0))
      this.otherRows = all.some(isMark) ? 'unrecorded' : 'foreign';
  }

  async #readFiles(given: readonly FileIdentity[]): Promise<void> {
    const among = (key: 'variant' | 'hash'): string => literals([...new Set(given.map((file) => file[key]))]);
    const found = await this.#transaction.rows<LedgerRow>(`
      select * from rowsmith.appended_file
      where ${isOf(this.#table)} and (variant in (${among('variant')}) or file_hash in (${among('hash')}))
      order by table_rows - lost_rows`);
    for (const { variant, file_hash: hash, name_hash: name, steps_hash: stepsHash, ...row } of found.filter(isOwn)) {
      const sketch = row.sketch ? (JSON.parse(row.sketch) as Sketch) : undefined;
      const [bytes, loadRows] = [Number(row.file_bytes), Number(row.load_rows)];
      const lostRows = Number(row.lost_rows) + this.#newlyLost;
      const file = { variant, hash, name, bytes, loadRows, lostRows, stepsHash, sketch };
      if (!this.#byVariant.get(variant)?.push(file)) this.#byVariant.set(variant, [file]);
      this.#byHash.set(hash, file);
    }
  }
}
