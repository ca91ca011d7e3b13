import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { withoutSecrets } from '../../support/secrets.js';
import type { Warehouse } from '../../warehouse/interface.js';
import { forgetRuns } from '../../warehouse/metadata/receipts.js';
import type { Pipeline } from '../graph/pipeline.js';
import type { RunRecord } from './run-record.js';
import type { RunStore } from './run-store.js';

/** `keep_runs`: removes old runs' folders, their receipts, and the warehouse's log from their time. */

const DEFAULT_COUNT = 200;
/** Runs go a tenth of those kept at a time, so that few runs pay for a transaction. */
const BATCH_SHARE = 0.1;

/** A run's id starts with its time, so the two sort alike. */
const idAt = (time: number): string =>
  new Date(time)
    .toISOString()
    .replace(/\D/g, '')
    .replace(/^\d{8}/, '$&-');

export async function pruneRuns(
  store: RunStore,
  { keepRuns, warehouse: location }: Pipeline,
  warehouse: Warehouse,
): Promise<void> {
  const ids = store.ids();
  const oldest = typeof keepRuns === 'object' ? idAt(Date.now() - keepRuns.maxAge) : undefined;
  const kept = oldest
    ? Math.max(1, ids.filter((id) => id >= oldest).length)
    : ((keepRuns as number | undefined) ?? DEFAULT_COUNT);
  // Rejects may be the only copy of their records, so they go only where the project says how long to keep runs.
  const old = ids
    .slice(kept)
    .filter((id) => keepRuns !== undefined || !existsSync(join(store.folder(id).path, 'rejects')));
  if (old.length <= Math.floor(kept * BATCH_SHARE)) return;

  const awaited = store.awaitedRuns();
  const isOver = (run: RunRecord): boolean =>
    !awaited.has(run.id) &&
    (run.status === 'done' || (run.status !== 'running' && store.successorOf(run) !== undefined));
  const runs = old.flatMap((id) => store.folder(id).read() ?? []).filter(isOver);
  const stored = runs.filter(
    (run) => run.warehouse === withoutSecrets(location) && Object.values(run.steps).some(({ tables }) => tables),
  );
  const [newest] = stored;
  if (newest)
    await warehouse.transaction((transaction) =>
      forgetRuns(
        transaction,
        stored.map(({ id }) => id),
        newest.startedAt,
      ),
    );
  for (const { id } of runs) rmSync(store.folder(id).path, { recursive: true, force: true });
}
