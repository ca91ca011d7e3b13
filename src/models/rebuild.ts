import { namesOf } from '../engine/frame/relation.js';
import { idents } from '../engine/sql/quote.js';
import type { TableName } from '../warehouse/interface.js';
import { tableSql } from '../warehouse/interface.js';
import type { ModelState } from '../warehouse/metadata/model-states.js';
import type { Build } from './build-state.js';
import { inputVersions, saveState } from './build-state.js';
import { columnSignatures, definitionHash, planHash, queryHash, stageTable } from './choose-refresh.js';
import { commentStatements, commentsHash, indexStatements } from './contract.js';
import { chooseLocator, indexStages } from './incremental/indexes.js';

/** Builds a model from nothing. */

/** Returns how many rows it has. */
export async function rebuild(build: Build): Promise<number> {
  const { site, model, id, columns, stored, request } = build;
  const generation = stored?.generation === 'a' ? 'b' : 'a';
  const stageAt = (index: number): TableName => stageTable(id, generation, index);
  const plan = build.strategy.planAt?.(stageAt);
  const stages = plan?.stages ?? [];
  const hidden = stages.slice(0, -1);
  const locators: ModelState['locators'] = {};

  for (const [index, stage] of hidden.entries()) {
    await site.run(`drop table if exists ${tableSql(stage.table)}`);
    const { rows } = await site.createDraft(stage.table, stage.table, stage.sql);
    await chooseLocator(site, { stage, index, table: stage.table, rows }, locators);
  }
  const last = stages.at(-1);
  const fromStages = `select * from (${last?.sql}) as model(${idents(namesOf(columns))})`;
  const draft = await site.createDraft(model.table, stageAt(0), hidden.length > 0 ? fromStages : model.query.text);
  await request.checks?.run({ site, source: tableSql(draft.table), columns, rows: draft.rows, hasPassed: false });
  for (const statement of indexStatements(model, draft.table, columns, `rowsmith_${id}_${generation}`))
    await site.run(statement);
  if (last) await chooseLocator(site, { stage: last, index: hidden.length, ...draft }, locators);
  if (plan && hidden.length > 0) await indexStages(site, plan);

  await site.beginPublishing();
  await site.publish(model.table, { draft: draft.table }, { keepsIndexes: !model.afterBuild });
  const version = await site.changes.noteRebuilt(model.table, {
    isLive: plan !== undefined,
    rows: draft.rows,
    keepsRows: model.hasLiveReaders ?? false,
  });
  const tables = hidden.map(({ table }) => table);
  await conclude(build, {
    generation,
    plan: planHash(plan),
    rows: draft.rows,
    version,
    stages: tables,
    locators,
    inputs: inputVersions(build),
  });
  return draft.rows;
}

export async function publishView(build: Build): Promise<void> {
  const { site, model, columns, request, stored } = build;
  await request.checks?.run({ site, source: `(\n${model.query.text}\n)`, columns, hasPassed: false });
  await site.beginPublishing();
  await site.publish(model.table, { view: model.query.text }, { keepsIndexes: false });
  await conclude(build, { generation: stored?.generation ?? 'a', stages: [], locators: {}, inputs: {} });
}

type Built = Pick<ModelState, 'generation' | 'plan' | 'rows' | 'version' | 'stages' | 'locators' | 'inputs'>;

async function conclude(build: Build, built: Built): Promise<void> {
  const { site, model, survey, columns, stored, request } = build;
  const statements = [
    ...commentStatements(model, columns, false),
    ...(stored?.stages ?? []).map((table) => `drop table if exists ${tableSql(table)}`),
  ];
  if (statements.length > 0) await site.run(statements.join(';\n'));
  for (const statement of model.afterBuild ?? []) await site.runOwn(statement);
  const state: ModelState = {
    ...built,
    table: model.table,
    project: model.project,
    environment: model.environment,
    definition: definitionHash(model, survey),
    query: queryHash(model, site.dialect),
    comments: commentsHash(model),
    checks: request.checks?.hash ?? '',
    columns: columnSignatures(columns),
  };
  await saveState(build, state, true);
}
