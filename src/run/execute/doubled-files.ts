import { existsSync } from 'node:fs';
import { grownFrom } from '../../connectors/files/content.js';
import { sourceFile } from '../../connectors/files/source.js';
import { someOf } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import type { AppendedFile, AppendedFiles } from '../../warehouse/metadata/appended-files.js';
import type { ReadFile } from '../graph/run-context.js';

/** Tells whether an append would double the rows of a file that it has had before. */

/** The files of one `read` step. */
type Read = readonly ReadFile[];

export interface Append {
  rows: number;
  /** The files alone make the rows, which are then there even if they differ, as by the time of the run. */
  isMadeOfFiles: boolean;
  /** How many of the rows the table has already, going by these columns or else by all. Undefined if it has none of them. */
  countStored(columns?: readonly string[]): Promise<number | undefined>;
}

/** `isWhole` if there is nothing else to append. */
export interface Doubling {
  /** Names the files, and what has become of them. */
  subject: string;
  isWhole?: boolean;
}

const NEARLY_ALL = 0.9;

const labelsOf = (files: readonly ReadFile[]): string => someOf(files.map(({ label }) => label));
const rowsOf = (files: Read): number => files[0]?.rows ?? 1;
const columnsOf = (files: Read): string[] => (files[0]?.columns ?? []).map(folded);

async function earlierPartOf(file: ReadFile, ledger: AppendedFiles): Promise<AppendedFile | undefined> {
  if (!file.path || !existsSync(file.path)) return undefined;
  const shorter = ledger.like(file).filter(({ bytes }) => bytes < file.bytes);
  return shorter.length > 0 ? grownFrom(await sourceFile(file.path), shorter) : undefined;
}

export async function findDoubling(
  reads: readonly Read[],
  append: Append,
  ledger: AppendedFiles,
): Promise<Doubling | undefined> {
  const files = reads.flat();
  /** The earlier append of each file that is the same, or has only grown. */
  const earlier = new Map<ReadFile, AppendedFile>();
  for (const file of files) {
    const then = ledger.like(file).find(({ hash }) => hash === file.hash) ?? (await earlierPartOf(file, ledger));
    if (then) earlier.set(file, then);
  }
  const isSame = (file: ReadFile): boolean => earlier.get(file)?.hash === file.hash;
  let wholeRows: number | undefined;
  const storedWhole = async (): Promise<number> => {
    wholeRows ??= (await append.countStored()) ?? 0;
    return wholeRows;
  };
  const isSure = append.isMadeOfFiles && ledger.isIntact;

  if (files.every(isSame)) {
    const doubled = isSure ? append.rows : await storedWhole();
    return doubled > 0 ? { subject: labelsOf(files), isWhole: doubled === append.rows } : undefined;
  }
  // A file that gives the rows is looked at before one that is only looked up in, so that the message names it.
  for (const read of reads.toSorted((a, b) => rowsOf(b) - rowsOf(a))) {
    const others = reads.filter((other) => other !== read);
    const [same, known] = [read.filter(isSame), read.filter((file) => earlier.has(file))];
    const grown = known.filter((file) => !isSame(file));
    if (known.length === 0) continue;
    const subject = grown.length > 0 ? `the first part of ${labelsOf(grown)}` : labelsOf(same);
    if (isSure && others.length === 0 && same.length > 0) return { subject: labelsOf(same) };
    // A file that is only looked up in is the same each time, and a few equal rows do not show it to be doubled.
    if ((await storedWhole()) > (same.length === read.length ? append.rows / 2 : 0)) return { subject };

    // A changed lookup or the time of the run makes the rows differ, though not in the file's own columns.
    const isLargest = append.rows === rowsOf(read) && others.every((other) => rowsOf(other) < append.rows);
    const givesRows = others.length === 0 || isLargest;
    const then = Math.min(...known.map((file) => (earlier.get(file) as AppendedFile).rows));
    // Totals over a file that grows are as many as before, and are new.
    if (!givesRows || then === 0 || (grown.length > 0 && append.rows <= then)) continue;
    const shared = others.flatMap(columnsOf);
    const stored = await append.countStored(columnsOf(read).filter((name) => !shared.includes(name)));
    const least = grown.length > 0 ? 1 : Math.min(then, append.rows);
    if (stored === undefined ? isSure : stored >= least) return { subject };
  }

  // The bytes of a workbook or of a file that was saved again do not show that it has grown or been corrected, but its rows do.
  for (const file of files.filter((one) => !earlier.has(one))) {
    const then = ledger.like(file).findLast(({ name }) => name === file.name);
    if (!then || then.rows === 0) continue;
    // A new day's rows may all have come on one day or another, so a text file counts only if it has all of the table.
    if (file.path && then.rows < ledger.tableRows) continue;
    const subject = `an earlier version of ${file.label}`;
    const common = Math.max(Math.min(then.rows, append.rows), then.rows / 2);
    if ((await storedWhole()) >= NEARLY_ALL * common) return { subject };
    // With the time of the run, a corrected file is a new snapshot, but one that has only grown is not.
    const mayHaveGrown = reads.length === 1 && append.rows > then.rows && append.rows === file.rows;
    if (mayHaveGrown && ((await append.countStored(reads.flatMap(columnsOf))) ?? 0) >= then.rows) return { subject };
  }
  return undefined;
}
