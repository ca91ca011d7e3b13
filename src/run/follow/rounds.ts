import { scratchPath } from '../../engine/duckdb/scratch.js';
import { modelRunOn } from '../../models/model-run.js';
import { currentScope, uninterrupted, withScope } from '../../support/scope.js';
import type { Warehouse } from '../../warehouse/interface.js';
import { createJob } from '../execute/run-environment.js';
import type { Pipeline } from '../graph/pipeline.js';
import { splitIntoTasks } from '../graph/split-into-tasks.js';
import { claimSteps } from '../state/exclusive-runs.js';
import { Fingerprints } from '../state/fingerprint.js';
import { RunData } from '../state/run-files.js';
import type { RunEvent, RunSettings } from '../state/run-record.js';
import { RunFolder, type RunStore } from '../state/run-store.js';
import { runJointly } from './run-jointly.js';

/** A follower's many small runs. They leave no record, and share their connections and their tidying. */

const TIDY_MILLISECONDS = 2000;

export interface RoundTerms {
  pipeline: Pipeline;
  settings: RunSettings;
  store: RunStore;
  /** Stands for the run, in positions. */
  runId: string;
}

export class Rounds {
  readonly warehouse: Warehouse;
  readonly #terms: RoundTerms;
  readonly #fingerprints: Fingerprints;
  /** What each step said in its last round, so that it is said once. */
  readonly #complaints = new Map<string, Set<string>>();
  #untidySince: number | undefined;

  constructor(terms: RoundTerms, warehouse: Warehouse) {
    this.#terms = terms;
    this.warehouse = warehouse;
    this.#fingerprints = new Fingerprints(terms.pipeline);
  }

  /** Returns the steps that succeeded. */
  async run(select: readonly string[], onEvent: (event: RunEvent) => void): Promise<Set<string>> {
    // Within a step, the scope's own warnings come back here as events.
    const { warn, signal } = currentScope();
    const done = new Set<string>();
    const said = new Map<string, Set<string>>();
    const complain = (step: string, message: string): void => {
      said.set(step, (said.get(step) ?? new Set<string>()).add(message));
      if (!this.#complaints.get(step)?.has(message) && !signal.aborted) warn(`${step}: ${message}`);
    };
    const emit = (event: RunEvent): void => {
      if (event.type === 'warning') complain(event.step, event.message);
      if (event.type === 'failed') {
        const isModel = this.#terms.pipeline.steps.get(event.step)?.action.role === 'model';
        complain(
          event.step,
          `${isModel ? 'its table stays as it was' : 'it will be tried again'}: ${event.error.message}`,
        );
      }
      if (event.type === 'finished') for (const name of [event.task, ...Object.keys(event.reports)]) done.add(name);
      onEvent(event);
    };
    await this.#execute(select, emit);
    for (const step of done) this.#complaints.delete(step);
    for (const [step, messages] of said) this.#complaints.set(step, messages);
    return done;
  }

  async #execute(select: readonly string[], emit: (event: RunEvent) => void): Promise<void> {
    const { pipeline, store, runId } = this.#terms;
    const settings = { ...this.#terms.settings, select };
    const tasks = splitIntoTasks(pipeline, settings);
    const release = await claimSteps({ store, fingerprints: this.#fingerprints, takeOver: false }, pipeline, tasks);
    await withScope({}, () => {
      const folder = new RunFolder(scratchPath(), runId);
      const terms = { pipeline, tasks, settings, folder, emit, isRetry: false, data: new RunData(folder) };
      const recall = (step: string): unknown => store.recall(pipeline.name, step);
      const job = createJob({ ...terms, startedAt: new Date().toISOString(), recall }, this.warehouse);
      job.fingerprints = this.#fingerprints;
      job.checkpoints.keepResultsInMemory();
      return runJointly(job);
    }).finally(release);
    this.#untidySince ??= Date.now();
  }

  get isTidyDue(): boolean {
    return Date.now() - (this.#untidySince ?? Number.POSITIVE_INFINITY) > TIDY_MILLISECONDS;
  }

  /** Drops the change records that the rounds have used. */
  async tidy(): Promise<void> {
    this.#untidySince = undefined;
    await modelRunOn(this.warehouse).finish();
  }

  /** A DuckDB file is free for others between rounds. */
  async rest(): Promise<void> {
    if (this.warehouse.sharesEngine) await this.end().catch(() => {});
  }

  end(): Promise<void> {
    return uninterrupted(() => this.warehouse.release());
  }
}
