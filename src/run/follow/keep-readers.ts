import { currentScope, withScope } from '../../support/scope.js';
import { tableLabel, type Warehouse } from '../../warehouse/interface.js';
import { tableId } from '../../warehouse/table-id.js';
import { areRecorded } from '../../warehouse/watch/watched-table.js';
import { type Pipeline, stepNamed } from '../graph/pipeline.js';
import type { Task } from '../graph/split-into-tasks.js';
import { BusyError } from '../state/exclusive-runs.js';
import type { RunRecord } from '../state/run-record.js';
import type { Reader } from './duties.js';
import { backoffAfter, type Follower } from './follower.js';
import { TableContents } from './table-contents.js';

/** Runs exports, code, checks and watchers again when the tables that they read have changed. */

/** Looking for a change takes at most about this share of the time, however short the lag. */
const LOOKING_SHARE = 0.1;
/** A watcher's change records are kept only while it shows signs of life. */
const RENEW_MILLISECONDS = 3600 * 1000;

const succeeded = ({ steps }: RunRecord, { select }: Reader): boolean =>
  select.every((name) => ['done', 'reused'].includes(steps[name]?.status ?? '') || steps[name]?.skipped);

/** What each reader last read, in whichever run that was. */
export class Readings {
  readonly #readers: readonly Reader[];
  readonly #contents: TableContents;
  readonly #seen = new Map<Reader, ReadonlyMap<string, string>>();

  constructor(readers: readonly Reader[], warehouse: Warehouse) {
    this.#readers = readers.filter(({ isWatch }) => !isWatch);
    this.#contents = new TableContents(warehouse);
  }

  /** Notes the tables as they are just before a run's steps read them, so that no later change is taken as read. */
  during(pipeline: Pipeline): { beforeTask(task: Task): Promise<void>; end(record: RunRecord): void } {
    const seen = new Map(this.#readers.map((reader) => [reader, new Map<string, string>()]));
    return {
      beforeTask: async (task) => {
        const steps = task.steps.map((name) => stepNamed(pipeline, name));
        for (const [reader, checksums] of seen) {
          const read = steps.flatMap((step) => reader.tablesOf.get(step.name) ?? []);
          const tables = read.filter((table) => !checksums.has(tableLabel(table)));
          // The step meets the same fault. If it does not, it runs once more.
          const found = tables.length > 0 ? await this.#contents.checksums(tables).catch(() => []) : [];
          for (const [label, checksum] of found) if (!checksums.has(label)) checksums.set(label, checksum);
        }
      },
      end: (record) => {
        for (const [reader, checksums] of seen)
          if (succeeded(record, reader))
            this.#seen.set(reader, new Map([...(this.#seen.get(reader) ?? []), ...checksums]));
      },
    };
  }

  /** For a reader that is to wait for the next change. */
  async takeAsRead(reader: Reader): Promise<void> {
    this.#seen.set(reader, await this.#contents.checksums(reader.tables));
  }

  async hasChanged(reader: Reader, touched: Reader['tables']): Promise<boolean> {
    const now = await this.#contents.checksums(reader.tables, touched);
    return [...now].some(([label, checksum]) => this.#seen.get(reader)?.get(label) !== checksum);
  }
}

/** Runs until the scope is cancelled. A slow or failing reader holds back no other. */
export async function keepReader(follower: Follower, readings: Readings, reader: Reader): Promise<void> {
  const { activity, monitor, turns } = follower;
  const { select, steps, tables, lag, isWatch } = reader;
  const { signal } = currentScope();
  const rounds = follower.rounds();
  const ids = tables.map((table) => tableId(table, rounds.warehouse.dialect));
  const listener = activity.listen(lag);
  let [noticedAt, notBefore, failures, lastRun] = [undefined as number | undefined, 0, 0, Date.now()];

  /** Set for a watch of a table that has change records, which cost less to look at than a checksum does. */
  let hasRecords = false;

  const runIfChanged = async (): Promise<void> => {
    hasRecords ||= isWatch && (await areRecorded(rounds.warehouse, reader.watched));
    const [began, observed] = [Date.now(), { noticedAt }];
    const touched = hasRecords ? [] : tables.filter((_, index) => listener.isRecorded(ids[index] as string));
    const isDue = hasRecords || reader.readsClock || failures > 0 || (await readings.hasChanged(reader, touched));
    notBefore = began + Math.max(lag / 2, (Date.now() - began) / LOOKING_SHARE);
    if (isDue) {
      if (isWatch && !hasRecords) await readings.takeAsRead(reader);
      const isDone = reader.isUnrecorded
        ? (await rounds.run(select, (event) => follower.observe(event, observed))).has(select[0] as string)
        : succeeded(await follower.run({ select: [...select, ...reader.checks] }, observed), reader);
      [failures, lastRun] = [isDone ? 0 : failures + 1, began];
      if (!isDone) notBefore = Date.now() + Math.max(lag / 2, backoffAfter(failures));
    }
    noticedAt = undefined;
  };

  while (!signal.aborted) {
    const now = Date.now();
    if (hasRecords ? listener.isTouched(ids) || now - lastRun > RENEW_MILLISECONDS : listener.hasMoved())
      noticedAt ??= now;
    if ((noticedAt !== undefined || failures > 0 || reader.readsClock) && now >= notBefore) {
      const work = (): Promise<void> =>
        turns.run(steps, runIfChanged).catch((error: unknown) => {
          if (!(error instanceof BusyError)) throw error;
          notBefore = Date.now() + backoffAfter(2);
        });
      if (!(await monitor.outlive(select[0] as string, () => withScope({}, work))))
        notBefore = Date.now() + backoffAfter(3);
      activity.poke();
    }
    if (rounds.isTidyDue) await monitor.outlive('tidying', () => withScope({}, () => rounds.tidy()));
    await rounds.rest();
    await listener.next();
  }
  listener.close();
  await rounds.end();
}
