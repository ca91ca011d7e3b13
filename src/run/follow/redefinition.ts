import { ConfigError, InterruptedError } from '../../support/errors.js';
import { stampOf } from '../../support/file-stamp.js';
import { currentScope, pause, warn, withScope } from '../../support/scope.js';
import type { Pipeline } from '../graph/pipeline.js';
import type { RunRecord } from '../state/run-record.js';

/**
 * Some steps come from files that another program writes, as dbt does its manifest before and after it builds. A
 * follower keeps out of the warehouse from the first write until the project can be read again.
 */

const POLL = 25;
/** How long the files must have been left alone, since one command writes several. */
const SETTLING = 500;
/** The mistake may be mended in some other file. */
const RETRY = 30_000;

export async function followAsRedefined(
  first: Pipeline,
  load: () => Promise<Pipeline>,
  follow: (pipeline: Pipeline) => Promise<RunRecord>,
): Promise<RunRecord> {
  const { signal } = currentScope();
  for (let pipeline = first; ; ) {
    const stamps = new Map([...pipeline.steps.values()].flatMap(({ action }) => [...(action.definedBy ?? [])]));
    if (stamps.size === 0) return follow(pipeline);
    const isOutdated = (): boolean => [...stamps].some(([file, stamp]) => stampOf(file) !== stamp);
    let record: RunRecord | undefined;
    if (!isOutdated()) {
      const outdated = new AbortController();
      const timer = setInterval(() => isOutdated() && outdated.abort(new InterruptedError()), POLL);
      record = await withScope({ signal: AbortSignal.any([signal, outdated.signal]) }, () => follow(pipeline))
        .catch((error: unknown) => (outdated.signal.aborted ? undefined : Promise.reject(error)))
        .finally(() => clearInterval(timer));
      if (record && !outdated.signal.aborted) return record;
    }
    try {
      pipeline = await whenReadable([...stamps.keys()], load);
    } catch (error) {
      if (signal.aborted && record) return record;
      throw error;
    }
  }
}

async function whenReadable(files: readonly string[], load: () => Promise<Pipeline>): Promise<Pipeline> {
  const stamp = (): string => files.map(stampOf).join();
  let tried: { stamp: string; at: number; fault: string } | undefined;
  for (;;) {
    const before = stamp();
    await pause(SETTLING);
    if (stamp() !== before || (tried?.stamp === before && Date.now() - tried.at < RETRY)) continue;
    try {
      return await load();
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      if (error.message !== tried?.fault) warn(`nothing is refreshed until this is over: ${error.message}`);
      tried = { stamp: before, at: Date.now(), fault: error.message };
    }
  }
}
