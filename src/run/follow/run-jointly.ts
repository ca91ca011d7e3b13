import { modelRunOn, type Overview } from '../../models/model-run.js';
import { adjustScope, currentScope, pause } from '../../support/scope.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableId } from '../../warehouse/table-id.js';
import type { Job } from '../execute/run-environment.js';
import { runLocally } from '../executors/local.js';
import { stepNamed } from '../graph/pipeline.js';
import type { Task } from '../graph/split-into-tasks.js';
import type { RunEvent } from '../state/run-record.js';

/**
 * A follower's executor. Its sources are being written to, so a model that joins another model to anything could get one
 * side from before a write and one from after. A run that has such a model builds its models from one state.
 */

const BUSY_PAUSE = 100;

export async function runJointly(job: Job): Promise<void> {
  const { pipeline, warehouse, tasks } = job;
  const tableOf = ({ name }: Task): TableName | undefined => writtenBy(job, name);
  const [before, models, after]: [Task[], Task[], Task[]] = [[], [], []];
  const phaseOf = new Map<string, Task[]>();
  for (const task of tasks) {
    const waitsFor = (phase: Task[]): boolean => task.needs.some((name) => phaseOf.get(name) === phase);
    const phase = waitsFor(after) ? after : tableOf(task) ? models : waitsFor(models) ? after : before;
    phaseOf.set(task.name, phase);
    phase.push(task);
  }
  if (job.settings.fullRefresh || !models.some(({ needs }) => needs.some((name) => phaseOf.get(name) === models)))
    return runLocally(job);

  const done = new Set<string>();
  const emit = (event: RunEvent): void => {
    if (event.type === 'finished') done.add(event.task);
    job.emit(event);
  };
  await runLocally({ ...job, emit }, before, done);
  const tables = models.flatMap((task) => tableOf(task) ?? []);
  const ids = new Set(tables.map((table) => tableId(table, warehouse.dialect)));
  const run = modelRunOn(warehouse);
  // The models themselves report a warehouse that cannot be read.
  const overview = await run.overview(pipeline.name).catch(() => undefined);
  let outcome = overview && joinsModels(ids, overview) ? 'busy' : 'apart';
  while (overview && outcome === 'busy' && !currentScope().signal.aborted) {
    // What was settled a moment ago may not be in the state that they will share.
    if (!warehouse.sharesEngine) overview.settled.clear();
    const inputs = [...ids].flatMap((id) => overview.states.get(id)?.built?.uses.tables ?? []);
    // Nothing has happened until it is committed.
    const events: RunEvent[] = [];
    const work = (): Promise<void> =>
      adjustScope({ timeZone: undefined }, () =>
        runLocally({ ...job, emit: (event) => events.push(event) }, models, done),
      );
    outcome = await adjustScope({ timeZone: pipeline.timeZone }, () => warehouse.jointly(tables, inputs, work)).catch(
      () => 'apart',
    );
    if (outcome === 'done') for (const event of events) emit(event);
    if (outcome === 'busy') await pause(BUSY_PAUSE).catch(() => {});
  }
  if (outcome !== 'done') await runLocally({ ...job, emit }, models, done);
  await runLocally({ ...job, emit }, after, done);
}

function writtenBy({ pipeline }: Job, step: string): TableName | undefined {
  const { action } = stepNamed(pipeline, step);
  return action.role === 'model' ? action.writes : undefined;
}

/** A first build needs transactions of its own, so it is not tried. */
function joinsModels(ids: ReadonlySet<string>, { states }: Overview): boolean {
  const isView = (id: string): boolean => states.has(id) && states.get(id)?.rows === undefined;
  const joins = (id: string): boolean => {
    const tables = states.get(id)?.reads.filter((read) => !isView(read)) ?? [];
    return tables.length > 1 && tables.some((read) => ids.has(read));
  };
  return [...ids].every((id) => states.get(id)?.built) && [...ids].some(joins);
}
