import { availableParallelism } from 'node:os';
import pLimit from 'p-limit';
import { asRowsmithError } from '../../support/errors.js';
import { withRetries } from '../../support/retry.js';
import { currentScope } from '../../support/scope.js';
import type { Job } from '../execute/run-environment.js';
import { describeFailure, runTask } from '../execute/run-task.js';
import { runsInWarehouse } from '../graph/action.js';
import { stepNamed } from '../graph/pipeline.js';
import type { Task } from '../graph/split-into-tasks.js';
import { runInOrder } from './dependency-order.js';

/** DuckDB already spreads one task over the cores; running more at once only overlaps their waits. */
const MAX_AT_ONCE = Math.max(8, availableParallelism());

/** The executor that runs every task in this process, or some of them once those in `done` have succeeded. */
export async function runLocally(job: Job, tasks = job.tasks, done: ReadonlySet<string> = new Set()): Promise<void> {
  const [limit, oneByOne] = [pLimit(MAX_AT_ONCE), pLimit(1)];
  const inTurn = async <T>(task: Task, work: () => Promise<T>): Promise<T> => {
    // A sensor may be waiting for what a queued task will do.
    const { action } = stepNamed(job.pipeline, task.name);
    if (action.role === 'sink' && action.isSensor) return work();
    // They would only queue for the file, and the wait would count in their times.
    return job.warehouse.sharesEngine && runsInWarehouse(action) ? oneByOne(work) : limit(work);
  };

  const byName = new Map(tasks.map((task) => [task.name, task]));
  const waiting = tasks.map((task) => ({ ...task, needs: task.needs.filter((name) => !done.has(name)) }));
  await runInOrder(waiting, async ({ name }) => {
    const task = byName.get(name) as Task;
    if (currentScope().signal.aborted) return false;
    try {
      await job.beforeTask?.(task);
      const outcome = await withRetries(
        task.retry,
        () => inTurn(task, () => runTask(job, task)),
        (error, delay) =>
          job.emit({
            type: 'retrying',
            task: task.name,
            error: describeFailure(error, task).error,
            seconds: delay / 1000,
          }),
      );
      job.emit({ type: 'finished', task: task.name, ...outcome });
      return true;
    } catch (error) {
      job.emit({ type: 'failed', task: task.name, ...describeFailure(asRowsmithError(error), task) });
      return false;
    }
  });
}
