import { ConfigError, DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { tableNames } from '../../warehouse/metadata/managed-tables.js';
import { type Pipeline, stepNamed } from '../graph/pipeline.js';
import { splitIntoTasks } from '../graph/split-into-tasks.js';
import type { TaskResult } from '../state/checkpoint.js';
import { varHashesOf } from '../state/fingerprint.js';
import { RunData } from '../state/run-files.js';
import type { RunRecord } from '../state/run-record.js';
import type { RunStore } from '../state/run-store.js';
import { tableStamp } from '../state/table-stamps.js';
import { createJob } from './run-environment.js';

/** A retry is the run that failed, or it is refused. */

/** Refuses a run that `retry` must not go on with. Only its user can say that a process elsewhere is gone. */
export function checkRetryable(store: RunStore, run: RunRecord, takeOver = false): void {
  if (run.status === 'done') throw new ConfigError(`run ${run.id} finished, so there is nothing to retry`);
  if (run.status === 'running' && !takeOver) {
    throw new ConfigError(`run ${run.id} is recorded as going, as process ${run.process.pid} on ${run.process.host}`, {
      hint: 'If that process is gone, as when its container was replaced, retry with --take-over.',
    });
  }
  const later = store.successorOf(run);
  if (later) {
    throw new ConfigError(`run ${run.id} was superseded by run ${later.id}`, {
      hint: 'Retrying it could put older data over newer. Retry the later run, or start a new one.',
    });
  }
}

export const repeatedAppendError = (): DataError =>
  new DataError('this run has already appended these rows, and what they are made from has changed since', {
    hint: 'Appending again would double them. Undo the change and retry, or remove the rows and start a new run.',
  });

/** Refuses to go on where the project, as it now stands, would make another run of it. */
export async function refuseOtherRun(pipeline: Pipeline, store: RunStore, run: RunRecord): Promise<void> {
  const [then, now] = [run.varHashes, varHashesOf(pipeline.vars)];
  const changed = Object.keys(then).find((name) => Object.hasOwn(now, name) && now[name] !== then[name]);
  if (changed !== undefined)
    throw new ConfigError(`the var ${changed} had another value in run ${run.id}`, {
      hint: `A retry keeps the run's vars. Give it that value with --var ${changed}=VALUE, or start a new run.`,
    });
  await refuseChangedLoads(pipeline, store, run);
}

const filledTables = ({ reports }: TaskResult): string[] =>
  Object.values(reports).flatMap(({ tables = [] }) =>
    tables.flatMap(({ table, parent, rows, effect }) =>
      !parent && rows > 0 && effect !== 'not created' ? [table] : [],
    ),
  );

/** A load that has committed is not done again, so its tables must be there, and what it appended must still be right. */
async function refuseChangedLoads(pipeline: Pipeline, store: RunStore, run: RunRecord): Promise<void> {
  const { id, settings, startedAt } = run;
  const [folder, tasks] = [store.folder(id), splitIntoTasks(pipeline, settings)];
  const data = new RunData(folder, settings.storage);
  const job = createJob({ pipeline, tasks, settings, startedAt, folder, data, isRetry: true, recall() {}, emit() {} });
  let present: Set<string> | undefined;
  try {
    for (const task of tasks) {
      const steps = task.steps.map((name) => stepNamed(pipeline, name));
      if (!steps.some(({ action }) => action.role === 'load')) continue;
      const earlier = await job.checkpoints.result(task.name);
      if (!earlier) continue;
      present ??= await job.warehouse.read(tableNames);
      const gone = filledTables(earlier).find((table) => !present?.has(folded(table)));
      if (gone)
        throw new DataError(`run ${id} has loaded ${gone}, which is no longer there`, { hint: 'Start a new run.' });
      if (!earlier.hasAppended) continue;
      const isSame =
        earlier.stepFingerprint === (await job.fingerprints.of(task.steps.at(-1) as string)) &&
        earlier.tableStamp === (await tableStamp(job, steps));
      if (!isSame) throw repeatedAppendError();
    }
  } finally {
    await job.warehouse.release();
  }
}
