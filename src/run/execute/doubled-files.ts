import { someOf } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import type { Comparison } from '../../warehouse/load/stored-rows.js';
import type { AppendedFiles } from '../../warehouse/metadata/appended-files.js';
import type { ReadFile } from '../graph/run-context.js';
import { NEARLY_ALL, type Repeat, repeatOf, TELLING_ROWS } from './earlier-files.js';

/** Tells whether an append would double the rows of a file that repeats, which may also be only looked up in. */

export interface Append {
  rows: number;
  /** Folded, like all names here. */
  columns: readonly string[];
  /** Those that are dates or times. */
  timeColumns: readonly string[];
  /** The files alone make the rows, which are then there even if they differ, as by the time of the run. */
  isMadeOfFiles: boolean;
  stepsHash: string;
  /** Whether the table lacks some of the columns. */
  addsColumns: boolean;
  /** The columns that hold the time of the run. */
  findStamps(): Promise<string[]>;
  /** How many of the rows the table has already. Undefined if it has none of the columns. */
  countStored(comparison: Comparison): Promise<number | undefined>;
}

export interface Doubling {
  /** Names the files, and what has become of them. */
  subject: string;
  /** `whole` if there is nothing else to append, and `reshaped` if changed steps make other rows of the same files. */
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
  const isSure = append.isMadeOfFiles && ledger.isIntact;
  /** Counts the stored rows, whenever they were loaded. */
  const countStored = async (comparison?: Comparison): Promise<number> => {
    const read = reads.flatMap(({ columns }) => columns);
    const stamps = (await append.findStamps()).filter((name) => !read.includes(name));
    const columns = append.columns.filter((name) => !stamps.includes(name));
    return (await append.countStored({ columns, ...comparison })) ?? 0;
  };

  if (reads.every(isUnchanged)) {
    const subject = labelsOf(given.flat());
    const isAsBefore = reads.every(({ repeats }) =>
      [...repeats.values()].every(({ of }) => of.stepsHash === append.stepsHash),
    );
    const doubled = isSure && isAsBefore ? append.rows : await countStored();
    if (doubled === append.rows) return { subject, kind: 'whole' };
    if (isSure) return { subject, kind: 'reshaped' };
    return doubled > 0 ? { subject, kind: 'same' } : undefined;
  }

  const fresh = reads.filter(({ repeats }) => repeats.size === 0);
  // Like a var, a new file of one row may say which day the rows are of.
  const isDated = fresh.some(({ rows }) => rows === 1);

  /** Whether rows that only this read can have given are stored. */
  async function givesStoredRows(read: Read): Promise<boolean> {
    const hasSame = doublingOf(read).kind === 'same';
    if (isSure && reads.length === 1 && hasSame) return true;
    if (fresh.length === 0 || fresh.some((other) => isSibling(read, other))) {
      const stored = await countStored();
      if (stored === 0 || (hasSame && (!isUnchanged(read) || fresh.length > 0))) return stored > 0;
      // Totals as of the run's time are new, though a few are as before.
      const then = Array.from(read.repeats.values()).reduce(
        (least, { of }) => Math.min(least, of.loadRows),
        append.rows,
      );
      return stored >= NEARLY_ALL * then || (await countStored({ columns: append.columns })) > 0;
    }
    const surplus = fresh.reduce((rest, { rows }) => rest - rows, append.rows);
    if (surplus <= 0 || fresh.some((other) => hasKeyOf(other, read))) return false;
    return (await countStored(isDated ? { columns: append.columns } : {})) >= surplus;
  }

  /** A changed lookup or a generated id makes the rows differ, though not in the file's own columns. */
  async function differsOnlyBeside(read: Read): Promise<boolean> {
    const others = reads.filter((other) => other !== read);
    const isLookup = (other: Read): boolean =>
      other.rows <= read.rows && !hasKeyOf(other, read) && (other.rows < append.rows || hasKeyOf(read, other));
    if (isDated || !others.every(isLookup) || !(isUnchanged(read) || append.rows === read.rows)) return false;
    const theirs = others.flatMap(({ columns }) => columns);
    const columns = [
      ...read.columns.filter((name) => !theirs.includes(name)),
      ...theirs.filter((name) => append.timeColumns.includes(name)),
    ];
    const stored = await append.countStored({ columns });
    return stored === undefined ? isSure : stored >= (isUnchanged(read) ? NEARLY_ALL * append.rows : 1);
  }

  // The larger file is more likely to give the rows, and is the one that the message names.
  const repeated = reads.filter(({ repeats }) => repeats.size > 0).sort((a, b) => b.rows - a.rows);
  for (const read of repeated)
    if ((await givesStoredRows(read)) || (await differsOnlyBeside(read))) return doublingOf(read);

  // With one more column, none of a file's rows is as it was.
  const versions = given.flat().flatMap((file) =>
    ledger
      .like(file)
      .filter(({ name }) => name === file.name)
      .slice(-1),
  );
  const mayBeWidened = append.addsColumns && versions.length > 0 && fresh.length === 1 && reads.length === 1;
  if (mayBeWidened && (await countStored({ isDistinctive: true })) >= Math.max(TELLING_ROWS, NEARLY_ALL * append.rows))
    return { subject: `an earlier version of ${labelsOf(given.flat())}`, kind: 'corrected' };

  if (!ledger.isUnrecorded) return undefined;
  // Only its rows show which files a table had before they were recorded.
  const stored = await countStored({ isDistinctive: true });
  const most = Math.min(ledger.tableRows, append.rows);
  const isCopied = stored === most && reads.some(({ rows }) => rows === append.rows);
  if (!isCopied && stored < Math.max(TELLING_ROWS, NEARLY_ALL * most)) return undefined;
  const labels = labelsOf(given.flat());
  return stored < append.rows ? { subject: `part of ${labels}`, kind: 'grown' } : { subject: labels, kind: 'same' };
}
