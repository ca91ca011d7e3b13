import { hostname } from 'node:os';
import { fileURLToPath } from 'node:url';
import { asRowsmithError, explain, InterruptedError } from '../../../support/errors.js';
import { currentScope, withScope } from '../../../support/scope.js';
import { type Activities, TASK_FAILURE } from './protocol.js';
import { outOfReach, type TemporalSettings, temporalError, temporalTarget, withTemporal } from './settings.js';
import { TaskRunner, type WorkerProject } from './task-runner.js';

const HEARTBEAT_MILLISECONDS = 2000;

export interface WorkerTerms extends WorkerProject {
  temporal: TemporalSettings;
  /** How many tasks to run at once. */
  concurrency: number;
  onReady(taskQueue: string): void;
}

/** Runs tasks from a Temporal task queue until the scope is cancelled. */
export async function runWorker(terms: WorkerTerms): Promise<void> {
  const [temporal, { ApplicationFailure, Context }] = await withTemporal(() =>
    Promise.all([import('@temporalio/worker'), import('@temporalio/activity')]),
  );
  const target = temporalTarget(terms.temporal);
  const { namespace, taskQueue } = target;
  const stopping = currentScope().signal;
  const runner = new TaskRunner(terms);
  const activities: Activities = {
    async runTask(run, task) {
      const activity = Context.current();
      const heartbeat = setInterval(() => activity.heartbeat(), HEARTBEAT_MILLISECONDS);
      const controller = new AbortController();
      activity.cancellationSignal.addEventListener('abort', () => controller.abort(new InterruptedError()));
      try {
        const failure = await withScope({ signal: controller.signal }, () =>
          runner.run(run, task, activity.info.attempt),
        );
        if (failure)
          throw ApplicationFailure.create({
            message: `the task ${task} failed`,
            type: TASK_FAILURE,
            nonRetryable: failure.isFinal,
          });
      } catch (thrown) {
        if (stopping.aborted) throw ApplicationFailure.retryable('the worker was stopped');
        if (controller.signal.aborted) throw activity.cancellationSignal.reason;
        if (thrown instanceof ApplicationFailure) throw thrown;
        const error = asRowsmithError(thrown);
        throw ApplicationFailure.create({
          message: `worker ${process.pid}@${hostname()}: ${explain(error)}`,
          nonRetryable: !error.retryable,
        });
      } finally {
        clearInterval(heartbeat);
      }
    },
  };

  temporal.Runtime.install({
    logger: new temporal.DefaultLogger('ERROR'),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } },
    shutdownSignals: [],
  });
  const connection = await temporal.NativeConnection.connect(target.connection).catch((error: unknown) => {
    throw outOfReach(error, target);
  });
  try {
    const worker = await temporal.Worker.create({
      connection,
      namespace,
      taskQueue,
      activities,
      workflowsPath: fileURLToPath(new URL('workflow.js', import.meta.url)),
      maxConcurrentActivityTaskExecutions: terms.concurrency,
      // A cancellation arrives with the answer to a heartbeat.
      maxHeartbeatThrottleInterval: HEARTBEAT_MILLISECONDS,
    });
    stopping.throwIfAborted();
    stopping.addEventListener('abort', () => worker.shutdown());
    terms.onReady(taskQueue);
    await worker.run();
  } catch (error) {
    throw temporalError(error, terms.temporal);
  } finally {
    await connection.close();
  }
}
