import { ColumnGraph } from '../src/run/inspect/column-graph.js';
import type { ProjectOutline, ProjectStep, ProjectView } from '../src/server/project-view.js';
import type { RunView } from '../src/server/run-view.js';

/** What the page shows: the project as it is now, or one run as it was. The two are never mixed. */

type RunStep = RunView['steps'][number];

export interface ShownOutput {
  id?: string;
  name?: string;
  key?: readonly string[];
  columns: { name: string; type?: string; description?: string }[];
}

export type ShownStep = Omit<RunStep, 'outputs'> &
  Partial<Pick<ProjectStep, 'table' | 'note' | 'remark' | 'sql' | 'when' | 'forEach' | 'stages'>> & {
    outputs: ShownOutput[];
    planned?: ProjectStep['refresh'];
    record?: RunView['records'][string];
    error?: ProjectStep['error'];
    warnings: string[];
    /** Its columns are still being worked out. */
    isPending?: boolean;
  };

export interface Subject {
  steps: ShownStep[];
  layout: RunView['layout'];
  /** Only the project has lineage. */
  columns?: ColumnGraph;
}

export const ofOutline = ({ steps, layout }: ProjectOutline): Subject => ({
  steps: steps.map((step) => ({ ...step, warnings: [], isPending: true })),
  layout,
});

export const ofProject = ({ steps, layout }: ProjectView): Subject => ({
  steps: steps.map((step) => ({ ...step, planned: step.refresh })),
  layout,
  columns: new ColumnGraph(steps),
});

export function ofRun(run: RunView): Subject {
  const steps = run.steps.map((step) => {
    const record = run.records[step.name];
    return { ...step, record, error: record?.error, warnings: record?.warnings ?? [] };
  });
  return { steps, layout: run.layout };
}

export const statusOf = ({ record, error }: ShownStep): string | undefined => record?.status ?? (error && 'failed');
