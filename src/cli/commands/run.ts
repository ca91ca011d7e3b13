import { kinds } from '../../api/step-kinds.js';
import { loadProject } from '../../project/load.js';
import type { RunRequest } from '../../run/execute/run-pipeline.js';
import { followPipeline } from '../../run/follow/follow.js';
import type { Interval } from '../../run/graph/intervals.js';
import type { Pipeline } from '../../run/graph/pipeline.js';
import type { Selection } from '../../run/graph/selectors.js';
import { exitCodeOf, type RunRecord } from '../../run/state/run-record.js';
import { runAndReport } from '../execute.js';
import {
  envFlag,
  excludeFlag,
  forceFlag,
  overridesOf,
  type ProjectFlags,
  projectCommand,
  type RunFlags,
  selectFlag,
  varFlag,
  warehouseFlag,
  wholeNumber,
  withRunFlags,
} from '../flags/common.js';
import { executorOf, storageOf, type TemporalFlags, withTemporalFlags } from '../flags/temporal.js';
import { say } from '../output/terminal.js';

export const command = withTemporalFlags(withRunFlags(projectCommand('run')))
  .description('run a project')
  .addOption(selectFlag())
  .addOption(excludeFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .addOption(envFlag())
  .option('--full-refresh', 'read sources from the start and rebuild tables; history is kept')
  .option('--follow', 'keep running: run each step again when what it reads changes, or on its schedule')
  .option('--metrics-port <n>', 'serve /health and /metrics while it runs', wholeNumber)
  .option('--metrics-host <address>', 'the address to serve them on', '127.0.0.1')
  .addOption(forceFlag())
  .action(
    async (
      project: string | undefined,
      flags: RunFlags &
        ProjectFlags &
        Selection &
        TemporalFlags & { follow?: boolean; metricsPort?: number; metricsHost: string },
    ) => {
      const pipeline = await loadProject(project, kinds, overridesOf(flags));
      if (pipeline.environment?.steps.size === 0) say("no model differs from production's");
      const { select, exclude, fullRefresh } = flags;
      const settings = {
        select,
        exclude,
        fullRefresh,
        strict: flags.strict,
        force: flags.force,
        storage: storageOf(flags),
      };
      const executor = await executorOf(flags);
      const onEvent =
        flags.metricsPort === undefined
          ? undefined
          : await (await import('../../run/report/metrics.js')).serveMetrics(flags.metricsPort, flags.metricsHost);
      const load = (interval?: Interval): Promise<Pipeline> =>
        loadProject(project, kinds, overridesOf({ ...flags, var: { ...flags.var, ...interval } }));
      const run = (current: Pipeline, request: RunRequest): Promise<RunRecord> =>
        runAndReport(current, flags, { ...request, executor: executor ?? request.executor });
      process.exitCode = exitCodeOf(
        await (flags.follow
          ? followPipeline(pipeline, { settings, load, run, onEvent })
          : run(pipeline, { settings, onEvent })),
      );
    },
  );
