import type { Task } from '../../graph/split-into-tasks.js';

/** All that crosses Temporal: names, paths and a hash. Rows, vars and messages go by the run's storage. */

export interface RunAddress {
  runId: string;
  /** Differs each time that the run is started or retried. */
  round: string;
  /** The run's own folder, on the machine that started it. */
  folder: string;
  storage?: string;
  projectHash: string;
}

export interface WorkflowInput {
  run: RunAddress;
  tasks: readonly Task[];
}

export interface Activities {
  runTask(run: RunAddress, task: string): Promise<void>;
}

export interface Milestone {
  task: string;
  state: 'started' | 'finished' | 'failed';
  /** Temporal's own account of a failure, for when the worker left none. */
  reason?: string;
}

export const WORKFLOW = 'rowsmithRun';
export const MILESTONES = 'milestones';
/** The type of a failure whose account is in the run's storage. */
export const TASK_FAILURE = 'RowsmithTaskFailure';
