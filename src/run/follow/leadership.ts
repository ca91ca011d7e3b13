import { ConnectionError } from '../../support/errors.js';
import { pause } from '../../support/scope.js';
import { isUrl } from '../../warehouse/open.js';
import type { Pipeline } from '../graph/pipeline.js';
import { claimBesideFile } from '../state/exclusive-runs.js';
import { hashOf } from '../state/fingerprint.js';

/** Of the replicas that start one pipeline on one warehouse, one leads. Its claim ends with its process. */

export interface Claim {
  /** Aborted if the claim has gone, as with its connection. */
  lost: AbortSignal;
  release(): Promise<void>;
}

const CATCH_UP_POLL = 100;

async function tryClaim({ name, warehouse, source }: Pipeline, purpose: string): Promise<Claim | undefined> {
  const work = [hashOf([purpose, name, Object.entries({ ...source.vars, ...source.varHashes }).sort()])];
  const loss = new AbortController();
  const onLost = (): void =>
    loss.abort(new ConnectionError('the connection that made this replica the leader was lost'));
  const release = isUrl(warehouse)
    ? await (await import('../../warehouse/adapters/postgres/run-locks.js')).tryRunLocks(warehouse, work, onLost)
    : await claimBesideFile(warehouse, work);
  return typeof release === 'function' ? { lost: loss.signal, release: async () => release() } : undefined;
}

export const tryToLead = (pipeline: Pipeline): Promise<Claim | undefined> => tryClaim(pipeline, 'lead');

/** A leader has this until it has caught up, so a replica that gets it knows that the tables are ready, or that it must lead. */
export async function waitToStart(pipeline: Pipeline): Promise<Claim> {
  for (;;) {
    const claim = await tryClaim(pipeline, 'start');
    if (claim) return claim;
    await pause(CATCH_UP_POLL * (1 + Math.random()));
  }
}
