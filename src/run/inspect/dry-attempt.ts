import { scratchPath } from '../../engine/duckdb/scratch.js';
import type { Warehouse } from '../../warehouse/interface.js';
import type { JobTerms } from '../execute/run-environment.js';
import { createJob } from '../execute/run-environment.js';
import { Attempt } from '../execute/task-attempt.js';
import type { Pipeline } from '../graph/pipeline.js';
import { RunData } from '../state/run-files.js';
import { RunFolder, RunStore } from '../state/run-store.js';

/** An attempt that belongs to no run, for `plan` and `show`. What it would keep goes to a temporary folder. */
export function dryAttempt(
  pipeline: Pipeline,
  onWarning: (step: string, message: string) => void,
  warehouse?: Warehouse,
  startedAt = new Date(),
): Attempt {
  const store = new RunStore(pipeline.directory);
  const folder = new RunFolder(scratchPath(), 'preview');
  const terms: JobTerms = {
    pipeline,
    tasks: [],
    settings: {},
    startedAt: startedAt.toISOString(),
    isRetry: false,
    folder,
    data: new RunData(folder),
    recall: (name) => store.recall(pipeline.name, name),
    emit: (event) => {
      if (event.type === 'warning') onWarning(event.step, event.message);
    },
  };
  return new Attempt(createJob(terms, warehouse), new Map(), () => {});
}
