import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { utimes } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { writeRecordAtomically } from '../../support/atomic-file.js';
import { ConfigError } from '../../support/errors.js';
import { OWNER, removeOrphanedFiles } from '../../support/orphaned-files.js';
import { pause } from '../../support/scope.js';
import { withoutSecrets } from '../../support/secrets.js';
import type { Pipeline } from '../graph/pipeline.js';
import { stepNamed } from '../graph/pipeline.js';
import type { Task } from '../graph/split-into-tasks.js';
import { definitionOf, hashOf } from './fingerprint.js';
import type { RunStore } from './run-store.js';

/**
 * Keeps two runs of a project from doing the same writes at once. Each leaves a claim and then looks for others, so
 * of two that start together at least one sees the other.
 */

interface Claim {
  /** Runs with other vars or another warehouse do other work. */
  work: string;
  steps: string[];
  owner: string;
}

export class BusyError extends ConfigError {
  override readonly code: string = 'BUSY';
}

const PREFIX = 'run-';
/** Nothing tells whether a process on another machine is alive, so a claim lapses unless it is renewed. */
const RENEW_MILLISECONDS = 5000;
const LAPSE_MILLISECONDS = 120_000;
const TRIES = 4;

function readClaim(path: string): Claim | undefined {
  try {
    return Date.now() - statSync(path).mtimeMs < LAPSE_MILLISECONDS
      ? (JSON.parse(readFileSync(path, 'utf8')) as Claim)
      : undefined;
  } catch {
    // Its run has just ended.
    return undefined;
  }
}

/** Returns the function that gives the claim up. Models need none, since the warehouse locks each. */
export async function claimSteps(
  store: RunStore,
  pipeline: Pipeline,
  tasks: readonly Task[],
  takesOver: boolean,
): Promise<() => void> {
  const steps = tasks
    .flatMap((task) => task.steps)
    .filter((name) => ['load', 'sink', 'stream'].includes(stepNamed(pipeline, name).action.role));
  if (steps.length === 0 || !pipeline.source.file) return () => {};
  const work = hashOf([pipeline.name, withoutSecrets(pipeline.warehouse), definitionOf(pipeline.vars)]);
  const claim: Claim = { work, steps, owner: `process ${process.pid} on ${hostname()}` };
  const [folder, name] = [join(store.root, 'active'), `${PREFIX}${OWNER}-${randomUUID()}`];
  const path = join(folder, name);
  mkdirSync(folder, { recursive: true });
  for (let attempt = 1; ; attempt++) {
    removeOrphanedFiles(folder, PREFIX);
    writeRecordAtomically(path, JSON.stringify(claim));
    const others = readdirSync(folder).flatMap(
      (other) => (other.startsWith(PREFIX) && other !== name && readClaim(join(folder, other))) || [],
    );
    const rival = takesOver
      ? undefined
      : others.find((other) => other.work === work && other.steps.some((step) => steps.includes(step)));
    if (!rival) break;
    rmSync(path);
    if (attempt === TRIES)
      throw new BusyError(`another run of ${pipeline.name} is going, as ${rival.owner}`, {
        hint: 'Nothing was done. Run again once it has ended.',
      });
    await pause(Math.random() * 40);
  }
  const timer = setInterval(() => utimes(path, new Date(), new Date()).catch(() => {}), RENEW_MILLISECONDS).unref();
  return () => {
    clearInterval(timer);
    rmSync(path, { force: true });
  };
}
