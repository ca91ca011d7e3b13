import { modelRunOn } from '../../models/model-run.js';
import { messageOf } from '../../support/errors.js';
import { currentScope, warn } from '../../support/scope.js';
import type { Warehouse } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
import type { Pipeline } from '../graph/pipeline.js';
import type { Task } from '../graph/split-into-tasks.js';
import { Checkpoints } from '../state/checkpoint.js';
import { Fingerprints } from '../state/fingerprint.js';
import { RememberedSchemas } from '../state/remembered-schemas.js';
import type { RunData } from '../state/run-files.js';
import type { RunEvent, RunSettings } from '../state/run-record.js';
import type { RunFolder } from '../state/run-store.js';

export interface JobTerms {
  pipeline: Pipeline;
  tasks: readonly Task[];
  settings: RunSettings;
  startedAt: string;
  isRetry: boolean;
  folder: RunFolder;
  data: RunData;
  /** What the last run that succeeded left in the project's folder. */
  recall(step: string): unknown;
  emit(event: RunEvent): void;
  /** Called once the tasks that one needs are done, and before it starts. */
  beforeTask?(task: Task): Promise<void>;
  /** Called when a step has added to its rejects, and so before a source moves past them. */
  keepRejects?(step: string): Promise<void>;
}

/** Everything that the tasks of one run share, in the process that runs them. */
export interface Job extends JobTerms {
  warehouse: Warehouse;
  checkpoints: Checkpoints;
  fingerprints: Fingerprints;
  schemas: RememberedSchemas;
}

export function createJob(terms: JobTerms, warehouse = openWarehouse(terms.pipeline.warehouse)): Job {
  return {
    ...terms,
    warehouse,
    schemas: new RememberedSchemas(terms.pipeline, warehouse, terms.recall),
    checkpoints: new Checkpoints(terms.data),
    fingerprints: new Fingerprints(terms.pipeline),
  };
}

/** Runs a job's tasks, here or elsewhere, and reports each outcome through `emit`. */
export type Executor = (job: Job) => Promise<void>;

/** What is left untidy now, as after Ctrl-C, is tidied by a later run. */
export async function endJob({ warehouse }: Job): Promise<void> {
  await modelRunOn(warehouse)
    .finish()
    .catch(
      (error: unknown) =>
        currentScope().signal.aborted || warn(`the change records were not tidied: ${messageOf(error)}`),
    );
  await warehouse.release();
}
