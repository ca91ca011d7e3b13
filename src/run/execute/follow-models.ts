import { literals } from '../../engine/sql/quote.js';
import { messageOf } from '../../support/errors.js';
import { currentScope, pause, warn, withScope } from '../../support/scope.js';
import { tableLabel } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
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
  const isInput = `schema_name || '.' || table_name not in (${literals(models.map((step) => tableLabel(actionOf(step).writes)))})`;
  // The latest time alone would miss a load that commits after a later one. A version also counts writes that no load made.
  const loaded = `
    select md5(string_agg(mark, ',' order by mark)) as stamp
    from (
      select cast(last_update as text) as mark from rowsmith.table_update where ${isInput}
      union all
      select table_id || version from rowsmith.tracked_table where ${isInput}
    ) as marks`;
  // Half of a lag is for waiting, and half for the refresh.
  const poll = Math.max(MIN_POLL, Math.min(...models.map((step) => actionOf(step).lag)) / 4);
  const last = new Map<Step, { stamp?: string; time: number }>();
  const complaints = new Map<string, string | undefined>();
  const complain = (subject: string, message: string | undefined): void => {
    if (message && complaints.get(subject) !== message && !signal.aborted) warn(`${subject}: ${message}`);
    complaints.set(subject, message);
  };

  const round = async (): Promise<void> => {
    const [{ stamp } = {}] = await warehouse.read((reader) => reader.rows<{ stamp?: string }>(loaded));
    const isDue = (step: Step): boolean =>
      last.get(step)?.stamp !== stamp && Date.now() - (last.get(step)?.time ?? 0) >= actionOf(step).lag / 2;
    const parents = (name: string): string[] =>
      parentsOf(stepNamed(pipeline, name)).filter((parent) => names.has(parent));
    const due = [
      ...reach(
        models.filter(isDue).map(({ name }) => name),
        parents,
      ),
    ];
    if (due.length === 0) return;
    const time = Date.now();
    for (const [name, { status, error, warnings }] of Object.entries((await refresh(due)).steps)) {
      // A model that has failed is tried again at its own pace, even if nothing more is loaded.
      last.set(stepNamed(pipeline, name), { stamp: status === 'done' ? stamp : 'failed', time });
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
