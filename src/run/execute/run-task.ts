import { randomUUID } from 'node:crypto';
import { hasRows } from '../../engine/duckdb/session.js';
import { modelRunOn } from '../../models/model-run.js';
import { asRowsmithError, type RowsmithError, TimeoutError } from '../../support/errors.js';
import { currentScope, uninterrupted, withScope } from '../../support/scope.js';
import { runsInWarehouse } from '../graph/action.js';
import type { Output } from '../graph/output.js';
import { single } from '../graph/output.js';
import { type Step, stepNamed } from '../graph/pipeline.js';
import type { Task } from '../graph/split-into-tasks.js';
import type { TaskResult } from '../state/checkpoint.js';
import { hashOf } from '../state/fingerprint.js';
import type { Failure, StepReport } from '../state/run-record.js';
import { tableStamp } from '../state/table-stamps.js';
import type { Job } from './run-environment.js';
import { applyLoads, type Claim, evaluate, recordCommit, wasCommitted } from './run-steps.js';
import { runStreamTask } from './run-stream-task.js';
import { Attempt } from './task-attempt.js';

export interface TaskOutcome {
  reports: Record<string, StepReport>;
  reused: boolean;
}

const blamed = new WeakMap<RowsmithError, string>();

/** The step that an error from `runTask` arose in, and the error as it is recorded. */
export function describeFailure(error: RowsmithError, task: Task): { step: string; error: Failure } {
  return {
    step: blamed.get(error) ?? task.name,
    error: { code: error.code, message: error.message, hint: error.hint, exitCode: error.exitCode },
  };
}

/** One attempt at a task: the function that every executor calls. A result that still holds is reused. */
export async function runTask(job: Job, task: Task): Promise<TaskOutcome> {
  const upstream = new Map<string, TaskResult>();
  for (const name of task.needs) {
    const result = await job.checkpoints.result(name);
    if (result) upstream.set(name, result);
  }
  const stepFingerprints = await Promise.all(task.steps.map((name) => job.fingerprints.of(name)));
  const fingerprint = hashOf([stepFingerprints, [...upstream.values()].map((result) => result.id)]);
  const steps = task.steps.map((name) => stepNamed(job.pipeline, name));
  const isModel = steps.some(({ action }) => runsInWarehouse(action));
  // Code or a program of the user's may open the warehouse itself.
  if (!isModel) await job.warehouse.release();
  const stamp = isModel ? undefined : await tableStamp(job, steps);
  const earlier = await job.checkpoints.result(task.name);
  // A result of format 1 has no stamp. A model finds out for itself whether its inputs have changed.
  const isDone = earlier?.fingerprint === fingerprint && (earlier.tableStamp ?? stamp) === stamp;
  if (isDone && (!isModel || job.settings.fullRefresh)) return { reports: earlier.reports, reused: true };

  const controller = new AbortController();
  const attempt = new Attempt(job, upstream, (reason) => controller.abort(reason));
  const { timeout } = task;
  const timer =
    timeout && setTimeout(() => controller.abort(new TimeoutError(`timed out after ${timeout / 1000} s`)), timeout);
  const signal = AbortSignal.any([currentScope().signal, controller.signal]);
  const { vars, directory } = job.pipeline;
  // For what is said outside any step, as after a commit, when it is too late to fail.
  const warn = (message: string): void =>
    job.emit({ type: 'warning', step: attempt.currentStep ?? task.name, message });
  job.emit({ type: 'started', task: task.name });
  try {
    const run = steps.some((step) => step.action.role === 'stream') ? runStreamTask : runPlainTask;
    const skipped = await whySkipped(job, steps, upstream);
    for (const step of skipped ? steps : []) attempt.report(step).skipped = skipped;
    const output = skipped
      ? undefined
      : await withScope({ signal, vars, directory, warn }, () =>
          run(attempt, steps, { task: task.name, fingerprint: fingerprint + (stamp ?? '') }),
        );
    const { reports, memories, rejected, schemas, emptyFiles, readFiles } = attempt;
    const stepFingerprint = stepFingerprints.at(-1) as string;
    const result = {
      id: randomUUID(),
      fingerprint,
      stepFingerprint,
      reports,
      rejected,
      memories,
      schemas,
      emptyFiles,
      readFiles,
      tableStamp: stamp,
      hasAppended: attempt.hasAppended,
      skipped,
      output,
    };
    const isUnchanged = reports[task.name]?.refresh?.kind === 'unchanged';
    // A file would cost more than such a model does, and a retry comes to the same result without one.
    if (isUnchanged && !earlier && !job.settings.storage)
      job.checkpoints.keepInMemory(task.name, { ...result, id: fingerprint });
    // The work is done, so an interrupt must not stop it from being noted.
    else await uninterrupted(() => job.checkpoints.saveResult(task.name, result));
    return isDone && isUnchanged ? { reports: earlier.reports, reused: true } : { reports, reused: false };
  } catch (thrown) {
    const error = asRowsmithError(signal.aborted ? signal.reason : thrown);
    blamed.set(error, attempt.currentStep ?? task.name);
    throw error;
  } finally {
    clearTimeout(timer);
    if (!isModel) modelRunOn(job.warehouse).forget();
  }
}

async function whySkipped(
  job: Job,
  steps: readonly Step[],
  upstream: ReadonlyMap<string, TaskResult>,
): Promise<string | undefined> {
  for (const { from, when } of steps) {
    const lacking = [...from, ...(when ? [when] : [])].find(({ step }) => upstream.get(step)?.skipped);
    if (lacking) return `it needs the rows of ${lacking.step}, which was skipped`;
    const verdict = when && upstream.get(when.step)?.output;
    if (verdict && !(await hasRows(`from (${single(await job.checkpoints.openOutput(verdict)).sql}) where holds`)))
      return `${when.condition} is not true`;
  }
  return undefined;
}

async function runPlainTask(attempt: Attempt, steps: readonly Step[], claim: Claim): Promise<TaskResult['output']> {
  const last = steps.at(-1) as Step;
  const outputs = new Map<string, Output>();
  const pending = await evaluate(attempt, steps, outputs);
  if (pending.length > 0) {
    const isRepeatable = pending.every(({ load }) => load.isRepeatable);
    await attempt.job.warehouse.transaction(async (transaction) => {
      if (await wasCommitted(attempt, transaction, claim, isRepeatable)) return;
      await applyLoads(attempt, transaction, pending);
      await recordCommit(attempt, transaction, claim);
    });
    attempt.hasAppended = !isRepeatable;
  }
  const output = outputs.get(last.name);
  if (!output) return undefined;
  const saved = await attempt.as(last, () => attempt.job.checkpoints.saveOutput(output));
  attempt.report(last).rows = saved.relations.reduce((sum, relation) => sum + relation.rows, 0);
  return saved;
}
