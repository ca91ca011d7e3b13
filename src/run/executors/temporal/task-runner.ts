import { existsSync } from 'node:fs';
import { copyFile, cp } from 'node:fs/promises';
import { scratchPath } from '../../../engine/duckdb/scratch.js';
import { asRowsmithError, ConfigError } from '../../../support/errors.js';
import { currentScope } from '../../../support/scope.js';
import { createJob, endJob } from '../../execute/run-environment.js';
import { describeFailure, runTask } from '../../execute/run-task.js';
import { type Pipeline, stepNamed } from '../../graph/pipeline.js';
import { splitIntoTasks, type Task } from '../../graph/split-into-tasks.js';
import { RunData } from '../../state/run-files.js';
import type { RunEvent, RunRecord } from '../../state/run-record.js';
import { RunFolder, type RunStore } from '../../state/run-store.js';
import type { RunAddress } from './protocol.js';
import { type Account, accountFile, projectHash, rejectsFile, TERMS_FILE, type Terms } from './shared-files.js';

const MAX_EVENTS = 1000;

export interface WorkerProject {
  store: RunStore;
  /** Where this machine sees the run storage, if not where the command does. */
  storage?: string;
  /** This worker's copy of the project, with a run's vars and warehouse. */
  loadPipeline(record: RunRecord): Promise<Pipeline>;
  onEvent(event: RunEvent): void;
}

interface LoadedRun {
  terms: Terms;
  pipeline: Pipeline;
  tasks: Task[];
}

/** Runs the tasks that a worker is handed, from what the command left in the run's storage. */
export class TaskRunner {
  readonly #worker: WorkerProject;
  /** Tasks of one run mostly come together, so its project is kept loaded. */
  #last: { round: string; loaded: LoadedRun } | undefined;

  constructor(worker: WorkerProject) {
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

    const hasSource = task.steps.some((step) => stepNamed(pipeline, step).action.role === 'stream');
    const account = hasSource ? await carryOver(data, folder, task) : [];
    const leaveAccount = (): Promise<void> => data.writeJson(accountFile(name), account);
    const keepRejects = async (step: string): Promise<void> => {
      await data.put(rejectsFile(step), (draft) => copyFile(folder.rejectsPath(step), draft));
      if (hasSource) await leaveAccount();
    };
    const emit = (event: RunEvent): void => {
      this.#worker.onEvent(event);
      const isOutcome = event.type === 'finished' || event.type === 'failed';
      if (isOutcome || (event.type !== 'started' && event.type !== 'progress' && account.length < MAX_EVENTS))
        account.push(event);
    };
    const { settings, startedAt } = terms.record;
    const recall = (step: string): unknown => (Object.hasOwn(terms.memories, step) ? terms.memories[step] : undefined);
    const { isRetry } = terms;
    const job = createJob({ pipeline, tasks, settings, startedAt, isRetry, folder, data, recall, emit, keepRejects });
    const failure = await runTask(job, task)
      .finally(() => endJob(job))
      .then(
        (outcome) => emit({ type: 'finished', task: name, ...outcome }),
        (thrown: unknown) => {
          const error = asRowsmithError(thrown);
          emit({ type: 'failed', task: name, ...describeFailure(error, task) });
          return { isFinal: !error.retryable || attempt >= task.retry.attempts };
        },
      );
    // An attempt that was given up must not speak over the one that replaced it.
    currentScope().signal.throwIfAborted();
    await leaveAccount();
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
    if (pipeline.name !== terms.record.pipeline) {
      throw new ConfigError(
        `its project differs: it has ${pipeline.name}, and the run is of ${terms.record.pipeline}`,
        {
          hint: "Give each project a task queue of its own, and a name, since otherwise it takes its folder's.",
        },
      );
    }
    if ((await projectHash(pipeline)) !== run.projectHash) {
      throw new ConfigError('its project differs from the one that the run was started with', {
        hint: 'Give every worker the same files and environment, or a task queue of its own.',
      });
    }
    this.#last = {
      round: run.round,
      loaded: { terms, pipeline, tasks: splitIntoTasks(pipeline, terms.record.settings) },
    };
    return this.#last.loaded;
  }
}

/** A source goes on from its position, so what earlier attempts rejected and warned of will not come up again. */
async function carryOver(data: RunData, folder: RunFolder, task: Task): Promise<Account> {
  for (const step of task.steps) {
    const rejects = await data.find(rejectsFile(step), true);
    if (rejects) await cp(rejects, folder.rejectsPath(step));
  }
  return ((await data.readJson<Account>(accountFile(task.name))) ?? []).filter(({ type }) => type === 'warning');
}
