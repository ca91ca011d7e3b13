import { resolve } from 'node:path';
import type { z } from 'zod';
import type { EngineSettings } from '../engine/duckdb/instance.js';
import { withOwnEngine } from '../engine/duckdb/instance.js';
import { compileProject, draftOf, type Overrides } from '../project/compile.js';
import { loadProject } from '../project/load.js';
import type { Plugin } from '../project/option-types.js';
import type { commonOptions, projectOptions } from '../project/schema.js';
import { checkRetryable, executePipeline, type RunRequest } from '../run/execute/run-pipeline.js';
import { followPipeline } from '../run/follow/follow.js';
import type { Interval } from '../run/graph/intervals.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import { exitCodeOf, type RunEvent, type RunRecord, type RunSettings } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import { asSeparateCall } from '../support/call-state.js';
import { InterruptedError, RowsmithError } from '../support/errors.js';
import { adjustScope, withScope } from '../support/scope.js';
import { kinds } from './step-kinds.js';

/** Pipelines from TypeScript. */

/** The keys of a plugin that is given by its path or package name are known only once it is loaded. */
type PluginOptions<Given> = Given extends Plugin<infer Schema> ? z.input<Schema> : Record<string, unknown>;

/** One step: the keys of its kind, and those that every step takes. */
export type StepDefinition<Plugins extends Plugin | string = never> = z.input<typeof commonOptions> &
  (z.input<(typeof kinds)[number]['options']> | PluginOptions<Plugins>);

/** A project as an object: the keys of `rowsmith.yaml`, in camelCase. */
export type PipelineDefinition<Plugins extends Plugin | string = never> = Omit<
  z.input<typeof projectOptions>,
  'steps' | 'plugins'
> & {
  plugins?: readonly Plugins[];
  steps: Record<string, StepDefinition<NoInfer<Plugins>>>;
};

/** Infers the list as a whole, so that it may hold plugins with different options. */
export type WithPlugins<Given extends readonly (Plugin | string)[]> = { plugins?: Given } & PipelineDefinition<
  NoInfer<Given[number]>
>;

/**
 * The same as `rowsmith.yaml`, with camelCase keys. Export it by default from `rowsmith.ts`, or pass it to `runPipeline`.
 *
 * @example
 * export default definePipeline({
 *   steps: {
 *     patrons: { read: 'patrons.csv', expect: { notNull: ['id'] } },
 *     stored: { load: 'library.patron', from: 'patrons', mode: 'history', key: 'id' },
 *   },
 * });
 */
export function definePipeline<const Given extends readonly (Plugin | string)[] = []>(
  definition: WithPlugins<Given>,
): PipelineDefinition<Given[number]> {
  return definition;
}

/** How `runPipeline` runs. Most are flags of `rowsmith run`, in camelCase. */
export interface RunOptions extends RunSettings, Overrides, EngineSettings {
  /** Where a definition's relative paths start, and where its runs are recorded; the working directory unless set. */
  directory?: string;
  /** The id of an unfinished run to resume. */
  retry?: string;
  /** Resumes the run although it is recorded as running, for when its process is known to be gone. */
  takeOver?: boolean;
  /** Aborting it stops the run, which can then be retried. */
  signal?: AbortSignal;
  /** Called as tasks start and end, and with each warning and message. */
  onEvent?(event: RunEvent): void;
}

/** A run in which a step failed. `run` has each step's outcome, and its id is what `retry` takes. */
export class RunFailedError extends RowsmithError {
  override readonly code: string = 'RUN_FAILED';
  readonly run: RunRecord;
  override readonly exitCode: number;

  constructor(run: RunRecord) {
    const failed = Object.entries(run.steps).filter(([, step]) => step.error);
    super(failed.map(([name, { error }]) => `step "${name}": ${error?.message}`).join('\n'), {
      hint: failed[0]?.[1].error?.hint,
    });
    this.run = run;
    this.exitCode = exitCodeOf(run);
  }
}

/**
 * Runs a definition, or the project at a path. It prints nothing, and rejects unless every step succeeds. Each call has
 * its own limits, secrets and scratch database, so calls may overlap.
 *
 * @example
 * const steps = { rows: { read: 'patrons.csv' }, keep: { load: 'library.patron', from: 'rows' } };
 * const run = await runPipeline({ steps });
 * console.log(run.steps.keep?.rows);
 */
export async function runPipeline<const Given extends readonly (Plugin | string)[] = []>(
  project: WithPlugins<Given> | string,
  options: RunOptions = {},
): Promise<RunRecord> {
  const { memoryLimit, threads, ...others } = options;
  return asSeparateCall(() =>
    withOwnEngine({ memoryLimit, threads }, () => withScope({}, () => compileAndRun(project, others))),
  );
}

/** Gives what checks the project, with an interval's vars if it is given one. */
export function compilerOf(
  project: unknown,
  { directory = '.', ...given }: Overrides & Pick<RunOptions, 'directory'>,
): (interval?: Interval) => Promise<Pipeline> {
  return (interval) => {
    const overrides = { ...given, vars: { ...given.vars, ...interval } };
    return typeof project === 'string'
      ? loadProject(project, kinds, overrides)
      : compileProject(draftOf(project, resolve(directory)), kinds, overrides);
  };
}

async function compileAndRun(project: unknown, options: Omit<RunOptions, keyof EngineSettings>): Promise<RunRecord> {
  const { directory, retry, takeOver, follow, signal, onEvent, vars, warehouse, env, ...settings } = options;
  const compile = compilerOf(project, { directory, vars, warehouse, env });
  const pipeline = await compile();
  const store = new RunStore(pipeline.directory);
  const resume = retry === undefined ? undefined : store.find(retry);
  if (resume) checkRetryable(store, resume, takeOver);
  const once = (current: Pipeline, request: RunRequest): Promise<RunRecord> =>
    executePipeline(current, { ...request, resume, takeOver });
  const run = await adjustScope(signal ? { signal } : {}, () =>
    follow
      ? followPipeline(pipeline, { settings, load: compile, run: once, onEvent })
      : once(pipeline, { settings, onEvent }),
  );
  if (run.status === 'done') return run;
  throw run.status === 'interrupted' ? new InterruptedError() : new RunFailedError(run);
}
