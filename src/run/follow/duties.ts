import { ConfigError } from '../../support/errors.js';
import { type TableName, tableLabel } from '../../warehouse/interface.js';
import { runsInWarehouse, type Stream, storesTable, writesTo } from '../graph/action.js';
import { needsOneBatch } from '../graph/partial-input.js';
import { type Pipeline, parentsOf, reach, type Step, stepNamed } from '../graph/pipeline.js';
import { splitIntoTasks, type Task } from '../graph/split-into-tasks.js';
import { storedTable } from '../graph/walk.js';
import type { RunSettings } from '../state/run-record.js';

/**
 * What makes each step run again under `--follow`. One with a schedule keeps to that, as does whatever takes its rows.
 * A live source runs all the time, with all that it feeds. Any other runs when what it reads has changed.
 */

const DEFAULT_LAG = 10_000;
const WATCH_LAG = 100;

export const lagOf = ({ lag }: Step): number => lag ?? DEFAULT_LAG;

/** Steps outside the warehouse that run when a table has changed. */
export interface Reader {
  /** What to select: a step whose rows go no further, or all of a source's task. */
  select: string[];
  /** Those, and the steps that they wait for on the way from the tables. */
  steps: string[];
  tables: TableName[];
  /** The same, by the step that reads them. */
  tablesOf: ReadonlyMap<string, TableName[]>;
  lag: number;
  /** It has a check that the clock can fail. */
  readsClock: boolean;
  /** It is a `watch`, which finds out for itself whether there is anything to do. */
  isWatch: boolean;
  watched: NonNullable<Stream['watches']>[];
  /** The declared tables that it reads and that have checks, which must pass first. */
  checks: string[];
  /** Its runs are too many and too small to keep records of, and can leave nothing that a record would be needed for. */
  isUnrecorded: boolean;
}

export interface Duties {
  planned: ReadonlySet<string>;
  live: string[];
  liveTasks: number;
  /** Each with the steps that run when it is due. */
  schedules: { step: Step; select: string[] }[];
  /** Models, and declared tables that have checks. */
  inWarehouse: Step[];
  readers: Reader[];
  /** The steps that the first run leaves out. */
  notAtStart: string[];
}

export const mayReject = ({ options }: Step): boolean => (options as { onError?: string }).onError !== undefined;

export const readsClock = ({ expect }: Step): boolean => Boolean(expect?.fresh ?? expect?.warn?.fresh);

export async function dutiesOf(pipeline: Pipeline, settings: RunSettings): Promise<Duties> {
  const tasks = splitIntoTasks(pipeline, settings);
  const named = (name: string): Step => stepNamed(pipeline, name);
  const steps = tasks.flatMap((task) => task.steps.map(named));
  const planned = new Set(steps.map(({ name }) => name));
  const streamed = tasks.filter((task) => task.steps.some((name) => named(name).action.role === 'stream'));
  const isLive = ({ action }: Step): boolean => action.role === 'stream' && action.isLive === true;
  const liveTasks = streamed.filter((task) => task.steps.map(named).some(isLive));
  const live = liveTasks.flatMap((task) => task.steps);
  const misplaced = steps.find((step) => (step.schedule || step.atStart === false) && live.includes(step.name));
  if (misplaced)
    throw new ConfigError(
      `step "${misplaced.name}" has ${misplaced.schedule ? 'a schedule' : 'at_start: false'}, but runs with each batch of a live source`,
      { hint: 'Schedule a step that reads the loaded table instead.' },
    );

  const children = new Map(steps.map(({ name }): [string, string[]] => [name, []]));
  for (const step of steps) for (const parent of parentsOf(step)) children.get(parent)?.push(step.name);
  const matesOf = (name: string): string[] => streamed.find((task) => task.steps.includes(name))?.steps ?? [];
  const after = (name: string): string[] => [
    ...reach([name], (other) => [...(children.get(other) ?? []), ...matesOf(other)]),
  ];
  const schedules = steps
    .filter(({ schedule }) => schedule)
    .map((step) => ({ step, select: after(step.name).filter((name) => !live.includes(name)) }));
  // A model that is written for an interval is right only with that interval's vars.
  const inIntervals = new Set(schedules.flatMap(({ step, select }) => (step.schedule?.timezone ? select : [])));
  const needsInterval = ({ name, action }: Step): boolean =>
    inIntervals.has(name) && /\$(start|end)\b/.test(action.text ?? '');
  const inWarehouse = steps.filter(
    (step) =>
      (step.action.role === 'model' || (step.action.role === 'external' && step.expect)) &&
      !step.schedule &&
      !needsInterval(step),
  );

  const isEnd = ({ name, action, expect }: Step): boolean =>
    !runsInWarehouse(action) &&
    (action.role !== 'compute' || expect !== undefined || children.get(name)?.length === 0) &&
    [name, undefined].includes(matesOf(name)[0]);
  const readers: Reader[] = [];
  for (const end of steps.filter(isEnd)) {
    const reader = await readerOf(pipeline, end, matesOf, streamed);
    const isGoverned = reader.steps.some((name) => live.includes(name) || named(name).schedule);
    if (!isGoverned && (reader.tables.length > 0 || reader.readsClock)) readers.push(reader);
  }
  const watching = readers.flatMap(({ isWatch, select }) => (isWatch ? select : []));
  const notAtStart = steps.filter(({ atStart }) => atStart === false).flatMap(({ name }) => after(name));
  return {
    planned,
    live,
    liveTasks: liveTasks.length,
    // A watcher sees what a scheduled run changes, and need not wait for the end of it.
    schedules: schedules.map(({ step, select }) => ({
      step,
      select: select.filter((name) => !watching.includes(name)),
    })),
    inWarehouse,
    readers,
    notAtStart: notAtStart.filter((name) => !live.includes(name)),
  };
}

async function readerOf(
  pipeline: Pipeline,
  end: Step,
  matesOf: (name: string) => string[],
  streamed: readonly Task[],
): Promise<Reader> {
  const named = (name: string): Step => stepNamed(pipeline, name);
  const holdsTables = ({ action }: Step): boolean => storesTable(action) || action.role === 'external';
  const select = streamed.some((task) => task.steps.includes(end.name)) ? matesOf(end.name) : [end.name];
  const steps = [
    ...reach(select, (name) => [
      ...parentsOf(named(name)).filter((parent) => !holdsTables(named(parent))),
      ...matesOf(name),
    ]),
  ].map(named);
  const watched = steps.flatMap(({ action }) => (action.role === 'stream' ? (action.watches ?? []) : []));
  const isWatch = watched.length > 0 && select.length === steps.length;
  const namedBy = (step: Step): TableName[] => [
    ...step.from.flatMap((input) => storedTable(pipeline, input) ?? []),
    ...(step.action.reads ?? []).filter(({ name }) => name !== '*'),
    ...step.after.flatMap((name) => {
      const { writes } = named(name).action;
      return writes?.name === undefined ? [] : [{ schema: writes.schema, name: writes.name }];
    }),
  ];
  // A step that reads what it fills, as in "rows newer than those stored", would set itself off.
  const isOthers = (table: TableName): boolean => !steps.some(({ action }) => writesTo(action, table));
  const tablesOf = new Map(steps.map((step) => [step.name, namedBy(step).filter(isOthers)]));
  const lags = steps.flatMap(({ lag }) => lag ?? []);
  const isWhole = isWatch && (await needsOneBatch(pipeline, steps));
  return {
    select,
    steps: steps.map(({ name }) => name),
    tables: [
      ...new Map(
        (isWatch ? watched.map(({ table }) => table) : [...tablesOf.values()].flat()).map((table) => [
          tableLabel(table),
          table,
        ]),
      ).values(),
    ],
    tablesOf,
    lag: lags.length > 0 ? Math.min(...lags) : isWatch && !isWhole ? WATCH_LAG : DEFAULT_LAG,
    readsClock: end.action.role === 'compute' && readsClock(end),
    isWatch,
    watched,
    checks: steps.flatMap(parentsOf).filter((name) => named(name).action.role === 'external' && named(name).expect),
    isUnrecorded: isWatch && !isWhole && !steps.some(mayReject),
  };
}
