import { openWarehouse } from '../warehouse/open.js';
import type { Warehouse } from '../warehouse/warehouse.js';
import { Checkpoints } from './checkpoint.js';
import { Fingerprints } from './fingerprint.js';
import type { Pipeline } from './pipeline.js';
import type { Task } from './plan.js';
import type { RunEvent, RunSettings } from './record.js';
import type { RunFolder, RunStore } from './store.js';

export interface JobTerms {
  pipeline: Pipeline;
  tasks: readonly Task[];
  settings: RunSettings;
  startedAt: string;
  isRetry: boolean;
  store: RunStore;
  folder: RunFolder;
  emit(event: RunEvent): void;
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
    checkpoints: new Checkpoints(terms.folder),
    fingerprints: new Fingerprints(terms.pipeline),
  };
}

/** Runs a job's tasks, here or elsewhere, and reports each outcome through `emit`. */
export type Executor = (job: Job) => Promise<void>;
