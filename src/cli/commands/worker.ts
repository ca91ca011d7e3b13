import { availableParallelism } from 'node:os';
import { kinds } from '../../api/step-kinds.js';
import { loadProject } from '../../project/load.js';
import { pipelineOfRun } from '../../project/resume.js';
import { runWorker } from '../../run/executors/temporal/worker.js';
import { RunStore } from '../../run/state/run-store.js';
import { ConfigError } from '../../support/errors.js';
import {
  overridesOf,
  type ProjectFlags,
  projectCommand,
  varFlag,
  warehouseFlag,
  wholeNumber,
  withEngineFlags,
} from '../flags/common.js';
import { storageOf, type TemporalFlags, withTemporalFlags } from '../flags/temporal.js';
import { plainProgress } from '../output/progress.js';
import { say } from '../output/terminal.js';

type WorkerFlags = TemporalFlags & ProjectFlags & { concurrency?: number; threads?: number };

export const command = withTemporalFlags(withEngineFlags(projectCommand('worker')))
  .description("run a project's tasks as a Temporal server hands them out")
  .option('--concurrency <n>', 'how many tasks at once (default: one for each thread)', wholeNumber)
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (project: string | undefined, flags: WorkerFlags) => {
    if (!flags.temporal) throw new ConfigError('a worker needs --temporal ADDRESS');
    const overrides = overridesOf(flags);
    const { name, directory, source } = await loadProject(project, kinds, overrides);
    await runWorker({
      temporal: { ...flags, address: flags.temporal },
      concurrency: flags.concurrency ?? flags.threads ?? availableParallelism(),
      store: new RunStore(directory),
      storage: storageOf(flags),
      // A worker runs only its own project, whichever file the run's record names.
      loadPipeline: (record) =>
        pipelineOfRun(
          { ...record, source: { vars: record.source.vars, env: record.source.env, file: source.file } },
          directory,
          kinds,
          overrides,
        ),
      onReady: (taskQueue) => say(`worker for ${name} is listening on the task queue ${taskQueue}`),
      onEvent: plainProgress(true).onEvent,
    });
  });
