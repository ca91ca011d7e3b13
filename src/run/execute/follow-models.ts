import { ModelRun } from '../../models/model-run.js';
import { messageOf } from '../../support/errors.js';
import { currentScope, pause, warn, withScope } from '../../support/scope.js';
import { openWarehouse } from '../../warehouse/open.js';
import { tableId } from '../../warehouse/table-id.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { parentsOf, reach, stepNamed } from '../graph/pipeline.js';
import type { ModelAction } from '../graph/step-kind.js';
import type { RunRecord } from '../state/run-record.js';

/** Under `--follow`, keeps the models after a live source within their `lag` of it. */

const MIN_POLL = 50;

/** Runs until the scope is cancelled. `refresh` runs the named steps. */
export async function followModels(
  pipeline: Pipeline,
  models: readonly Step[],
  refresh: (steps: string[]) => Promise<RunRecord>,
): Promise<void> {
  const { signal } = currentScope();
  const warehouse = openWarehouse(pipeline.warehouse);
  const actionOf = (step: Step): ModelAction => step.action as ModelAction;
  const names = new Set(models.map(({ name }) => name));
  // Half of a lag is for waiting, and half for the refresh.
  const poll = Math.max(MIN_POLL, Math.min(...models.map((step) => actionOf(step).lag)) / 4);
  const last = new Map<Step, number>();
  const complaints = new Map<string, string | undefined>();
  const complain = (subject: string, message: string | undefined): void => {
    if (message && complaints.get(subject) !== message && !signal.aborted) warn(`${subject}: ${message}`);
    complaints.set(subject, message);
  };

  const round = async (): Promise<void> => {
    const { settled } = await new ModelRun(warehouse).overview(pipeline.name).finally(() => warehouse.release());
    const parents = (name: string): string[] =>
      parentsOf(stepNamed(pipeline, name)).filter((parent) => names.has(parent));
    const isBehind = (name: string): boolean =>
      !settled.has(tableId(actionOf(stepNamed(pipeline, name)).writes, warehouse.dialect));
    const isDue = (step: Step): boolean =>
      Date.now() - (last.get(step) ?? 0) >= actionOf(step).lag / 2 && [...reach([step.name], parents)].some(isBehind);
    const due = [
      ...reach(
        models.filter(isDue).map(({ name }) => name),
        parents,
      ),
    ];
    if (due.length === 0) return;
    const time = Date.now();
    for (const [name, { error, warnings }] of Object.entries((await refresh(due)).steps)) {
      last.set(stepNamed(pipeline, name), time);
      complain(name, error ? `its table stays as it was: ${error.message}` : warnings[0]);
    }
  };
  while (!signal.aborted) {
    await withScope({}, round).then(
      () => complain('models', undefined),
      (error: unknown) => complain('models', messageOf(error)),
    );
    await pause(poll).catch(() => {});
  }
}
