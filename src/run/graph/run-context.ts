import type { Warehouse } from '../../warehouse/interface.js';
import type { EmptyFile, FreshStart } from '../../warehouse/load/safety-stops.js';

export interface Logger {
  info(message: string): void;
  /** Fails the step under `--strict`. */
  warn(message: string): void;
}

export interface ReadFile {
  label: string;
  /** Of its content. */
  hash: string;
  /** A hash of all else about it that shows in its rows. */
  variant: string;
  /** A hash of its name, which compressing it does not change. */
  name: string;
  bytes: number;
  /** Where it is, if it is local and has a row on each line, so that its bytes show when it has grown. */
  path?: string;
  /** Which files of a zip archive were read. */
  members?: string;
  /** A shorter file may be its first part by chance. */
  tellingBytes: number;
  /** The rows of all the files that were read together, with `hashes` of the first rows. Only the first file has it. */
  read?: { rows: number; columns: string[]; hashes: string };
  /** A query has read it, so `read` tells of that query's rows. */
  isQueried?: boolean;
}

/** What a step can use while it runs. Cancellation, vars and `warn` come from the engine's scope. */
export interface RunContext {
  runId: string;
  /** Set for the batch of a source: text that is the same only if that batch is being delivered again. */
  deliveryId?: string;
  /** When the run first began, in ISO 8601. A retry keeps it. */
  startedAt: string;
  isRetry: boolean;
  fullRefresh: boolean;
  force: boolean;
  warehouse: Warehouse;
  log: Logger;
  /** Says what the step is doing now, on a terminal. */
  progress(text: string, stream?: { rows: number; lag?: number }): void;
  /** Says something of the step in the run's summary. */
  note(text: string): void;
  /** Sets a record aside in the run's rejects, and returns how many this step has. */
  reject(record: object): number;
  /** How many records the steps that feed this one have rejected. */
  rejectedUpstream: number;
  /** For each entry of `from`, the name of its output if it has one, or else of its step. */
  inputNames?: readonly string[];
  /** The steps that it follows and that did not succeed. */
  unfinished: readonly string[];
  /** Says that a file had no rows, so that the loads after it can take care. */
  noteEmptyFile(file: EmptyFile): void;
  /** The files that feed this step and had no rows. */
  emptyFiles: readonly EmptyFile[];
  /** Whether a load may append the step's rows. */
  isAppended?: boolean;
  /** Whether a load takes the step's rows by key, so that the last of each key wins. */
  isKeyed?: boolean;
  /** Whether no load is set to append the step's rows, so that one with a key can safely come twice. */
  takesRepeats?: boolean;
  /** Says which files the step's rows are from, so that no load appends one twice. */
  noteFiles(files: readonly ReadFile[]): void;
  /** Set if the rows come from a source that has no position yet. */
  freshStart?: FreshStart;
  /** True the first time that it is asked about `subject` in an attempt, however many batches follow. */
  isFirst(subject: string): boolean;
  /** The schema that the step remembered when its rows were last stored; undefined under `--full-refresh`. */
  recall(): Promise<unknown>;
  remember(value: unknown): void;
  /** Runs `work` unless a call with this name and these arguments has already finished in this run, and was kept. */
  task<T>(name: string, args: unknown, work: () => T | Promise<T>, isWorthKeeping?: () => boolean): Promise<T>;
}
