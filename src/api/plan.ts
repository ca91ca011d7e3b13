import type { Selection } from '../run/graph/selectors.js';
import type { LineageNode } from '../run/inspect/column-graph.js';
import { traceTarget } from '../run/inspect/lineage.js';
import { type Plan, planOf, planOfAll } from '../run/inspect/plan.js';
import { ConfigError } from '../support/errors.js';
import { warn } from '../support/scope.js';
import { inOwnCall, type ProjectOptions, pipelineOf } from './call.js';
import type { PluginList, WithPlugins } from './pipeline.js';

/** The flags of `rowsmith plan`. */
export interface PlanOptions extends ProjectOptions, Selection {
  /** Gives the statement of each step that compiles to one. */
  sql?: boolean;
  /** Plans only this model, and gives its `stages`. */
  explain?: string;
}

/**
 * What a run would do, as `rowsmith plan --json` prints it. Nothing is written. A step that cannot run has an `error`.
 *
 * @example
 * const { steps } = await planPipeline('.');
 * for (const { name, error } of steps) if (error) console.error(name, error.message);
 */
export function planPipeline<const Given extends PluginList = []>(
  project: WithPlugins<Given> | string,
  options: PlanOptions = {},
): Promise<Plan> {
  const { select, exclude, sql, explain } = options;
  return inOwnCall(options, ['select', 'exclude', 'sql', 'explain'], async () => {
    const plan = await planOf(await pipelineOf(project, options), { select: explain ? [explain] : select, exclude });
    if (explain && !plan.steps.some(({ role }) => role === 'model'))
      throw new ConfigError(`"${explain}" is not a model`);
    for (const step of sql ? [] : plan.steps) step.sql = undefined;
    for (const step of explain ? [] : plan.steps) step.stages = undefined;
    return plan;
  });
}

/** The flags of `rowsmith lineage`. */
export interface LineageOptions extends ProjectOptions {
  /** Follows columns to those that are made from them. */
  downstream?: boolean;
}

/**
 * Where columns come from, as `rowsmith lineage --json` prints it. `target` is a step, an output or a table, alone or
 * with a dot and a column.
 *
 * @example
 * const [column] = await traceLineage('.', 'overdue.name', { downstream: true });
 * console.log(column?.next.map(({ source }) => source));
 */
export function traceLineage<const Given extends PluginList = []>(
  project: WithPlugins<Given> | string,
  target: string,
  options: LineageOptions = {},
): Promise<LineageNode[]> {
  return inOwnCall(options, ['downstream'], async () => {
    const { steps } = await planOfAll(await pipelineOf(project, options));
    for (const { name, error, note, outputs } of steps) {
      const reason = error?.message ?? (outputs.length === 0 && note);
      if (reason) warn(`${name} cannot be traced: ${reason}`);
    }
    return traceTarget(steps, target, options.downstream ? 'downstream' : 'upstream');
  });
}
