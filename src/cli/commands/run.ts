import { Command } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { loadProject } from '../../project/load.js';
import { followPipeline } from '../../run/execute/follow.js';
import type { Selection } from '../../run/graph/selectors.js';
import { exitCodeOf, type RunRecord, type RunSettings } from '../../run/state/run-record.js';
import { runAndReport } from '../execute.js';
import {
  envFlag,
  overridesOf,
  type ProjectFlags,
  type RunFlags,
  repeated,
  varFlag,
  warehouseFlag,
  withRunFlags,
} from '../flags/common.js';
import { executorOf, storageOf, type TemporalFlags, withTemporalFlags } from '../flags/temporal.js';
import { say } from '../output/terminal.js';

export const command = withTemporalFlags(withRunFlags(new Command('run')))
  .description('run a project')
  .argument('[project]', 'its folder or file (default: this folder)')
  .option('-s, --select <steps>', 'x, +x, x+, stg_*, tag:daily; may be repeated', repeated)
  .option('--exclude <steps>', 'steps to leave out, written the same way', repeated)
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .addOption(envFlag())
  .option('--full-refresh', 'read sources from the start and rebuild tables; history is kept')
  .option('--follow', 'after catching up, keep following live sources and keep schedules')
  .option('--force', 'go past a safety stop')
  .action(
    async (
      project: string | undefined,
      flags: RunFlags & ProjectFlags & Selection & TemporalFlags & { follow?: boolean },
    ) => {
      const pipeline = await loadProject(project, kinds, overridesOf(flags));
      if (pipeline.environment?.steps.size === 0) say("no model differs from production's");
      const { select, exclude, fullRefresh } = flags;
      const settings = { select, exclude, fullRefresh, storage: storageOf(flags) };
      const executor = await executorOf(flags);
      const run = (chosen: RunSettings): Promise<RunRecord> =>
        runAndReport(pipeline, flags, { settings: chosen, executor });
      process.exitCode = exitCodeOf(await (flags.follow ? followPipeline(pipeline, settings, run) : run(settings)));
    },
  );
