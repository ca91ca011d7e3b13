import { existsSync } from 'node:fs';
import { grownFrom } from '../../connectors/files/content.js';
import { sourceFile } from '../../connectors/files/source.js';
import { someOf } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import type { Comparison, Stretch } from '../../warehouse/load/stored-rows.js';
import type { AppendedFile, AppendedFiles } from '../../warehouse/metadata/appended-files.js';
import type { ReadFile } from '../graph/run-context.js';

/** Tells whether an append would double the rows of a file that it has had before. */

/** The files of one `read` step. */
type Read = readonly ReadFile[];

export interface Append {
  rows: number;
  columns: readonly string[];
  /** The files alone make the rows, which are then there even if they differ, as by the time of the run. */
  isMadeOfFiles: boolean;
  hasVars: boolean;
  /** How many of the rows the table has already. Undefined if it has none of the columns. */
  countStored(comparison?: Comparison): Promise<number | undefined>;
}

/** `isWhole` if there is nothing else to append. */
export interface Doubling {
  /** Names the files, and what has become of them. */
  subject: string;
  isWhole?: boolean;
}

const NEARLY_ALL = 0.9;
/** Fewer rows than this may well come again by chance. */
const TELLING_ROWS = 9;
const VERSIONS_COMPARED = 30;

const labelsOf = (files: readonly ReadFile[]): string => someOf(files.map(({ label }) => label));
const rowsOf = (files: Read): number => files[0]?.rows ?? 1;
const columnsOf = (files: Read): string[] => (files[0]?.columns ?? []).map(folded);

async function earlierPartOf(file: ReadFile, ledger: AppendedFiles): Promise<AppendedFile | undefined> {
  if (!file.path || !existsSync(file.path)) return undefined;
  const shorter = ledger.like(file).filter(({ bytes }) => bytes < file.bytes);
  return shorter.length > 0 ? grownFrom(await sourceFile(file.path), file, shorter) : undefined;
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
  const storedWhole = async (): Promise<number> => (await append.countStored()) ?? 0;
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
    const loads = known.map((file) => earlier.get(file) as AppendedFile);
    const then = Math.min(...loads.map(({ rows }) => rows));
    // Totals over a file that grows are as many as before, and are new.
    if (then === 0 || (grown.length > 0 && append.rows <= then)) continue;
    if (others.some((other) => rowsOf(other) >= rowsOf(read))) continue;
    const shared = others.flatMap(columnsOf);
    const columns = columnsOf(read).filter((name) => !shared.includes(name));
    if (others.length === 0 || append.rows === rowsOf(read)) {
      const stored = await append.countStored({ columns });
      const least = grown.length > 0 ? 1 : Math.min(then, append.rows);
      if (stored === undefined ? isSure : stored >= least) return { subject };
    } else if (append.rows === then && then < rowsOf(read)) {
      // Under a filter it may yet be a large lookup, unless the others are too small to give the rows. A lookup starts with its key.
      const [lead = ''] = columnsOf(read);
      const givesRows =
        others.every((other) => rowsOf(other) < then) ||
        (columns.includes(lead) && append.columns.map(folded).includes(lead));
      const among = ledger.isInOrder ? loads.slice(0, 1) : undefined;
      if (givesRows && (await append.countStored({ columns, among })) === then) return { subject };
    }
  }
  return findByRows(
    reads,
    files.filter((file) => !earlier.has(file)),
    append,
    ledger,
  );
}

/** The bytes of a workbook, of a file that was saved again or of one that is not on record show nothing, but its rows do. */
async function findByRows(
  reads: readonly Read[],
  unknown: readonly ReadFile[],
  append: Append,
  ledger: AppendedFiles,
): Promise<Doubling | undefined> {
  /** Whether `least` of the rows came in one load. A new day's rows may all have come on one day or another. */
  const repeats = async (least: number, loads: readonly Stretch[], comparison: Comparison = {}): Promise<boolean> => {
    if (loads.length === 0 || least === 0 || (!ledger.isInOrder && least < TELLING_ROWS)) return false;
    const count = async (more: Comparison): Promise<number> =>
      (await append.countStored({ ...comparison, ...more })) ?? 0;
    if ((await count({ isProbe: true })) === 0) return false;
    const among = ledger.isInOrder ? loads.map(({ rows, end }) => ({ rows, end })) : undefined;
    const stored = await count({ among });
    // Where rows have few values, any day's are much like another's.
    return stored >= least && (stored * 2 >= ledger.tableRows || (await count({ isEven: true })) >= least / 2);
  };
  // These leave out the time of the run, with which a corrected file is a new snapshot, but one that has only grown is not.
  const [read = []] = reads;
  const columns = reads.length === 1 && append.rows === rowsOf(read) ? columnsOf(read) : undefined;

  for (const file of unknown) {
    const all = ledger.like(file);
    const versions = all.filter(({ name }) => name === file.name).slice(-VERSIONS_COMPARED);
    const [then, subject] = [versions.at(-1), `an earlier version of ${file.label}`];
    if (then && (then.rows > TELLING_ROWS || then.rows >= ledger.tableRows)) {
      const common = Math.max(Math.min(then.rows, append.rows), then.rows / 2);
      if (await repeats(NEARLY_ALL * common, [then])) return { subject };
      if (append.rows > then.rows && (await repeats(then.rows, [then], { columns }))) return { subject };
    }
    const alike = versions.filter(({ rows }) => Math.abs(rows - append.rows) <= (1 - NEARLY_ALL) * append.rows);
    if (await repeats(NEARLY_ALL * append.rows, alike)) return { subject };
    const last = then ?? all.at(-1);
    const mayHaveGrown = !file.path && last && append.rows > last.rows && file.bytes > last.bytes;
    if (mayHaveGrown && (await repeats(last.rows, [last], { columns, first: last.rows })))
      return { subject: `the first part of ${file.label}` };
  }

  const rows = ledger.unrecordedRows;
  const own = append.isMadeOfFiles && !append.hasVars ? columns : undefined;
  if (unknown.length > 0 && (await repeats(Math.min(rows, append.rows), [{ rows, end: rows }], { columns: own })))
    return { subject: `${rows < append.rows ? 'part of ' : ''}${labelsOf(unknown)}` };
  return undefined;
}
