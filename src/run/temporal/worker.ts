import { existsSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { fileURLToPath } from 'node:url';
import {
  asRowsmithError,
  ConfigError,
  ConnectionError,
  explain,
  InterruptedError,
  messageOf,
} from '../../engine/errors.js';
import { currentScope, withScope } from '../../engine/scope.js';
import { scratchPath } from '../../engine/scratch.js';
import { RunData } from '../data.js';
import { createJob, type Job } from '../job.js';
import type { Pipeline } from '../pipeline.js';
import { planTasks, type Task } from '../plan.js';
import type { RunEvent, RunRecord } from '../record.js';
import { RunFolder, type RunStore } from '../store.js';
import { describeFailure, runTask } from '../task.js';
import { type Account, accountFile, projectHash, rejectsFile, TERMS_FILE, type Terms } from './handover.js';
import { type Activities, type RunAddress, TASK_FAILURE } from './protocol.js';
import { type TemporalSettings, temporalTarget, withTemporal } from './settings.js';

const HEARTBEAT_MILLISECONDS = 2000;
const MOST_EVENTS = 1000;

export interface WorkerTerms {
  temporal: TemporalSettings;
  /** How many tasks to run at once. */
  concurrency: number;
  store: RunStore;
  /** Where this machine sees the run storage, if not where the command does. */
  storage?: string;
  /** This worker's copy of the project, with a run's vars and warehouse. */
  loadPipeline(record: RunRecord): Promise<Pipeline>;
  onReady(taskQueue: string): void;
  onEvent(event: RunEvent): void;
}

/** Runs tasks from a Temporal task queue until the scope is cancelled. */
export async function runWorker(terms: WorkerTerms): Promise<void> {
  const [temporal, { ApplicationFailure, Context }] = await withTemporal(() =>
    Promise.all([import('@temporalio/worker'), import('@temporalio/activity')]),
  );
  const { namespace, taskQueue, connection: address } = temporalTarget(terms.temporal);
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

  temporal.Runtime.install({ logger: new temporal.DefaultLogger('ERROR'), shutdownSignals: [] });
  const connection = await temporal.NativeConnection.connect(address).catch((error: unknown) => {
    throw new ConnectionError(`Temporal at ${address.address} is out of reach: ${messageOf(error)}`);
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
  } finally {
    await connection.close();
  }
}

interface LoadedRun {
  terms: Terms;
  pipeline: Pipeline;
  tasks: Task[];
}

class TaskRunner {
  readonly #worker: WorkerTerms;
  /** Tasks of one run mostly come together, so its project is kept loaded. */
  #last: { round: string; loaded: LoadedRun } | undefined;

  constructor(worker: WorkerTerms) {
    this.#worker = worker;
  }

  /** Runs one attempt and leaves its account in the run's storage. A failure of the task itself is returned. */
  async run(run: RunAddress, name: string, attempt: number): Promise<{ isFinal: boolean } | undefined> {
    // Rejects and remote files pass through a folder that is this attempt's alone.
    const folder = new RunFolder(scratchPath(), run.runId);
    const storage = run.storage && (this.#worker.storage ?? run.storage);
    const shared = existsSync(run.folder) ? new RunFolder(run.folder, run.runId) : this.#worker.store.folder(run.runId);
    const data = new RunData(storage ? folder : shared, storage);
    const { terms, pipeline, tasks } = await this.#load(run, data);
    const task = tasks.find((candidate) => candidate.name === name) as Task;

    const account: Account = [];
    const emit = (event: RunEvent): void => {
      this.#worker.onEvent(event);
      const isOutcome = event.type === 'finished' || event.type === 'failed';
      if (isOutcome || (event.type !== 'started' && event.type !== 'progress' && account.length < MOST_EVENTS))
        account.push(event);
    };
    const { settings, startedAt } = terms.record;
    const recall = (step: string): unknown => (Object.hasOwn(terms.memories, step) ? terms.memories[step] : undefined);
    const job = createJob({ pipeline, tasks, settings, startedAt, isRetry: terms.isRetry, folder, data, recall, emit });
    const failure = await runTask(job, task).then(
      (outcome) => emit({ type: 'finished', task: name, ...outcome }),
      (thrown: unknown) => {
        const error = asRowsmithError(thrown);
        emit({ type: 'failed', task: name, ...describeFailure(error, task) });
        return { isFinal: !error.retryable || attempt >= task.retry.attempts };
      },
    );
    await leaveAccount(job, task, account);
    return failure ?? undefined;
  }

  async #load(run: RunAddress, data: RunData): Promise<LoadedRun> {
    if (this.#last?.round === run.round) return this.#last.loaded;
    const terms = await data.readJson<Terms>(TERMS_FILE);
    if (!terms) {
      throw new ConfigError(`it cannot see the storage of run ${run.runId}`, {
        hint: "Share the project's .rowsmith folder, or run with --storage s3://BUCKET/PATH.",
      });
    }
    const pipeline = await this.#worker.loadPipeline(terms.record);
    if ((await projectHash(pipeline)) !== run.projectHash) {
      throw new ConfigError('its project differs from the one that the run was started with', {
        hint: 'Give every worker the same files and environment, or a task queue of its own.',
      });
    }
    this.#last = { round: run.round, loaded: { terms, pipeline, tasks: planTasks(pipeline, terms.record.settings) } };
    return this.#last.loaded;
  }
}

async function leaveAccount({ folder, data }: Job, task: Task, account: Account): Promise<void> {
  for (const step of task.steps.filter((name) => existsSync(folder.rejectsPath(name)))) {
    await data.put(rejectsFile(step), (draft) => copyFile(folder.rejectsPath(step), draft));
  }
  await data.writeJson(accountFile(task.name), account);
}
