import { messageOf } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import { removeEndedFollowers } from '../follow/status.js';
import type { Pipeline } from '../graph/pipeline.js';
import { parentsOf, targetOf } from '../graph/pipeline.js';
import { RunData } from './run-files.js';
import type { RunStore } from './run-store.js';

/** What an erasure means for a project. */

/** Removes all that its runs have kept of rows. */
export async function scrubRuns(store: RunStore): Promise<void> {
  removeEndedFollowers(store);
  for (const folder of store.ids().map((id) => store.folder(id))) {
    const record = folder.read();
    if (record?.status === 'running') {
      warn(`run ${folder.id} is going, so its files were left; erase again once it has ended`);
      continue;
    }
    folder.scrub();
    // A run that is done has cleared its storage itself.
    if (record?.settings.storage && record.status !== 'done')
      await new RunData(folder, record.settings.storage)
        .clear()
        .catch((error: unknown) => warn(`the checkpoints of run ${folder.id} were left: ${messageOf(error)}`));
  }
}

/** The models and derived tables that read these tables, or what such steps build. `stored` are known to. */
export function stepsHolding(
  { steps }: Pipeline,
  tables: readonly TableName[],
  stored: readonly TableName[],
): string[] {
  const family = tables.map((table) => folded(tableLabel(table)).replace(/__$/, ''));
  const known = new Set(stored.map((table) => folded(tableLabel(table))));
  const found = new Set<string>();
  for (const step of steps.values()) {
    const readsIt = step.action.reads?.some(
      (read) => read.name === '*' || family.some((label) => `${folded(tableLabel(read))}__`.startsWith(`${label}__`)),
    );
    const isDerived = step.action.role === 'model' || step.traits?.derivesTables;
    if (isDerived && (readsIt || known.has(targetOf(step)) || parentsOf(step).some((parent) => found.has(parent))))
      found.add(step.name);
  }
  return [...found];
}
