import { kinds } from '../../api/step-kinds.js';
import { loadProject } from '../../project/load.js';
import { checkRetryable } from '../../run/execute/retry-checks.js';
import type { Interval } from '../../run/graph/intervals.js';
import { intervalsOf } from '../../run/graph/intervals.js';
import { type Pipeline, stepNamed, stepsBehind } from '../../run/graph/pipeline.js';
import { type Selection, selectSteps } from '../../run/graph/selectors.js';
import { definitionOf, hashOf } from '../../run/state/fingerprint.js';
import type { RunRecord } from '../../run/state/run-record.js';
import { BACKFILL, RunStore } from '../../run/state/run-store.js';
import { ConfigError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { withScope } from '../../support/scope.js';
import { withoutSecrets } from '../../support/secrets.js';
import { runAndReport } from '../execute.js';
import type { ProjectFlags, RunFlags } from '../flags/common.js';
import {
  excludeFlag,
  forceFlag,
  projectCommand,
  selectFlag,
  varFlag,
  warehouseFlag,
  withRunFlags,
} from '../flags/common.js';
import { executorOf, storageOf, type TemporalFlags, withTemporalFlags } from '../flags/temporal.js';
import { say } from '../output/terminal.js';

type BackfillFlags = RunFlags &
  ProjectFlags &
  Selection &
  TemporalFlags & { from: string; to: string; every: string; timezone?: string; restart?: boolean };

/** The interval that was last begun, and its run. */
interface Progress {
  index: number;
  runId: string;
}

/** A path with a format such as `YYYY-MM` is the same for several intervals, each of which would replace the last. */
async function refuseSharedFiles(
  first: Pipeline,
  intervals: readonly Interval[],
  during: (interval: Interval) => Promise<Pipeline>,
  selection: Selection,
): Promise<void> {
  const writers = [...selectSteps(first, selection)].filter((name) => {
    const { action, interpolatedVars, when } = stepNamed(first, name);
    const isDated = interpolatedVars.some((one) => one === 'start' || one === 'end');
    // A condition may choose one interval of each month.
    const isConditional = when || stepsBehind(first, name).some((step) => step.when);
    return action.role === 'sink' && action.replaces && isDated && !isConditional;
  });
  const starts = new Map<string, string>();
  for (const interval of writers.length > 0 ? intervals : []) {
    const pipeline = await withScope({}, () => during(interval));
    for (const name of writers) {
      const target = hashOf([name, definitionOf(stepNamed(pipeline, name).options)]);
      const earlier = starts.get(target);
      if (earlier)
        throw new ConfigError(
          `${name} would write the same file for the intervals from ${earlier} and ${interval.start}`,
          {
            hint: 'Nothing was run. Put more of the time in its path, or choose longer intervals. If the later file holds the rows of both, add --force.',
          },
        );
      starts.set(target, interval.start);
    }
  }
}

export const command = withTemporalFlags(withRunFlags(projectCommand('backfill')))
  .description('run a project once for each day, or other interval, of a past period; repeat it to resume')
  .requiredOption('--from <time>', 'where the first interval starts, such as 2024-01-01')
  .requiredOption('--to <time>', 'where the last interval ends, not including this time')
  .option(
    '--every <length>',
    "each interval's length, such as 6h, 1d, 1w or 1mo; its run gets the vars start and end",
    '1d',
  )
  .option('--timezone <zone>', 'the zone of those times and of the days (default: UTC)')
  .option('--restart', 'begin at the first interval, rather than resume')
  .addOption(selectFlag())
  .addOption(excludeFlag())
  .addOption(forceFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (project: string | undefined, flags: BackfillFlags) => {
    const { from, to, every, timezone, select, exclude, warehouse } = flags;
    const intervals = intervalsOf(from, to, every, timezone);
    const during = (interval?: Interval): Promise<Pipeline> =>
      loadProject(project, kinds, { vars: { ...flags.var, ...interval }, warehouse });
    const first = await during(intervals[0]);
    if (!flags.force) await refuseSharedFiles(first, intervals, during, { select, exclude });
    const store = new RunStore(first.directory);
    const memory = `${BACKFILL}${hashOf([from, to, every, timezone, select, exclude, withoutSecrets([flags.var, first.warehouse])])}`;
    const earlier = flags.restart ? undefined : (store.recall(first.name, memory) as Progress | undefined);
    const stopped = earlier && store.folder(earlier.runId).read();
    const begin = (earlier?.index ?? 0) + Number(stopped?.status === 'done');
    // The unfinished run is retried, so that what it had appended is not appended again. Runs that came
    // since, as from cron, were for other times, and do not supersede it.
    let resume = stopped?.status === 'done' ? undefined : stopped;
    if (resume?.status === 'running') checkRetryable(store, resume);

    const executor = await executorOf(flags);
    for (let index = begin; index < intervals.length; index++) {
      const interval = intervals[index] as Interval;
      say(`interval ${index + 1} of ${intervals.length}: ${interval.start} to ${interval.end}`);
      const onStart = ({ id }: RunRecord): void =>
        store.remember(first.name, memory, { index, runId: id } satisfies Progress);
      const settings = { select, exclude, storage: storageOf(flags) };
      const { status } = await withScope({}, async () =>
        runAndReport(await during(interval), flags, { settings, store, resume, executor, onStart }),
      );
      resume = undefined;
      if (status !== 'done') return say('run the same command to go on from this interval');
    }
    store.forget(first.name, memory);
    say(`${counted(intervals.length, 'interval')} done`);
  });
