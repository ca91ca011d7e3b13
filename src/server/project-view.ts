import type { Pipeline } from '../run/graph/pipeline.js';
import type { ColumnLink } from '../run/inspect/lineage.js';
import { Lineage } from '../run/inspect/lineage.js';
import type { PlannedStep } from '../run/inspect/plan.js';
import { planPipeline } from '../run/inspect/plan.js';
import type { GraphStep } from '../run/state/run-graph.js';
import { graphOf } from '../run/state/run-graph.js';
import { openWarehouse } from '../warehouse/open.js';
import type { Layout } from './graph-layout.js';
import { layOut } from './graph-layout.js';

/** The project as its files stand, for the page and for `rowsmith docs`. */

export type ProjectStep = Omit<GraphStep, 'outputs'> & PlannedStep;

export interface ProjectView {
  name: string;
  /** Without its password. */
  warehouse?: string;
  env?: string;
  steps: ProjectStep[];
  layout: Layout;
  links: ColumnLink[];
}

export async function viewProject(pipeline: Pipeline): Promise<ProjectView> {
  const { environment, ...whole } = pipeline;
  const forecast = await planPipeline(whole);
  const written = new Map(graphOf(pipeline).map((step) => [step.name, step]));
  const steps = forecast.steps.map((step) => ({ ...(written.get(step.name) as GraphStep), ...step }));
  const warehouse = openWarehouse(pipeline.warehouse).label;
  return {
    name: pipeline.name,
    warehouse,
    env: environment?.name,
    steps,
    layout: layOut(steps),
    links: new Lineage(forecast).links(),
  };
}
