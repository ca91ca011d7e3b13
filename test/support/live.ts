import { onTestFinished } from 'vitest';
import { startPipeline } from '../../src/index.js';

/** Starts a pipeline on a `warehouseAt`, until the test ends. `events` fills with its follower's. */
export async function startOn({ home, url }, steps, options = {}) {
  const events = [];
  const live = await startPipeline(
    { name: 'test', steps },
    { directory: home.path(), warehouse: url, onFollowEvent: (event) => events.push(event), ...options },
  );
  onTestFinished(() => live.stop());
  return { live, events };
}

/** Applies the rows of a `watch` to a copy, by `id`. */
export function applyTo(copy: Map<unknown, object>, rows) {
  for (const { __op, ...row } of rows) {
    if (__op === 'delete') copy.delete(row.id);
    else copy.set(row.id, row);
  }
}

export const byId = (rows) => [...rows].sort((a, b) => a.id - b.id);
