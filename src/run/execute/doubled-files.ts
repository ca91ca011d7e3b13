import { someOf } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import type { Comparison } from '../../warehouse/load/stored-rows.js';
import type { AppendedFiles, EarlierFile } from '../../warehouse/metadata/appended-files.js';
import type { ReadFile } from '../graph/run-context.js';
import { headerOf, type Repeat, repeatOf, tellingRows } from './earlier-files.js';

/** Tells whether an append would double the rows of a file that repeats, which may also be only looked up in. */

const NEARLY_ALL = 0.9;

export interface Append {
  rows: number;
  /** Folded, like all names here. */
  columns: readonly string[];
  /** Those that are dates or times. */
  timeColumns: readonly string[];
  /** The files alone make the rows, which are then there even if they differ, as by the time of the run. */
  isMadeOfFiles: boolean;
  stepsHash: string;
  /** The steps may choose other rows of the same files at another time. */
  readsClock: boolean;
  /** The columns that each run fills anew, as with its time. */
  findStamps(): Promise<string[]>;
  /** How many of the rows the table has already. Undefined if it has none of the columns. */
  countStored(comparison: Comparison): Promise<number | undefined>;
}

export interface Doubling {
  /** Names the files, and what has become of them. */
  subject: string;
  /** `whole` if there is nothing else to append, and `reshaped` if the same files go through other steps, vars or times. */
  kind: Repeat['kind'] | 'whole' | 'reshaped';
}

/** What one `read` step gave. */
interface Read {
  files: readonly ReadFile[];
  rows: number;
  columns: string[];
  repeats: Map<ReadFile, Repeat>;
}

const labelsOf = (files: readonly ReadFile[]): string => someOf(files.map(({ label }) => label));
const isUnchanged = ({ files, repeats }: Read): boolean => files.every((file) => repeats.get(file)?.kind === 'same');

async function readOf(files: readonly ReadFile[], ledger: AppendedFiles): Promise<Read> {
  const repeats = new Map<ReadFile, Repeat>();
  for (const file of files) {
    const repeat = await repeatOf(file, ledger.like(file));
    if (repeat) repeats.set(file, repeat);
  }
  const rows = files.reduce((sum, { read }) => sum + (read?.rows ?? 0), 0);
  return { files, rows, columns: (files[0]?.read?.columns ?? []).map(folded), repeats };
}

function doublingOf({ files, repeats }: Read): Doubling {
  const kinds = new Set(Array.from(repeats.values(), ({ kind }) => kind));
  const kind = kinds.has('same') ? 'same' : kinds.has('grown') ? 'grown' : 'corrected';
  const part = { same: '', grown: 'the first part of ', corrected: 'an earlier version of ' }[kind];
  return { subject: part + labelsOf(files.filter((file) => repeats.get(file)?.kind === kind)), kind };
}

/** Files of much the same columns are put together, and not joined. */
function isSibling(one: Read, other: Read): boolean {
  const shared = one.columns.filter((name) => other.columns.includes(name)).length;
  return shared > (Math.max(one.columns.length, other.columns.length) * 2) / 3;
}

/** A lookup starts with its key. */
const hasKeyOf = (one: Read, { columns: [key = ''] }: Read): boolean => one.columns.includes(key);

export async function findDoubling(
  given: readonly (readonly ReadFile[])[],
  append: Append,
  ledger: AppendedFiles,
): Promise<Doubling | undefined> {
  const reads: Read[] = [];
  for (const files of given) reads.push(await readOf(files, ledger));
  const search = new DoublingSearch(reads, append, ledger);
  if (reads.every(isUnchanged)) return search.inUnchangedFiles();
  return (await search.inRepeatedFiles()) ?? search.inStoredRows();
}

class DoublingSearch {
  readonly #reads: readonly Read[];
  readonly #append: Append;
  readonly #ledger: AppendedFiles;
  readonly #files: readonly ReadFile[];
  /** The reads that have only new files. */
  readonly #fresh: readonly Read[];
  /** The earlier loads of the files that are the same as then. */
  readonly #earlier: readonly EarlierFile[];
  /** Whether those files' rows are in the table, even if they look different, as after an update. */
  readonly #isSure: boolean;
  /** Like a var, a new file of one row may say which day the rows are of. */
  readonly #isDated: boolean;

  constructor(reads: readonly Read[], append: Append, ledger: AppendedFiles) {
    [this.#reads, this.#append, this.#ledger] = [reads, append, ledger];
    this.#files = reads.flatMap(({ files }) => files);
    this.#fresh = reads.filter(({ repeats }) => repeats.size === 0);
    this.#earlier = reads.flatMap(({ repeats }) =>
      [...repeats.values()].flatMap(({ kind, of }) => (kind === 'same' ? [of] : [])),
    );
    this.#isSure = append.isMadeOfFiles && this.#earlier.every(({ lostRows }) => lostRows === 0);
    this.#isDated = this.#fresh.some(({ rows }) => rows === 1);
  }

  /** Every file is as it was. */
  async inUnchangedFiles(): Promise<Doubling | undefined> {
    const { rows, stepsHash, readsClock, isMadeOfFiles } = this.#append;
    const subject = labelsOf(this.#files);
    const isAsBefore = !readsClock && this.#earlier.every((then) => then.stepsHash === stepsHash);
    const doubled = this.#isSure && isAsBefore ? rows : await this.#countStored();
    if (doubled === rows) return { subject, kind: 'whole' };
    if (this.#isSure) return { subject, kind: 'reshaped' };
    const hasRowsLeft = isMadeOfFiles && this.#earlier.some(({ lostRows, loadRows }) => lostRows < loadRows);
    return doubled > 0 || hasRowsLeft ? { subject, kind: 'same' } : undefined;
  }

  /** Some file is, or starts with, or has most of the rows of an earlier one. */
  async inRepeatedFiles(): Promise<Doubling | undefined> {
    // The larger file is more likely to give the rows, and is the one that the message names.
    const repeated = this.#reads.filter(({ repeats }) => repeats.size > 0).sort((a, b) => b.rows - a.rows);
    for (const read of repeated)
      if ((await this.#givesStoredRows(read)) || (await this.#differsOnlyBeside(read))) return doublingOf(read);
    return undefined;
  }

  /** No file shows that it repeats. If something else has changed, the table's rows may. */
  async inStoredRows(): Promise<Doubling | undefined> {
    const { rows, columns } = this.#append;
    const { otherRows, tableRows } = this.#ledger;
    const revaried = this.#earlierOfOtherVariant();
    const reheaded = this.#fresh.flatMap((read) => this.#versionWithOtherColumns(read) ?? []);
    if (!otherRows && revaried.length + reheaded.length === 0) return undefined;

    const stored = await this.#countStored({ isDistinctive: true });
    const most = [...revaried, ...reheaded].reduce(
      (least, { loadRows }) => Math.min(least, loadRows),
      Math.min(tableRows, rows),
    );
    const isCopied = otherRows === 'unrecorded' && stored === most && this.#reads.some((read) => read.rows === rows);
    if (!isCopied && stored < Math.max(tellingRows(columns), NEARLY_ALL * most)) return undefined;
    const labels = labelsOf(this.#files);
    if (reheaded.length > 0) return { subject: `an earlier version of ${labels}`, kind: 'corrected' };
    if (!this.#files.every((file) => this.#ledger.withContentOf(file)))
      return stored < rows ? { subject: `part of ${labels}`, kind: 'grown' } : { subject: labels, kind: 'same' };
    return { subject: labels, kind: 'reshaped' };
  }

  /** The loads of the same content, unless only a var differs, which may choose other rows that give the same totals. */
  #earlierOfOtherVariant(): EarlierFile[] {
    const earlier = this.#fresh.flatMap(({ files }) => files.flatMap((file) => this.#ledger.withContentOf(file) ?? []));
    return this.#keepsWholeRows() ? earlier : earlier.filter((then) => then.stepsHash !== this.#append.stepsHash);
  }

  /** Whether equal rows must have come from the same rows of the files. */
  #keepsWholeRows(): boolean {
    const isKept = (name: string): boolean => this.#append.columns.includes(name);
    return this.#reads.every(({ files, columns }) => !files[0]?.isQueried && columns.every(isKept));
  }

  /** With a column more or less, none of a file's rows is as it was. */
  #versionWithOtherColumns({ files: [first], columns }: Read): EarlierFile | undefined {
    const last = first && this.#ledger.like(first).findLast(({ name }) => name === first.name);
    return last?.sketch && last.sketch.header !== headerOf(columns) ? last : undefined;
  }

  /** Counts the stored rows, whenever they were loaded. */
  async #countStored(comparison?: Comparison): Promise<number> {
    const read = this.#reads.flatMap(({ columns }) => columns);
    const stamps = (await this.#append.findStamps()).filter((name) => !read.includes(name));
    const columns = this.#append.columns.filter((name) => !stamps.includes(name));
    return (await this.#append.countStored({ columns, ...comparison })) ?? 0;
  }

  /** Whether rows that only this read can have given are stored. */
  async #givesStoredRows(read: Read): Promise<boolean> {
    const [{ rows, columns }, fresh] = [this.#append, this.#fresh];
    const hasSame = doublingOf(read).kind === 'same';
    if (this.#isSure && this.#reads.length === 1 && hasSame) return true;
    if (fresh.length === 0 || fresh.some((other) => isSibling(read, other))) {
      const stored = await this.#countStored();
      if (stored === 0 || (hasSame && (!isUnchanged(read) || fresh.length > 0))) return stored > 0;
      // Totals as of the run's time are new, though a few are as before.
      const then = [...read.repeats.values()].reduce((least, { of }) => Math.min(least, of.loadRows), rows);
      return stored >= NEARLY_ALL * then || (await this.#countStored({ columns })) > 0;
    }
    const surplus = fresh.reduce((rest, other) => rest - other.rows, rows);
    if (surplus <= 0 || fresh.some((other) => hasKeyOf(other, read))) return false;
    return (await this.#countStored(this.#isDated ? { columns } : {})) >= surplus;
  }

  /** A changed lookup or a generated id makes the rows differ, though not in the file's own columns. */
  async #differsOnlyBeside(read: Read): Promise<boolean> {
    const { rows, timeColumns } = this.#append;
    const others = this.#reads.filter((other) => other !== read);
    const isLookup = (other: Read): boolean =>
      other.rows <= read.rows && !hasKeyOf(other, read) && (other.rows < rows || hasKeyOf(read, other));
    if (this.#isDated || !others.every(isLookup) || !(isUnchanged(read) || rows === read.rows)) return false;
    const theirs = others.flatMap(({ columns }) => columns);
    const columns = [
      ...read.columns.filter((name) => !theirs.includes(name)),
      ...theirs.filter((name) => timeColumns.includes(name)),
    ];
    const stored = await this.#append.countStored({ columns });
    return stored === undefined ? this.#isSure : stored >= (isUnchanged(read) ? NEARLY_ALL * rows : 1);
  }
}
