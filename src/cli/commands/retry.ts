import { Command } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { projectDirectory } from '../../project/locate.js';
import { pipelineOfRun } from '../../project/resume.js';
import { checkRetryable } from '../../run/execute/run-pipeline.js';
import { RunStore } from '../../run/state/run-store.js';
import { runAndReport } from '../execute.js';
import {
  forceFlag,
  overridesOf,
  type ProjectFlags,
  projectFlag,
  type RunFlags,
  varFlag,
  warehouseFlag,
  withRunFlags,
} from '../flags/common.js';
import { executorOf, storageOf, type TemporalFlags, withTemporalFlags } from '../flags/temporal.js';

type RetryFlags = RunFlags & ProjectFlags & TemporalFlags & { project?: string; takeOver?: boolean };

export const command = withTemporalFlags(withRunFlags(new Command('retry')))
  .description('go on with a run that did not finish, reusing the steps that did')
  .argument('[run]', "the run's id, or its last characters (default: the last run)")
  .addOption(projectFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .addOption(forceFlag())
  .option('--take-over', 'retry a run that is still recorded as running, when you know that its process is gone')
  .action(async (id: string | undefined, flags: RetryFlags) => {
    const directory = projectDirectory(flags.project);
    const store = new RunStore(directory);
    const run = store.find(id);
    checkRetryable(store, run, flags.takeOver);
    const pipeline = await pipelineOfRun(run, directory, kinds, overridesOf(flags));
    const settings = {
      ...run.settings,
      storage: run.settings.storage && (storageOf(flags) ?? run.settings.storage),
      strict: flags.strict ?? run.settings.strict,
      force: flags.force ?? run.settings.force,
    };
    await runAndReport(pipeline, flags, {
      resume: { ...run, settings },
      takeOver: flags.takeOver,
      executor: await executorOf(flags),
    });
  });
