import { materialize } from '../../engine/frame/relation.js';
import { redact } from '../../support/secrets.js';
import type { TableReport } from '../../warehouse/interface.js';
import type { StagedLoad } from '../../warehouse/load/stage.js';
import { findReceipt, writeReceipt } from '../../warehouse/metadata/receipts.js';
import type { Transaction } from '../../warehouse/transaction.js';
import { entriesOf, mapOutput, type Output } from '../graph/output.js';
import { partialResultError } from '../graph/partial-input.js';
import type { Step } from '../graph/pipeline.js';
import { stepsFedBy } from '../graph/pipeline.js';
import type { RoleHandlers, Visit } from '../graph/walk.js';
import { inZoneOf, takeStep } from '../graph/walk.js';
import { applyOnce } from './appended-files.js';
import { inherit } from './inherit.js';
import { repeatedAppendError } from './retry-checks.js';
import type { Attempt } from './task-attempt.js';

export interface PendingLoad {
  step: Step;
  load: StagedLoad;
}

/** The rows of an output, if they are known without running it. */
export function knownRows(output: Output): number | undefined {
  const rows = entriesOf(output).reduce((sum, [, relation]) => sum + (relation.rows ?? Number.NaN), 0);
  return Number.isNaN(rows) ? undefined : rows;
}

export function countInto(attempt: Attempt, step: Step, rows: number | undefined): void {
  const report = attempt.report(step);
  if (rows !== undefined) report.rows = (report.rows ?? 0) + rows;
}

/** Runs steps in order, adding to `outputs`. Sinks deliver now; loads are staged and returned, to commit together. */
export async function evaluate(
  attempt: Attempt,
  steps: readonly Step[],
  outputs: Map<string, Output>,
): Promise<PendingLoad[]> {
  const pending: PendingLoad[] = [];
  const checkedInputs = async ({ step, inputs }: Visit): Promise<Output[]> =>
    Promise.all((await inputs()).map((input) => attempt.checked(step, input)));
  const handlers: RoleHandlers<void> = {
    async compute(action, { step, context, inputs }) {
      const given = await inputs();
      const computed = await inZoneOf(attempt.job.pipeline, action, given, (stored) => action.run(stored, context));
      const output = await attempt.checked(step, await inherit(given, computed));
      const isShared = steps.flatMap((other) => other.from).filter((input) => input.step === step.name).length > 1;
      outputs.set(step.name, isShared ? await mapOutput(output, materialize) : output);
      countInto(attempt, step, knownRows(outputs.get(step.name) as Output));
    },
    // Its task has put the batch in `outputs` already.
    stream: async () => {},
    async sink(action, visit) {
      const { rows, ...told } = await action.deliver(await checkedInputs(visit), visit.context);
      countInto(attempt, visit.step, rows);
      Object.assign(attempt.report(visit.step), told, told.note && { note: redact(told.note) });
    },
    async model(action, visit) {
      const { runModel } = await import('./run-model.js');
      Object.assign(attempt.report(visit.step), await runModel(action, visit));
    },
    async external(action, visit) {
      const { checkExternal } = await import('./check-external.js');
      Object.assign(attempt.report(visit.step), await checkExternal(action, visit));
    },
    async load(action, visit) {
      const loads = await action.stage(await checkedInputs(visit), visit.context);
      if (loads.some((load) => load.isRepeatable)) refusePartialResult(attempt, visit.step);
      pending.push(...loads.map((load) => ({ step: visit.step, load })));
    },
  };
  for (const step of steps) await takeStep(attempt.walk(outputs), step, handlers);
  return pending;
}

/** A load that takes its key from its input is known to merge only now. */
function refusePartialResult({ partialResults, job }: Attempt, load: Step): void {
  for (const [name, operation] of partialResults)
    if (stepsFedBy(job.pipeline, name).includes(load)) throw partialResultError(name, operation, load.name);
}

/** Applies staged loads. The reports are only final once the transaction commits. */
export async function applyLoads(
  attempt: Attempt,
  transaction: Transaction,
  pending: readonly PendingLoad[],
): Promise<void> {
  for (const { step, load } of pending)
    reportTables(
      attempt,
      step,
      await attempt.as(step, (context) => applyOnce(attempt, step, load, transaction, context)),
    );
  for (const step of new Set(pending.map((entry) => entry.step)))
    await attempt.job.schemas.commit(transaction, step, attempt.schemas);
}

function reportTables(attempt: Attempt, step: Step, tables: readonly TableReport[]): void {
  const report = attempt.report(step);
  const known = new Map(report.tables?.map((table) => [table.table, table]));
  for (const table of tables) {
    const earlier = known.get(table.table);
    known.set(
      table.table,
      earlier ? { ...table, rows: earlier.rows + table.rows, effect: 'loaded in batches' } : table,
    );
  }
  report.tables = [...known.values()];
  report.rows = report.tables.reduce((sum, table) => sum + (table.parent ? 0 : table.rows), 0);
}

/** Identifies one task's work in one run, for its receipt. */
export interface Claim {
  task: string;
  fingerprint: string;
}

/** Whether an earlier attempt committed this very work. If so, its reports become this attempt's. */
export async function wasCommitted(
  attempt: Attempt,
  transaction: Transaction,
  claim: Claim,
  isRepeatable: boolean,
): Promise<boolean> {
  const receipt = await findReceipt(transaction, attempt.job.folder.id, claim.task);
  if (receipt?.fingerprint === claim.fingerprint) {
    Object.assign(attempt.reports, JSON.parse(receipt.report));
    return true;
  }
  if (!receipt || isRepeatable) return false;
  throw repeatedAppendError();
}

export function recordCommit(attempt: Attempt, transaction: Transaction, { task, fingerprint }: Claim): Promise<void> {
  return writeReceipt(transaction, attempt.job.folder.id, task, {
    fingerprint,
    report: JSON.stringify(
      Object.fromEntries(Object.entries(attempt.reports).map(([name, { outputs, ...report }]) => [name, report])),
    ),
  });
}
