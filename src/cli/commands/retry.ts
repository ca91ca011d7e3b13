import { Command } from 'commander';
import { prepareRetry } from '../../api/retry.js';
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
    const { project = '.', takeOver, strict, force } = flags;
    const options = { ...overridesOf(flags), run: id, takeOver, strict, force, storage: storageOf(flags) };
    const { pipeline, request } = await prepareRetry(project, options);
    await runAndReport(pipeline, flags, { ...request, executor: await executorOf(flags) });
  });
