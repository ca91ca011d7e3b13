import { randomUUID } from 'node:crypto';
import { ConfigError } from '../engine/errors.js';
import { materialize } from '../engine/relation.js';
import { withScope } from '../engine/scope.js';
import { movePosition, readPosition } from '../warehouse/ledger.js';
import type { Attempt } from './attempt.js';
import { applyLoads, type Claim, countInto, evaluate, knownRows, recordCommit, wasCommitted } from './evaluate.js';
import { noteFilled, warnOfLatecomers } from './latecomers.js';
import { Meter } from './meter.js';
import { inputLabel, type Pipeline, type Step } from './pipeline.js';
import { type Batch, isSeveral, mapOutput, type Output, type Stream } from './step.js';

/** A task that starts at a stream. Each batch goes through all its steps, and commits with the stream's position. */

interface Source {
  step: Step;
  /** Its name in the warehouse's positions. */
  id: string;
  position: string | undefined;
  batches: AsyncIterator<Batch>;
  meter: Meter;
}

export const positionName = (pipeline: Pipeline, step: Step): string => `${pipeline.name}/${step.name}`;

export async function runStreamTask(attempt: Attempt, steps: readonly Step[], claim: Claim): Promise<undefined> {
  const { pipeline, warehouse, settings } = attempt.job;
  const streams = steps.filter((step) => step.action.role === 'stream');
  const downstream = steps.filter((step) => !streams.includes(step));
  const positions = new Map<Step, string | undefined>();
  const isDone = await warehouse.transaction(async (transaction) => {
    for (const step of streams) positions.set(step, await readPosition(transaction, positionName(pipeline, step)));
    if (!settings.fullRefresh) await warnOfLatecomers(attempt, transaction, streams, downstream);
    return wasCommitted(attempt, transaction, claim, true);
  });
  if (isDone) return;

  const whole = streams.length > 1 || steps.some((step) => needsWhole(step, steps));
  if (whole && settings.follow) {
    throw new ConfigError('these steps need all of their input at once, and a source that is followed never ends', {
      hint: 'Load the changes, and give a step that reads the table a schedule.',
    });
  }
  const sources: Source[] = [];
  try {
    for (const step of streams) {
      const position = positions.get(step);
      const request = {
        position: settings.fullRefresh ? undefined : position,
        committed: position,
        whole,
        follow: settings.follow,
      };
      const batches = await attempt.as(step, async (context) =>
        (step.action as Stream).batches(request, context)[Symbol.asyncIterator](),
      );
      sources.push({ step, id: positionName(pipeline, step), position, batches, meter: new Meter() });
    }
    const seen = new Set<string>();
    while (await withScope({}, () => runBatch(attempt, sources, downstream, claim, seen)));
    for (const step of seen.size > 0 ? downstream.filter(({ name }) => !seen.has(name)) : []) {
      await attempt.as(step, async ({ log }) => log.info(`nothing came from ${step.from.map(inputLabel).join(', ')}`));
    }
  } finally {
    for (const { batches } of sources) await batches.return?.();
  }
}

/** A file is replaced by each write, a check counts the whole, and a join of two parts would miss pairs. */
function needsWhole({ action, from, expect }: Step, steps: readonly Step[]): boolean {
  const streamed = from.filter((input) => steps.some((step) => step.name === input.step));
  const replaces = action.role === 'sink' && action.replaces;
  return Boolean(
    replaces || expect?.rowCount !== undefined || expect?.unique || (action.role === 'compute' && streamed.length > 1),
  );
}

/** Returns false once the sources have no more. `seen` gains the steps that had something to do. */
async function runBatch(
  attempt: Attempt,
  sources: readonly Source[],
  downstream: readonly Step[],
  claim: Claim,
  seen: Set<string>,
): Promise<boolean> {
  const outputs = new Map<string, Output>();
  const batches = new Map<Source, Batch>();
  attempt.batch = randomUUID();
  for (const source of sources) {
    await attempt.as(source.step, async () => {
      const { done, value: batch } = await source.batches.next();
      if (done) return;
      const output = await attempt.checked(source.step, await mapOutput(batch.output, materialize));
      outputs.set(source.step.name, output);
      batches.set(source, batch);
      countInto(attempt, source.step, knownRows(output));
    });
  }
  if (batches.size === 0) return false;

  const active = activeSteps(downstream, outputs);
  for (const name of [...outputs.keys(), ...active.map((step) => step.name)]) seen.add(name);
  const pending = await evaluate(attempt, active, outputs);
  // With nowhere to put the rows, moving on from them would lose them.
  if (downstream.every((step) => step.action.role === 'compute')) return true;

  await attempt.job.warehouse.transaction(async (transaction) => {
    const isLast = [...batches.values()].every((batch) => batch.isLast);
    if (isLast && (await wasCommitted(attempt, transaction, claim, true))) return;
    for (const [source, batch] of batches) await movePosition(transaction, source.id, source.position, batch.position);
    await applyLoads(attempt, transaction, pending);
    await noteFilled(
      attempt,
      transaction,
      [...batches.keys()].map(({ step }) => step),
      downstream,
    );
    if (isLast) await recordCommit(attempt, transaction, claim);
  });
  for (const [source, batch] of batches) {
    source.position = batch.position ?? source.position;
    await attempt.as(source.step, async (context) => {
      await batch.acknowledge?.();
      source.meter.show(attempt.report(source.step).rows ?? 0, batch.lag, context);
    });
  }
  return true;
}

/** Leaves out the steps that read only outputs which this batch does not have. */
function activeSteps(steps: readonly Step[], outputs: ReadonlyMap<string, Output>): Step[] {
  const active: Step[] = [];
  for (const step of steps) {
    const hasRows = step.from.some(({ step: name, output }) => {
      const given = outputs.get(name);
      if (!given) return active.some((other) => other.name === name);
      return !isSeveral(given) || (output === undefined ? given.size > 0 : given.has(output));
    });
    if (hasRows) active.push(step);
  }
  return active;
}
