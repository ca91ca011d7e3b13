import type { ProjectStep, ProjectView } from '../src/server/project-view.js';
import type { RunView } from '../src/server/run-view.js';

/** What the page shows: the project as it is now, or one run as it was. The two are never mixed. */

type RunStep = RunView['steps'][number];

export type ShownStep = Omit<RunStep, 'outputs'> &
  Partial<Pick<ProjectStep, 'note' | 'sql' | 'when' | 'forEach' | 'tables'>> & {
    outputs: (RunStep['outputs'][number] & { id?: string; key?: readonly string[] })[];
    planned?: ProjectStep['refresh'];
    record?: RunView['records'][string];
    error?: ProjectStep['error'];
    warnings: string[];
  };

export interface Subject {
  steps: ShownStep[];
  layout: RunView['layout'];
  links: ProjectView['links'];
  run?: RunView;
}

export const ofProject = ({ steps, layout, links }: ProjectView): Subject => ({
  steps: steps.map((step) => ({ ...step, planned: step.refresh })),
  layout,
  links,
});

export function ofRun(run: RunView): Subject {
  const steps = run.steps.map((step) => {
    const record = run.records[step.name];
    return { ...step, record, error: record?.error, warnings: record?.warnings ?? [] };
  });
  return { steps, layout: run.layout, links: [], run };
}

export const statusOf = ({ record, error }: ShownStep): string | undefined => record?.status ?? (error && 'failed');
