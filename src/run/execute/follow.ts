import { scratchPath } from '../../engine/duckdb/scratch.js';
import { ConfigError } from '../../support/errors.js';
import { KeyedQueue } from '../../support/keyed-queue.js';
import { currentScope, pause, warn, withScope } from '../../support/scope.js';
import type { Interval } from '../graph/intervals.js';
import { localTime } from '../graph/intervals.js';
import { type Pipeline, parentsOf, type Step, stepNamed } from '../graph/pipeline.js';
import { selectSteps } from '../graph/selectors.js';
import { splitIntoTasks, type Task } from '../graph/split-into-tasks.js';
import { BusyError } from '../state/exclusive-runs.js';
import type { RunEvent, RunRecord, RunSettings } from '../state/run-record.js';
import { RunStore } from '../state/run-store.js';
import { followModels } from './follow-models.js';
import { executePipeline } from './run-pipeline.js';

/** A long sleep would miss a change of the clock, and timers have a limit. */
const LONGEST_PAUSE = 60_000;

/**
 * Runs once to catch up, then follows each live source and keeps each schedule until the scope is cancelled or a
 * source fails for good. `run` makes one run, with an interval's vars if it is given one. The record that is
 * returned is the one that ended it all.
 */
export async function followPipeline(
  pipeline: Pipeline,
  settings: RunSettings,
  run: (settings: RunSettings, interval?: Interval) => Promise<RunRecord>,
  onEvent?: (event: RunEvent) => void,
): Promise<RunRecord> {
  const tasks = splitIntoTasks(pipeline, settings);
  const stepsOf = (task: Task): Step[] => task.steps.map((name) => stepNamed(pipeline, name));
  const live = tasks
    .filter((task) => stepsOf(task).some(({ action }) => action.role === 'stream' && action.isLive))
    .flatMap((task) => task.steps);
  const scheduled = tasks.flatMap(stepsOf).filter((step) => step.schedule);
  const misplaced = scheduled.find((step) => live.includes(step.name));
  if (misplaced)
    throw new ConfigError(`step "${misplaced.name}" has a schedule, but runs with each batch of a live source`, {
      hint: 'Schedule a step that reads the loaded table instead.',
    });
  if (live.length === 0 && scheduled.length === 0)
    throw new ConfigError('there is nothing to follow', {
      hint: '--follow needs a changes step with a server, a read step with only_new, or a step with a schedule.',
    });

  const first = await run(settings);
  const hasCaughtUp = live.every((name) => first.steps[name]?.status === 'done' || first.steps[name]?.skipped);
  if (first.status === 'interrupted' || !hasCaughtUp) return first;

  const later = { ...settings, fullRefresh: false, exclude: [] };
  const planned = new Set(tasks.flatMap((task) => task.steps));
  const ending = new AbortController();
  const signal = AbortSignal.any([currentScope().signal, ending.signal]);
  return withScope({ signal }, async () => {
    // Two schedules that lead to the same step must not run it at once.
    const queue = new KeyedQueue();
    const schedules = scheduled.map((step) => {
      const select = [...selectSteps(pipeline, { select: [`${step.name}+`] })].filter(
        (name) => planned.has(name) && !live.includes(name),
      );
      return keepSchedule(step.schedule as Schedule, (interval) =>
        queue.run(select, () => run({ ...later, select }, interval)),
      );
    });
    const following = live.length > 0 ? run({ ...later, select: live, follow: true }) : undefined;
    // A record of each refresh would fill the project's folder, so these runs leave none.
    const refresh = (select: string[]): Promise<RunRecord> =>
      executePipeline(pipeline, {
        settings: { ...later, select },
        store: new RunStore(scratchPath()),
        isSilent: true,
        onEvent,
      });
    const models = modelsAfter(pipeline, live).filter(({ name }) => planned.has(name));
    const refreshing = models.length > 0 ? followModels(pipeline, models, refresh) : undefined;
    const all = [...schedules, following, refreshing].map((work) => work?.finally(() => ending.abort()));
    await Promise.allSettled(all);
    await Promise.all(all);
    return (await following) ?? { ...first, status: 'interrupted' };
  });
}

/** The models that read what these steps load, or what such models build. One with a schedule keeps to that. */
function modelsAfter(pipeline: Pipeline, live: readonly string[]): Step[] {
  const fed = new Set(live);
  return [...pipeline.steps.values()].filter(
    (step) =>
      step.action.role === 'model' &&
      !step.schedule &&
      parentsOf(step).some((parent) => fed.has(parent)) &&
      fed.add(step.name),
  );
}

type Schedule = NonNullable<Step['schedule']>;

/** A time that passes while the work is still going is skipped. An interval starts where the last one that succeeded ended. */
async function keepSchedule(
  { cron: pattern, timezone }: Schedule,
  work: (interval?: Interval) => Promise<RunRecord>,
): Promise<void> {
  const { Cron } = await import('croner');
  const cron = new Cron(pattern, { timezone: timezone ?? 'UTC' });
  const { signal } = currentScope();
  let start: number | undefined;
  while (!signal.aborted) {
    const due = cron.nextRun()?.getTime() ?? Number.POSITIVE_INFINITY;
    while (Date.now() < due && !signal.aborted) await pause(Math.min(due - Date.now(), LONGEST_PAUSE)).catch(() => {});
    if (signal.aborted) return;
    start ??= cron.previousRuns(1, new Date(due))[0]?.getTime() ?? due;
    const run = await work(
      timezone ? { start: localTime(start, timezone), end: localTime(due, timezone) } : undefined,
    ).catch((error) => {
      if (error instanceof BusyError) warn(error.message);
      else if (error !== signal.reason) throw error;
    });
    if (run?.status === 'done') start = due;
  }
}
