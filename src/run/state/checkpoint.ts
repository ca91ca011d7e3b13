import { randomUUID } from 'node:crypto';
import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { deserialize, serialize } from 'node:v8';
import { writeDatabaseFile } from '../../engine/duckdb/database-file.js';
import { countRows, engine } from '../../engine/duckdb/session.js';
import { Frame } from '../../engine/frame/frame.js';
import { checkRowCount, type Relation } from '../../engine/frame/relation.js';
import { fileLiteral } from '../../sql/quote.js';
import { asRowsmithError, DataError } from '../../support/errors.js';
import type { EmptyFile } from '../../warehouse/load/safety-stops.js';
import { entriesOf, type Output } from '../graph/output.js';
import type { ReadFile } from '../graph/run-context.js';
import type { RunData } from './run-files.js';
import type { StepReport } from './run-record.js';
import { fileName } from './run-store.js';

/** A relation kept in a DuckDB file, which unlike Parquet holds every type exactly. */
interface SavedRelation extends Pick<Relation, 'columns' | 'key' | 'extent' | 'source'> {
  name?: string;
  rows: number;
}

export interface SavedOutput {
  file: string;
  isSeveral: boolean;
  relations: SavedRelation[];
}

/** What a finished task leaves for later tasks, and for a retry. */
export interface TaskResult {
  /** Differs for each attempt that finishes, so that what was built on another one can tell. */
  id: string;
  fingerprint: string;
  /** The fingerprint of its last step alone, which does not depend on the run. */
  stepFingerprint: string;
  reports: Record<string, StepReport>;
  /** Rejects in this task and all that feed it. */
  rejected: number;
  /** What is kept in the project's folder once the run has succeeded. */
  memories: Record<string, unknown>;
  /** The schemas of the sources behind it, by step, which commit with the loads that they feed. */
  schemas?: Record<string, unknown>;
  /** The files behind it that had no rows. An earlier release stored only their labels. */
  emptyFiles?: (EmptyFile | string)[];
  /** The files behind it whose rows are appended, by the step that read them. */
  readFiles?: Record<string, ReadFile[]>;
  /** The state of the warehouse tables that it read. */
  tableStamp?: string;
  /** It has stored rows that a second attempt would double. */
  hasAppended?: boolean;
  /** Why its steps did not run. */
  skipped?: string;
  output?: SavedOutput;
}

/** A file of rows as the result of a call. The call gives back the run's own copy. */
export class KeptFile {
  constructor(
    readonly path: string,
    readonly rows: number,
  ) {}
}

/** The data files of one run. Each appears whole or not at all. */
export class Checkpoints {
  readonly #data: RunData;
  /** Results that need no file, and those of committed loads that could not be written, as on a full disk. */
  readonly #unsaved = new Map<string, TaskResult>();
  #isInMemory = false;

  constructor(data: RunData) {
    this.#data = data;
  }

  /** For a run that nothing will go on with. */
  keepResultsInMemory(): void {
    this.#isInMemory = true;
  }

  keepInMemory(task: string, result: TaskResult): void {
    this.#unsaved.set(task, result);
  }

  async result(task: string): Promise<TaskResult | undefined> {
    return this.#unsaved.get(task) ?? this.#data.readJson(`${fileName(task)}.json`);
  }

  /** If two attempts ran at once, the first to finish stands, since later tasks may already be built on it. */
  async saveResult(task: string, result: TaskResult): Promise<void> {
    if (this.#isInMemory) return this.keepInMemory(task, result);
    const first = await this.result(task);
    if (first?.fingerprint === result.fingerprint && first.tableStamp === result.tableStamp) return;
    await this.#data.writeJson(`${fileName(task)}.json`, result).catch((error: unknown) => {
      // To fail a load that has committed would invite a second one. A retry of the run finds its receipt.
      const hasLoaded = Object.values(result.reports).some(({ tables }) => tables);
      if (!hasLoaded || asRowsmithError(error).retryable) throw error;
      this.#unsaved.set(task, result);
    });
  }

  async saveOutput(output: Output): Promise<SavedOutput> {
    const saved: SavedOutput = { file: `${randomUUID()}.duckdb`, isSeveral: output instanceof Map, relations: [] };
    await this.#data.put(saved.file, (draft) =>
      writeDatabaseFile(engine, draft, async (catalog) => {
        for (const [index, [name, { sql, columns, key, extent, source, rows: expected }]] of entriesOf(
          output,
        ).entries()) {
          await engine.run(`create table ${catalog}.output_${index} as ${sql}`);
          const rows = await countRows(`from ${catalog}.output_${index}`);
          checkRowCount({ rows: expected }, rows);
          saved.relations.push({
            name,
            columns: columns.map(({ shape, ...column }) => column),
            key,
            extent,
            source,
            rows,
          });
        }
      }),
    );
    return saved;
  }

  async openOutput({ file, isSeveral, relations }: SavedOutput): Promise<Output> {
    const path = fileLiteral(await this.#existing(file));
    const opened = relations.map(({ name = '', ...relation }, index): [string, Relation] => [
      name,
      { ...relation, sql: `select * from read_duckdb(${path}, table_name = 'output_${index}')` },
    ]);
    return isSeveral || !opened[0] ? new Map(opened) : opened[0][1];
  }

  /** The result of `work`, which runs only if no call with this `id` has finished: plain data, a Frame or a file. */
  async call<T>(id: string, work: () => T | Promise<T>, isWorthKeeping = (): boolean => true): Promise<T> {
    const name = `call-${id}.bin`;
    const path = await this.#data.find(name);
    let bytes: Buffer | undefined = path === undefined ? undefined : await readFile(path);
    if (!bytes) {
      const result = await work();
      if (!isWorthKeeping()) return result;
      const fresh = serialize(await this.#storable(result));
      await this.#data.put(name, (draft) => writeFile(draft, fresh));
      bytes = fresh;
    }
    // Even a first call returns the stored copy, so that code behaves the same when it is re-entered.
    const { frame, file, value } = deserialize(bytes) as { frame?: SavedOutput; file?: KeptFile; value: T };
    if (file) return new KeptFile(await this.#existing(file.path), file.rows) as T;
    return frame ? (Frame.of((await this.openOutput(frame)) as Relation) as T) : value;
  }

  async #storable(value: unknown): Promise<object> {
    if (value instanceof Frame) return { frame: await this.saveOutput(await value.relation()) };
    if (!(value instanceof KeptFile)) return { value };
    const file = new KeptFile(`${randomUUID()}.rows`, value.rows);
    await this.#data.put(file.path, (draft) => copyFile(value.path, draft));
    return { file };
  }

  async #existing(name: string): Promise<string> {
    const path = await this.#data.find(name);
    if (path) return path;
    throw new DataError('a checkpoint of this run is gone', { hint: 'Start a new run.' });
  }
}
