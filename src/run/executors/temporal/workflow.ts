import {
  ActivityCancellationType,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  defineQuery,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';
import { runInOrder } from '../dependency-order.js';
import { type Activities, MILESTONES, type Milestone, TASK_FAILURE, type WorkflowInput } from './protocol.js';

/** A lost worker is not the step's failure, so it gets these tries beyond the step's own. */
const SPARE_ATTEMPTS = 2;

/** The one workflow: it runs any plan. Temporal bundles this file, so it imports nothing of Node's. */
export async function rowsmithRun({ run, tasks }: WorkflowInput): Promise<void> {
  const milestones: Milestone[] = [];
  setHandler(defineQuery<Milestone[], [number]>(MILESTONES), (from) => milestones.slice(from));

  await runInOrder(tasks, async ({ name, retry }) => {
    const initialInterval = Math.max(1, retry.delay);
    const { runTask } = proxyActivities<Activities>({
      // A step's own timeout is kept by the worker, and heartbeats show that the worker lives.
      startToCloseTimeout: '30 days',
      heartbeatTimeout: '20s',
      cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
      retry: {
        maximumAttempts: retry.attempts + SPARE_ATTEMPTS,
        initialInterval,
        maximumInterval: Math.max(initialInterval, retry.maxDelay),
      },
      summary: name,
    });
    milestones.push({ task: name, state: 'started' });
    try {
      await runTask(run, name);
      milestones.push({ task: name, state: 'finished' });
      return true;
    } catch (error) {
      const { cause = error } = error as Error;
      const isAccounted = cause instanceof ApplicationFailure && cause.type === TASK_FAILURE;
      milestones.push({ task: name, state: 'failed', reason: isAccounted ? undefined : (cause as Error).message });
      return false;
    }
  });
  if (CancellationScope.current().consideredCancelled) throw new CancelledFailure('interrupted');
  const failed = milestones.filter(({ state }) => state === 'failed').map(({ task }) => task);
  if (failed.length > 0) throw ApplicationFailure.nonRetryable(`failed: ${failed.join(', ')}`);
}
