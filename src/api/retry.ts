import { resolve } from 'node:path';
import { compileProject, draftOf, warehouseOf } from '../project/compile.js';
import { projectDirectory } from '../project/locate.js';
import { overridesOfRun, pipelineOfRun } from '../project/resume.js';
import { checkRetryable, refuseOtherRun } from '../run/execute/retry-checks.js';
import type { RunRequest } from '../run/execute/run-pipeline.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import type { RunEvent, RunRecord, RunSettings } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import type { ProjectOptions } from './call.js';
import { kinds } from './step-kinds.js';

/** The flags of `rowsmith retry`. `vars`, `warehouse` and `env` are the run's own, and are needed only for secrets. */
export interface RetryOptions extends ProjectOptions, Pick<RunSettings, 'strict' | 'force' | 'storage'> {
  /** The run's id, or its last characters; the last run unless set. */
  run?: string;
  /** Resumes the run although it is recorded as running, for when its process is known to be gone. */
  takeOver?: boolean;
  /** Called as tasks start and end, and with each warning and message. */
  onEvent?(event: RunEvent): void;
}

async function pipelineFor(
  run: RunRecord,
  project: string | object,
  store: RunStore,
  given: RetryOptions,
): Promise<Pipeline> {
  if (typeof project === 'string') return pipelineOfRun(run, store.directory, kinds, given);
  const draft = draftOf(project, store.directory);
  return compileProject(draft, kinds, await overridesOfRun(run, given, async () => warehouseOf(draft)));
}

/** What to execute in order to go on with a run. Every refusal comes from here, before the run's record is touched. */
export async function prepareRetry(
  project: string | object,
  options: RetryOptions,
): Promise<{ pipeline: Pipeline; request: RunRequest }> {
  const { directory = '.', takeOver } = options;
  const store = new RunStore(typeof project === 'string' ? projectDirectory(project) : resolve(directory));
  const run = store.find(options.run);
  checkRetryable(store, run, takeOver);
  const pipeline = await pipelineFor(run, project, store, options);
  const settings = {
    ...run.settings,
    storage: run.settings.storage && (options.storage ?? run.settings.storage),
    strict: options.strict ?? run.settings.strict,
    force: options.force ?? run.settings.force,
  };
  const resume = { ...run, settings };
  await refuseOtherRun(pipeline, store, resume);
  return { pipeline, request: { resume, takeOver } };
}
