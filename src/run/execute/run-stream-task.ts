import { randomUUID } from 'node:crypto';
import { materialize } from '../../engine/frame/relation.js';
import { ConfigError } from '../../support/errors.js';
import { withScope } from '../../support/scope.js';
import type { Batch, Stream } from '../graph/action.js';
import { isSeveral, mapOutput, type Output } from '../graph/output.js';
import { needsOneBatch } from '../graph/partial-input.js';
import { inputLabel, type Step } from '../graph/pipeline.js';
import { inputsOf } from '../graph/walk.js';
import { hashOf } from '../state/fingerprint.js';
import { wantedPosition } from '../state/position-identity.js';
import { PositionTracker } from './position-tracker.js';
import { applyLoads, type Claim, countInto, evaluate, knownRows, recordCommit, wasCommitted } from './run-steps.js';
import { Meter } from './stream-progress.js';
import type { Attempt } from './task-attempt.js';

/** A task that starts at a stream. Each batch goes through all its steps, and commits with the stream's position. */

interface Source {
  step: Step;
  position: PositionTracker;
  batches: AsyncIterator<Batch>;
  meter: Meter;
}

export async function runStreamTask(attempt: Attempt, steps: readonly Step[], claim: Claim): Promise<undefined> {
  const { pipeline, warehouse, settings } = attempt.job;
  const streams = steps.filter((step) => step.action.role === 'stream');
  const downstream = steps.filter((step) => !streams.includes(step));
  const positions = new Map<Step, PositionTracker>();
  for (const step of streams)
    positions.set(
      step,
      new PositionTracker(attempt, step, await attempt.as(step, () => wantedPosition(pipeline, step))),
    );
  const isDone = await warehouse.transaction(async (transaction) => {
    if (await wasCommitted(attempt, transaction, claim, true)) return true;
    for (const [step, position] of positions) await attempt.as(step, (context) => position.open(transaction, context));
    return false;
  });
  if (isDone) return;
  attempt.freshStart = [...positions.values()].find(({ start }) => start)?.start;

  // A table is rebuilt in one transaction, so that it is never seen, or left, half filled.
  const rebuilds = settings.fullRefresh && streams.some(({ action }) => action.role === 'stream' && !action.isLive);
  const whole = rebuilds || (await needsOneBatch(pipeline, steps));
  if (whole && settings.follow) {
    throw new ConfigError('these steps need all of their input at once, and a source that is followed never ends', {
      hint: 'Load the changes, and give a step that reads the table a schedule.',
    });
  }
  const sources: Source[] = [];
  try {
    for (const [step, position] of positions) {
      const request = {
        inputs: await inputsOf(attempt.walk(new Map()), step.from),
        position: position.value,
        committed: position.stored?.value,
        variant: position.id.split('#')[1],
        receivers: downstream.filter(({ action }) => action.role === 'sink').map(receiverOf),
        whole,
        follow: settings.follow,
      };
      const batches = await attempt.as(step, async (context) =>
        (step.action as Stream).batches(request, context)[Symbol.asyncIterator](),
      );
      sources.push({ step, position, batches, meter: new Meter() });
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

function receiverOf({ name, kind, options }: Step): string {
  const target = (options as Record<string, unknown>)[kind];
  return hashOf([name, typeof target === 'string' ? target : '']).slice(0, 8);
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
      const stored = await mapOutput(batch.output, async (rows) => (rows.isUnchanged ? rows : materialize(rows)));
      const output = await attempt.checked(source.step, stored);
      outputs.set(source.step.name, output);
      batches.set(source, batch);
      countInto(attempt, source.step, knownRows(output));
    });
  }
  if (batches.size === 0) return false;
  attempt.deliveryId = [...batches]
    .map(
      ([{ position }, batch]) =>
        batch.id ?? (batch.position && position.value ? hashOf([position.value, batch.position]) : attempt.batch),
    )
    .join();
  const isLast = [...batches.values()].every((batch) => batch.isLast);
  attempt.isOneOfSeveralBatches ||= !isLast;

  const active = activeSteps(downstream, outputs);
  for (const name of [...outputs.keys(), ...active.map((step) => step.name)]) seen.add(name);
  const pending = await evaluate(attempt, active, outputs);
  // With nowhere to put the rows, moving on from them would lose them.
  if (downstream.every((step) => step.action.role === 'compute')) return true;

  await attempt.job.warehouse.transaction(async (transaction) => {
    if (isLast && (await wasCommitted(attempt, transaction, claim, true))) return;
    for (const [{ position }, batch] of batches) await position.claim(transaction, batch);
    await applyLoads(attempt, transaction, pending);
    for (const [{ position }, batch] of batches) await position.move(transaction, batch);
    if (isLast) await recordCommit(attempt, transaction, claim);
    // Before the commit, since a kill between the two had better repeat a reject than lose it.
    for (const name of seen) if (attempt.reports[name]?.rejects) attempt.job.folder.commitRejects(name);
  });
  for (const [source, batch] of batches) {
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
