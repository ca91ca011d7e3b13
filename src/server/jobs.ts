import { pipelineOf as checkProject } from '../api/call.js';
import { diffTables } from '../api/diff.js';
import { prepareRetry } from '../api/retry.js';
import { verifyModels } from '../api/verify.js';
import { chooseWarehouse } from '../project/choose-warehouse.js';
import type { Overrides } from '../project/compile.js';
import { projectDirectory } from '../project/locate.js';
import { executePipeline, type RunRequest } from '../run/execute/run-pipeline.js';
import { followPipeline } from '../run/follow/follow.js';
import type { Interval } from '../run/graph/intervals.js';
import { entriesOf } from '../run/graph/output.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import { previewStep } from '../run/inspect/show.js';
import { factsOf, verdictOn } from '../run/report/wording.js';
import { Checkpoints } from '../run/state/checkpoint.js';
import { RunData } from '../run/state/run-files.js';
import type { RunRecord } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import { ConfigError } from '../support/errors.js';
import { withoutSecrets } from '../support/secrets.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { tableLabel } from '../warehouse/interface.js';
import type { QuerySite } from '../warehouse/model-site.js';
import { openWarehouse } from '../warehouse/open.js';
import { watchChangedRows } from './changed-rows.js';
import { type Grid, PAGE_ROWS, pageOf } from './grid.js';
import { outlineOf, viewProject } from './project-view.js';
import { columnsOf, profileOf, storedPage, storedTables, tableLabelled } from './table-views.js';
import { versionsOf } from './versions.js';

/** What the server has a child process do: all that loads the project, and so its code and its `.env`. */

export interface Served {
  project: string;
  overrides: Overrides;
  /** Tells the server something before the job has ended: a run's id once it has its record, or a table's changes. */
  tell(news: unknown): void;
}

type RowsRequest = { step: string; output?: string; offset: number };
type TableRequest = { table: string };

const pipelineOf = ({ project, overrides }: Served, interval?: Interval): Promise<Pipeline> =>
  checkProject(project, overrides, interval);

const locationOf = ({ project, overrides }: Served): Promise<string> =>
  chooseWarehouse({ project, warehouse: overrides.warehouse });

async function withWarehouse<T>(served: Served, work: (warehouse: Warehouse) => Promise<T>): Promise<T> {
  const warehouse = openWarehouse(await locationOf(served));
  return work(warehouse).finally(() => warehouse.release());
}

const withTable = <T>(
  served: Served,
  label: string,
  work: (site: QuerySite, table: TableName) => Promise<T>,
): Promise<T> =>
  withWarehouse(served, (warehouse) =>
    warehouse.rehearse(async (site) => work(site, await tableLabelled(site, label))),
  );

export const JOBS = {
  // An environment's steps are the project's, and to tell which of them it copies takes the warehouse.
  outline: async ({ project, overrides }: Served) =>
    outlineOf(await checkProject(project, { ...overrides, env: undefined })),
  project: async (served: Served) => viewProject(await pipelineOf(served)),

  async rows(served: Served, { step, output, offset }: RowsRequest): Promise<Grid> {
    const pipeline = await pipelineOf(served);
    const isSink = pipeline.steps.get(step)?.action.role === 'sink';
    const outputs = entriesOf(
      await previewStep(pipeline, { step, output: isSink ? undefined : output }, offset + PAGE_ROWS + 1),
    );
    return pageOf((outputs.find(([name]) => name === output) ?? outputs[0])?.[1], offset);
  },

  /** From the run's checkpoint, or else from the table that the step filled. */
  async runRows(served: Served, { run, step, output, offset }: RowsRequest & { run: RunRecord }): Promise<Grid> {
    const checkpoints = new Checkpoints(new RunData(new RunStore(projectDirectory(served.project)).folder(run.id)));
    const saved = (await checkpoints.result(step))?.output;
    if (saved) {
      const outputs = entriesOf(await checkpoints.openOutput(saved));
      return pageOf((outputs.find(([name]) => name === output) ?? outputs[0])?.[1], offset);
    }
    const tables = run.steps[step]?.tables?.map(({ table }) => table) ?? [];
    const table = tables.find((label) => label.endsWith(`.${output}`)) ?? tables[0];
    if (table === undefined || withoutSecrets(await locationOf(served)) !== run.warehouse)
      throw new ConfigError('This run has not kept the rows of this step.');
    return withTable(served, table, (...where) => storedPage(...where, offset));
  },

  tables: async (served: Served) =>
    (await withWarehouse(served, (warehouse) => warehouse.rehearse(storedTables))).map(tableLabel),
  columns: (served: Served, { table }: TableRequest) => withTable(served, table, columnsOf),
  table: (served: Served, { table, offset }: TableRequest & { offset: number }) =>
    withTable(served, table, (...where) => storedPage(...where, offset)),
  profile: (served: Served, { table }: TableRequest) => withTable(served, table, profileOf),
  versions: (served: Served, { table, key }: TableRequest & { key: string[] }) =>
    withTable(served, table, (...where) => versionsOf(...where, key)),

  changes: (served: Served, { table: label }: TableRequest) =>
    withWarehouse(served, async (warehouse) => {
      const table = await warehouse.rehearse((site) => tableLabelled(site, label));
      await watchChangedRows(await locationOf(served), warehouse, table, served.tell);
    }),

  diff: async ({ project, overrides }: Served) =>
    (await diffTables(project, overrides)).map((difference) => ({ ...difference, facts: factsOf(difference) })),

  verify: async ({ project, overrides }: Served, { step }: { step: string }) =>
    (await verifyModels(project, { ...overrides, select: [step] })).flatMap(verdictOn),

  async run(served: Served, { select }: { select?: string[] }): Promise<void> {
    await executePipeline(await pipelineOf(served), { settings: { select }, onStart: ({ id }) => served.tell(id) });
  },

  async retry({ project, overrides, tell }: Served, { run }: { run: RunRecord }): Promise<void> {
    // The server's vars are for its own runs. They serve here only to supply the secrets that this run did not store.
    const stored = withoutSecrets({ ...overrides.vars });
    const same = Object.entries(overrides.vars ?? {}).filter(([name]) => stored[name] === run.source.vars?.[name]);
    const options = { ...overrides, vars: Object.fromEntries(same), run: run.id };
    const { pipeline, request } = await prepareRetry(project, options);
    await executePipeline(pipeline, { ...request, onStart: ({ id }) => tell(id) });
  },

  async follow(served: Served): Promise<void> {
    const pipeline = await pipelineOf(served);
    const load = (interval?: Interval): Promise<Pipeline> => pipelineOf(served, interval);
    const run = (current: Pipeline, request: RunRequest): Promise<RunRecord> => {
      served.tell('follower');
      return executePipeline(current, request);
    };
    await followPipeline(pipeline, { settings: {}, load, run, onCaughtUp: () => served.tell('follower') });
  },
};
