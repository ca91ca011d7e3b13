import { resolve } from 'node:path';
import type { EngineSettings } from '../engine/duckdb/instance.js';
import { withOwnEngine } from '../engine/duckdb/instance.js';
import { compileProject, draftOf, type Overrides } from '../project/compile.js';
import { loadProject } from '../project/load.js';
import type { Interval } from '../run/graph/intervals.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import { asSeparateCall } from '../support/call-state.js';
import { asRowsmithError, InterruptedError } from '../support/errors.js';
import { withScope } from '../support/scope.js';
import { checkOptions } from './check-options.js';

/** What the functions that take a project have in common. */

/** How a project is read. Most are flags of the commands, in camelCase. */
export interface ProjectOptions extends Overrides, EngineSettings {
  /** Where a definition's relative paths start, and where its runs are recorded; the working directory unless set. */
  directory?: string;
  /** Aborting it stops the work. */
  signal?: AbortSignal;
  /** Called with each warning that is not part of the result. Unless it is set, they go to `process.emitWarning`. */
  onWarning?(message: string): void;
}

export const PROJECT_OPTIONS = [
  'directory',
  'vars',
  'warehouse',
  'env',
  'memoryLimit',
  'threads',
  'signal',
  'onWarning',
] as const;

/** Checks the project at a path, or a definition, with an interval's vars if it is given one. */
export async function pipelineOf(
  project: string | object,
  options: ProjectOptions,
  interval?: Interval,
): Promise<Pipeline> {
  const { directory = '.', warehouse, env } = options;
  const vars = { ...options.vars, ...interval };
  // Comparing two files needs none of them, and they take a while to load.
  const { kinds } = await import('./step-kinds.js');
  return typeof project === 'string'
    ? loadProject(project, kinds, { vars, warehouse, env })
    : compileProject(draftOf(project, resolve(directory)), kinds, { vars, warehouse, env });
}

/**
 * Runs `work` with limits, secrets and a scratch database of its own. Its result is what JSON would make of it.
 * `ownKeys` are the options that the function takes beside those of every project.
 */
export async function inOwnCall<Options extends ProjectOptions, T>(
  options: Options,
  ownKeys: readonly (keyof Options)[],
  work: () => Promise<T>,
): Promise<T> {
  checkOptions(options, [...PROJECT_OPTIONS, ...ownKeys]);
  const { memoryLimit, threads, signal, onWarning } = options;
  const scope = { ...(signal && { signal }), ...(onWarning && { warn: onWarning }) };
  return asSeparateCall(() =>
    withOwnEngine({ memoryLimit, threads }, () => withScope(scope, work)).then(
      (result): T => JSON.parse(JSON.stringify(result)),
      // Only inside the call are its secrets known, to be kept out of the message.
      (error: unknown) =>
        Promise.reject(signal?.aborted && error === signal.reason ? new InterruptedError() : asRowsmithError(error)),
    ),
  );
}
