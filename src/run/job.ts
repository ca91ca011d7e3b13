import { openWarehouse } from '../warehouse/open.js';
import type { Warehouse } from '../warehouse/warehouse.js';
import { Checkpoints } from './checkpoint.js';
import type { RunData } from './data.js';
import { Fingerprints } from './fingerprint.js';
import type { Pipeline } from './pipeline.js';
import type { Task } from './plan.js';
import type { RunEvent, RunSettings } from './record.js';
import type { RunFolder } from './store.js';

export interface JobTerms {
  pipeline: Pipeline;
  tasks: readonly Task[];
  settings: RunSettings;
  startedAt: string;
  isRetry: boolean;
  folder: RunFolder;
  data: RunData;
  /** What a step remembered in the last run that succeeded. */
  recall(step: string): unknown;
  emit(event: RunEvent): void;
  /** Called when a step has added to its rejects, and so before a source moves past them. */
  keepRejects?(step: string): Promise<void>;
}

/** Everything that the tasks of one run share, in the process that runs them. */
export interface Job extends JobTerms {
  warehouse: Warehouse;
  checkpoints: Checkpoints;
  fingerprints: Fingerprints;
}

export function createJob(terms: JobTerms): Job {
  return {
    ...terms,
    warehouse: openWarehouse(terms.pipeline.warehouse),
    checkpoints: new Checkpoints(terms.data),
    fingerprints: new Fingerprints(terms.pipeline),
  };
}

/** Runs a job's tasks, here or elsewhere, and reports each outcome through `emit`. */
export type Executor = (job: Job) => Promise<void>;
