import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { ConfigError } from '../../support/errors.js';
import { type ClaimOutcome, claimInFolder, type Release } from '../../support/folder-lock.js';
import { adjustScope, currentScope, pause } from '../../support/scope.js';
import { withoutSecrets } from '../../support/secrets.js';
import { isUrl } from '../../warehouse/open.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { stepNamed, stepsBehind } from '../graph/pipeline.js';
import type { Task } from '../graph/split-into-tasks.js';
import type { Fingerprints } from './fingerprint.js';
import { definitionOf, hashOf } from './fingerprint.js';
import type { RunStore } from './run-store.js';

/**
 * Keeps two runs from doing the same writes at once. Loads are claimed at the warehouse, so that it does not matter
 * where a run starts. Sinks are claimed in the project's folder, since a project of only those has no warehouse.
 */

type TryClaim = () => Promise<ClaimOutcome>;

export class BusyError extends ConfigError {
  override readonly code: string = 'BUSY';
}

const TRIES = 4;

const realPath = (path: string): string => (existsSync(path) ? realpathSync(path) : path);

export function claimBesideFile(location: string, work: string[], takesOver = false): Promise<ClaimOutcome> {
  const file = realPath(location);
  return claimInFolder(dirname(file), `.${basename(file)}.run-`, work, takesOver);
}

async function claimAtWarehouse(location: string, work: string[], takesOver: boolean): Promise<ClaimOutcome> {
  try {
    if (!isUrl(location)) return await claimBesideFile(location, work, takesOver);
    const { tryRunLocks } = await import('../../warehouse/adapters/postgres/run-locks.js');
    return (await tryRunLocks(location, work)) ?? (takesOver ? () => {} : { rival: 'on the same warehouse' });
  } catch {
    // The loads will meet the same fault, and report it in the run's record, with their retries and hooks.
    currentScope().signal.throwIfAborted();
    return () => {};
  }
}

/** A load is the same work as one of the same project and step, and as any that has the same definition and inputs. */
async function workOf(pipeline: Pipeline, load: Step, fingerprints: Fingerprints): Promise<string[]> {
  const { name, isNamed, directory, vars } = pipeline;
  const sources: string[] = [];
  for (const { action } of stepsBehind(pipeline, load.name)) {
    const source = action.role === 'stream' ? await adjustScope({ directory }, () => action.source?.()) : undefined;
    if (source) sources.push(isUrl(source.location) ? source.location : realPath(resolve(directory, source.location)));
  }
  const same = hashOf([await fingerprints.of(load.name), sources]);
  return isNamed ? [same, hashOf([name, load.name, definitionOf(vars)])] : [same];
}

/** Returns the function that gives the claims up. Models need none, since the warehouse locks each. */
export async function claimSteps(
  { store, fingerprints, takeOver }: { store: RunStore; fingerprints: Fingerprints; takeOver: boolean },
  pipeline: Pipeline,
  tasks: readonly Task[],
): Promise<Release> {
  const { name, warehouse, vars, source } = pipeline;
  const steps = tasks
    .flatMap((task) => task.steps.map((step) => stepNamed(pipeline, step)))
    .filter(({ action }) => ['load', 'sink', 'stream'].includes(action.role));
  if (steps.length === 0 || !source.file) return () => {};
  // Runs with other vars or another warehouse do other work.
  const local = steps.map((step) => hashOf([name, withoutSecrets(warehouse), definitionOf(vars), step.name]));
  const shared: string[] = [];
  // A source that cannot be described fails in its own step.
  for (const load of steps.filter(({ action }) => action.role === 'load'))
    shared.push(...(await workOf(pipeline, load, fingerprints).catch(() => [])));

  const releases: Release[] = [];
  const release = async (): Promise<void> => {
    for (const one of releases) await one();
  };
  try {
    releases.push(await insist(name, () => claimInFolder(join(store.root, 'active'), 'run-', local, takeOver)));
    if (shared.length > 0) releases.push(await insist(name, () => claimAtWarehouse(warehouse, shared, takeOver)));
    return release;
  } catch (error) {
    await release();
    throw error;
  }
}

/** Two runs that start together may each see the other and step back, so each tries a few times. */
async function insist(project: string, tryClaim: TryClaim): Promise<Release> {
  for (let attempt = 1; ; attempt++) {
    const outcome = await tryClaim();
    if (typeof outcome === 'function') return outcome;
    if (attempt === TRIES)
      throw new BusyError(`another run of ${project} is going, ${outcome.rival}`, {
        hint: 'Nothing was done. Run again once it has ended.',
      });
    await pause(Math.random() * 40);
  }
}
