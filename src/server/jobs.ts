import { kinds } from '../api/step-kinds.js';
import type { Overrides } from '../project/compile.js';
import { loadProject } from '../project/load.js';
import { projectDirectory } from '../project/locate.js';
import { pipelineOfRun } from '../project/resume.js';
import { executePipeline } from '../run/execute/run-pipeline.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import { entriesOf } from '../run/graph/step-kind.js';
import { diffEnvironment } from '../run/inspect/diff.js';
import { previewStep } from '../run/inspect/show.js';
import { Checkpoints } from '../run/state/checkpoint.js';
import { RunData } from '../run/state/run-files.js';
import type { RunRecord } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import { ConfigError } from '../support/errors.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { parseTarget } from '../warehouse/interface.js';
import { openWarehouse } from '../warehouse/open.js';
import { viewProject } from './project-view.js';
import type { Grid } from './table-views.js';
import { PAGE_ROWS, pageOf, profileOf, storedPage, versionsOf } from './table-views.js';

/** What the server has a child process do: all that loads the project, and so its code and its `.env`. */

export interface Served {
  project: string | undefined;
  overrides: Overrides;
  /** Tells the server that a run has its record. */
  onStart(record: RunRecord): void;
}

type RowsRequest = { step: string; output?: string; offset: number };

const pipelineOf = ({ project, overrides }: Served): Promise<Pipeline> => loadProject(project, kinds, overrides);

async function withTable<T>(
  served: Served,
  label: string,
  work: (warehouse: Warehouse, table: TableName) => Promise<T>,
): Promise<T> {
  const warehouse = openWarehouse((await pipelineOf(served)).warehouse);
  return work(warehouse, { name: '', ...parseTarget(label) }).finally(() => warehouse.release());
}

export const JOBS = {
  project: async (served: Served) => viewProject(await pipelineOf(served)),

  async rows(served: Served, { step, output, offset }: RowsRequest): Promise<Grid> {
    const pipeline = await pipelineOf(served);
    const isSink = pipeline.steps.get(step)?.action.role === 'sink';
    const outputs = entriesOf(
      await previewStep(pipeline, { step, output: isSink ? undefined : output }, offset + PAGE_ROWS + 1),
    );
    return pageOf((outputs.find(([name]) => name === output) ?? outputs[0])?.[1], offset);
  },

  async runRows({ project }: Served, { id, step, output, offset }: RowsRequest & { id: string }): Promise<Grid> {
    const checkpoints = new Checkpoints(new RunData(new RunStore(projectDirectory(project)).folder(id)));
    const saved = (await checkpoints.result(step))?.output;
    if (!saved)
      throw new ConfigError('this run has not kept the rows of this step', {
        hint: 'The project as it is now shows what the step gives today.',
      });
    const outputs = entriesOf(await checkpoints.openOutput(saved));
    return pageOf((outputs.find(([name]) => name === output) ?? outputs[0])?.[1], offset);
  },

  table: (served: Served, { table, offset }: { table: string; offset: number }) =>
    withTable(served, table, (...where) => storedPage(...where, offset)),
  profile: (served: Served, { table }: { table: string }) => withTable(served, table, profileOf),
  versions: (served: Served, { table, key }: { table: string; key: string }) =>
    withTable(served, table, (...where) => versionsOf(...where, key)),

  async diff(served: Served) {
    const warehouse = openWarehouse((await pipelineOf(served)).warehouse);
    return diffEnvironment(warehouse, served.overrides.env ?? '', { limit: 5 }).finally(() => warehouse.release());
  },

  async run(served: Served, { select }: { select?: string[] }): Promise<void> {
    await executePipeline(await pipelineOf(served), { settings: { select }, onStart: served.onStart });
  },

  async retry({ project, overrides, onStart }: Served, { resume }: { resume: RunRecord }): Promise<void> {
    await executePipeline(await pipelineOfRun(resume, projectDirectory(project), kinds, overrides), {
      resume,
      onStart,
    });
  },
};
