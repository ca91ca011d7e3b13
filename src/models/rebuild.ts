import { randomBytes } from 'node:crypto';
import { namesOf } from '../engine/frame/relation.js';
import { printQuery } from '../sql/print.js';
import { idents } from '../sql/quote.js';
import { refuseConfusedWords } from '../sql/twins.js';
import { ConnectionError, QueryError } from '../support/errors.js';
import type { TableName } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import type { Costs, StoredStage } from '../warehouse/metadata/model-states.js';
import { readModelStates } from '../warehouse/metadata/model-states.js';
import type { Draft } from '../warehouse/model-site.js';
import type { Build } from './build-state.js';
import { conclude } from './build-state.js';
import { indexStatements } from './contract.js';
import { afterRebuild, NO_COSTS } from './costs.js';
import { withLookupColumn } from './lookup-columns.js';
import { stagePrefix } from './model-run.js';
import type { RefreshPlan } from './plan/plan.js';
import { stageIndexOf } from './plan/plan.js';
import { NeedsRebuild } from './refresh/workbench.js';

/** Builds a model from nothing. */

/** A stage may fail on a row that the whole query never meets. If the query itself fails, running it as it is says so. */
export class StagesFailed extends NeedsRebuild {}

export interface Rebuilding {
  /** Unset to run the query as it is, without the stages that a refresh would need. */
  plan?: RefreshPlan;
  /** It was chosen over a refresh for its cost. */
  isByCost?: boolean;
  costs?: Costs;
}

/** Returns how many rows it has. */
export async function rebuild(build: Build, { plan, isByCost = false, costs = NO_COSTS }: Rebuilding): Promise<number> {
  const { site, model, id, analysis, request } = build;
  const { columns } = analysis;
  const began = performance.now();
  // The old tables stay until the new ones are published.
  const generation = randomBytes(3).toString('hex');
  const tableOf = (name: number | string): TableName => ({
    schema: site.recordSchemas[0] as string,
    name: `${stagePrefix(id)}${generation}_${name}`,
  });
  const sqlOf = (index: number, names: readonly string[]): string => {
    const query = printQuery(plan?.stages[index]?.query as RefreshPlan['stages'][number]['query'], {
      ...site.dialect,
      sourceOf: (scan) =>
        stageIndexOf(scan) === undefined ? scan.source : tableSql(tableOf(stageIndexOf(scan) as number)),
    });
    return names.length > 0 ? `select * from (${query}) as stage(${idents(names)})` : query;
  };

  const stages: StoredStage[] = [];
  const failed = (error: unknown): Promise<never> =>
    Promise.reject(
      error instanceof QueryError
        ? new StagesFailed(`its stages could not be built: ${error.message.split('\n')[0]}`)
        : error,
    );
  for (const [index, stage] of plan?.stages.slice(0, -1).entries() ?? []) {
    const [table, names] = [tableOf(index), stage.columns.map(({ name }) => name)];
    stages.push(
      await withLookupColumn(
        site,
        plan as RefreshPlan,
        index,
        { table, rows: await site.createStage(table, sqlOf(index, names)).catch(failed) },
        names,
      ),
    );
  }
  const isOwnSql = stages.length === 0 && !plan?.breaksTies;
  const draft = await site
    .createDraft(model.table, tableOf('draft'), isOwnSql ? model.query.text : sqlOf(stages.length, namesOf(columns)))
    .catch((error: unknown) => (isOwnSql ? Promise.reject(error) : failed(error)));
  const queryTime = performance.now() - began;
  await request.checks?.run({ site, source: tableSql(draft.table), columns, rows: draft.rows, hasPassed: false });
  const checked = performance.now();
  for (const statement of indexStatements(model, draft.table, columns, `rowsmith_${id}_${generation}_`))
    await site.run(statement);
  const own = plan ? await withLookupColumn(site, plan, stages.length, draft, namesOf(columns)) : draft;

  const made = await publish(build, { draft }, stages);
  const isTracked = !model.environment;
  const position = isTracked
    ? await site.changes.ownPosition(model.table, { rows: draft.rows, isChecked: model.refresh !== 'full' })
    : undefined;
  await conclude(build, {
    rows: draft.rows,
    stages: [...stages, { ...own, table: model.table }],
    plan: plan && analysis.planHash,
    costs: afterRebuild(costs, queryTime + performance.now() - checked, { hasStages: !isOwnSql, isByCost }),
    ...{ made, position, isWritten: true, isRebuilt: true },
  });
  return draft.rows;
}

export async function publishView(build: Build): Promise<void> {
  const { site, model, analysis, request } = build;
  await request.checks?.run({ site, source: `(\n${model.query.text}\n)`, columns: analysis.columns, hasPassed: false });
  const made = await publish(build, { view: model.query.text }, []);
  await conclude(build, { stages: [], made, costs: NO_COSTS, isWritten: true, isRebuilt: true });
}

async function publish(
  build: Build,
  source: { draft: Draft } | { view: string },
  stages: readonly StoredStage[],
): Promise<string[]> {
  const { site, model, id, stored, built } = build;
  const earlier = JSON.stringify(stored);
  await site.beginPublishing();
  if (JSON.stringify((await readModelStates(site, id)).get(id)) !== earlier)
    throw new ConnectionError(`another run has published ${tableLabel(model.table)} meanwhile`);
  const { afterBuild = [] } = model;
  const finish = async (): Promise<void> => {
    for (const statement of afterBuild) {
      if (site.dialect.name === 'duckdb') refuseConfusedWords(statement, [build.analysis.columns]);
      await site.runOwn(statement);
    }
  };
  const made = await site.publish(model.table, source, {
    made: built?.made ?? [],
    finish: afterBuild.length > 0 ? finish : undefined,
    isTracked: !model.environment,
    isAsBefore: built?.definition === build.analysis.definition,
  });
  if (stored)
    await site.dropStages(
      stagePrefix(id),
      stages.map(({ table }) => table),
    );
  return made;
}
