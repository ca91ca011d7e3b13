import type { Pipeline } from '../run/graph/pipeline.js';
import type { PlannedStep } from '../run/inspect/plan.js';
import { planOfAll } from '../run/inspect/plan.js';
import type { GraphStep } from '../run/state/run-graph.js';
import { graphOf } from '../run/state/run-graph.js';
import { withoutSecrets } from '../support/secrets.js';
import { tableLabel } from '../warehouse/interface.js';
import type { Layout } from './graph-layout.js';
import { layOut } from './graph-layout.js';

/** The project as its files stand, for the page and for `rowsmith docs`. */

/** What the files alone say. It is known at once, whereas a plan reads inputs and may wait for the warehouse. */
export interface ProjectOutline {
  name: string;
  /** Without its password. */
  warehouse?: string;
  steps: GraphStep[];
  layout: Layout;
}

export type ProjectStep = Omit<GraphStep, 'outputs'> &
  PlannedStep & {
    /** The table that it fills, which is known even where its columns are not. */
    table?: string;
  };

export interface ProjectView extends Omit<ProjectOutline, 'steps'> {
  env?: string;
  steps: ProjectStep[];
}

export function outlineOf(pipeline: Pipeline): ProjectOutline {
  const steps = graphOf(pipeline);
  return { name: pipeline.name, warehouse: withoutSecrets(pipeline.warehouse), steps, layout: layOut(steps) };
}

function tableOf({ steps }: Pipeline, step: string): string | undefined {
  const { schema, name } = steps.get(step)?.action.writes ?? {};
  return schema && name && tableLabel({ schema, name });
}

export async function viewProject(pipeline: Pipeline): Promise<ProjectView> {
  const outline = outlineOf(pipeline);
  const planned = new Map((await planOfAll(pipeline)).steps.map((step) => [step.name, step]));
  const steps = outline.steps.map((step) => ({
    ...step,
    table: tableOf(pipeline, step.name),
    ...(planned.get(step.name) as PlannedStep),
  }));
  return { ...outline, env: pipeline.environment?.name, steps };
}
