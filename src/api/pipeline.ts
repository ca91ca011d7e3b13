import type { z } from 'zod';
import type { Plugin } from '../project/option-types.js';
import type { commonOptions, projectOptions } from '../project/schema.js';
import { executePipeline, type RunRequest } from '../run/execute/run-pipeline.js';
import { followPipeline } from '../run/follow/follow.js';
import type { Interval } from '../run/graph/intervals.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import { exitCodeOf, type RunEvent, type RunRecord, type RunSettings } from '../run/state/run-record.js';
import { InterruptedError, RowsmithError } from '../support/errors.js';
import { inOwnCall, type ProjectOptions, pipelineOf } from './call.js';
import { prepareRetry, type RetryOptions } from './retry.js';
import type { kinds } from './step-kinds.js';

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

export type PluginList = readonly (Plugin | string)[];

/** Infers the list as a whole, so that it may hold plugins with different options. */
export type WithPlugins<Given extends PluginList> = { plugins?: Given } & PipelineDefinition<NoInfer<Given[number]>>;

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
export function definePipeline<const Given extends PluginList = []>(
  definition: WithPlugins<Given>,
): PipelineDefinition<Given[number]> {
  return definition;
}

/** How `runPipeline` runs. Most are flags of `rowsmith run`, in camelCase. */
export interface RunOptions extends RunSettings, ProjectOptions {
  /** The id of an unfinished run to resume. */
  retry?: string;
  /** Resumes the run although it is recorded as running, for when its process is known to be gone. */
  takeOver?: boolean;
  /** Aborting it stops the run, which can then be retried. */
  signal?: AbortSignal;
  /** Called as tasks start and end, and with each warning and message. */
  onEvent?(event: RunEvent): void;
}

/** Those that `startPipeline` takes too. */
export const RUN_OPTIONS = ['select', 'exclude', 'fullRefresh', 'strict', 'force', 'onEvent'] as const;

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
export async function runPipeline<const Given extends PluginList = []>(
  project: WithPlugins<Given> | string,
  options: RunOptions = {},
): Promise<RunRecord> {
  const { retry, follow, onEvent, select, exclude, fullRefresh, strict, force, storage } = options;
  const settings = { select, exclude, fullRefresh, strict, force, storage };
  return inOwnCall(options, [...RUN_OPTIONS, 'follow', 'retry', 'takeOver', 'storage'], async () => {
    if (retry !== undefined) return resume(project, { ...options, run: retry });
    const load = (interval?: Interval): Promise<Pipeline> => pipelineOf(project, options, interval);
    const run = (current: Pipeline, request: RunRequest): Promise<RunRecord> =>
      executePipeline(current, { ...request, takeOver: options.takeOver });
    const pipeline = await load();
    return succeeded(
      await (follow
        ? followPipeline(pipeline, { settings, load, run, onEvent })
        : run(pipeline, { settings, onEvent })),
    );
  });
}

/**
 * Goes on with a run that did not finish, reusing the steps that did. The run keeps its environment, vars and warehouse,
 * and others are refused. It resolves and rejects as `runPipeline` does.
 *
 * @example
 * const run = await retryRun('.');
 * console.log(run.id, run.status);
 */
export function retryRun<const Given extends PluginList = []>(
  project: WithPlugins<Given> | string,
  options: RetryOptions = {},
): Promise<RunRecord> {
  return inOwnCall(options, ['run', 'takeOver', 'strict', 'force', 'storage', 'onEvent'], () =>
    resume(project, options),
  );
}

async function resume(project: string | object, options: RetryOptions): Promise<RunRecord> {
  const { pipeline, request } = await prepareRetry(project, options);
  return succeeded(await executePipeline(pipeline, { ...request, onEvent: options.onEvent }));
}

function succeeded(run: RunRecord): RunRecord {
  if (run.status === 'done') return run;
  throw run.status === 'interrupted' ? new InterruptedError() : new RunFailedError(run);
}
