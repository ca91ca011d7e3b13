import { availableParallelism } from 'node:os';
import { Command } from 'commander';
import { kinds } from '../../builtins.js';
import { ConfigError } from '../../engine/errors.js';
import { loadProject } from '../../project/load.js';
import { pipelineOfRun } from '../../project/resume.js';
import { RunStore } from '../../run/store.js';
import { runWorker } from '../../run/temporal/worker.js';
import { type ProjectFlags, varFlag, warehouseFlag, wholeNumber, withEngineFlags } from '../flags.js';
import { plainProgress } from '../progress.js';
import { storageOf, type TemporalFlags, withTemporalFlags } from '../temporal-flags.js';
import { say } from '../terminal.js';

type WorkerFlags = TemporalFlags & ProjectFlags & { concurrency?: number; threads?: number };

export const command = withTemporalFlags(withEngineFlags(new Command('worker')))
  .description("run a project's tasks as a Temporal server hands them out")
  .argument('[project]', 'its folder or file (default: this folder)')
  .option('--concurrency <n>', 'how many tasks at once (default: one for each thread)', wholeNumber)
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (project: string | undefined, flags: WorkerFlags) => {
    if (!flags.temporal) throw new ConfigError('a worker needs --temporal ADDRESS');
    const overrides = { vars: flags.var, warehouse: flags.warehouse };
    const { name, directory, source } = await loadProject(project, kinds, overrides);
    await runWorker({
      temporal: { ...flags, address: flags.temporal },
      concurrency: flags.concurrency ?? flags.threads ?? availableParallelism(),
      store: new RunStore(directory),
      storage: storageOf(flags),
      // Whatever a run names, a worker runs only its own project.
      loadPipeline: (record) =>
        pipelineOfRun(
          { ...record, source: { vars: record.source.vars, file: source.file } },
          directory,
          kinds,
          overrides,
        ),
      onReady: (taskQueue) => say(`worker for ${name} is listening on the task queue ${taskQueue}`),
      onEvent: plainProgress(true).onEvent,
    });
  });
