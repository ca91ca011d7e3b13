import { isDeepStrictEqual } from 'node:util';
import { hasRows } from '../engine/duckdb/session.js';
import { ConfigError } from '../support/errors.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import { recordsOf } from '../warehouse/metadata/managed-tables.js';
import { readModelStates } from '../warehouse/metadata/model-states.js';
import { claimModelTable } from '../warehouse/metadata/owners.js';
import { rowLimitFor } from '../warehouse/metadata/tracked-tables.js';
import type { BuildSite, NativeColumn, QuerySite, TrackingNeed } from '../warehouse/model-site.js';
import { digest, tableId } from '../warehouse/table-id.js';
import type { RefreshPlan } from './analysis/refresh-plan.js';
import type { Build, BuildRequest } from './build-state.js';
import { inputVersions, saveState } from './build-state.js';
import type { Choice } from './choose-refresh.js';
import { chooseRefresh, stageTable, strategyFor } from './choose-refresh.js';
import { checkContract, commentStatements, commentsHash } from './contract.js';
import { NeedsRebuild } from './incremental/changes.js';
import { indexInputs } from './incremental/indexes.js';
import { refreshIncrementally } from './incremental/refresh.js';
import type { Model } from './model.js';
import { tablesIn } from './model.js';
import { prepareFor } from './prepare.js';
import { publishView, rebuild } from './rebuild.js';
import { surveyModel } from './survey.js';

/** Brings one model up to date: builds, checks, then publishes, so that readers see the old rows or the new ones. */

export interface ModelOutcome {
  refresh: 'unchanged' | 'incremental' | 'full' | 'view';
  /** Why it was rebuilt in full. */
  reason?: string;
  /** All that the table has. */
  rows?: number;
  added?: number;
  removed?: number;
  columns?: readonly NativeColumn[];
}

export async function buildModel(warehouse: Warehouse, model: Model, request: BuildRequest): Promise<ModelOutcome> {
  await prepareFor(warehouse, model);
  const attempt = (rebuild: string | undefined): Promise<ModelOutcome> =>
    warehouse.build(model.table, async (site) => {
      const build = await begin(site, model, { ...request, rebuild });
      return { ...(await refresh(build)), columns: build.columns };
    });
  try {
    return await attempt(request.rebuild);
  } catch (error) {
    // What the incremental refresh had done was rolled back.
    if (error instanceof NeedsRebuild) return attempt(error.message);
    throw error;
  }
}

/** Starting to track a table commits, and so takes another snapshot. A table that changes each time is given up on. */
const MAX_SNAPSHOTS = 4;

async function begin(site: BuildSite, model: Model, request: BuildRequest): Promise<Build> {
  const began = performance.now();
  const id = tableId(model.table, site.dialect);
  const isTable = model.materialize === 'table';
  for (let round = 1; ; round++) {
    await site.beginSnapshot(tablesIn(model.query, model.searchSchema));
    await site.searchIn(model.searchSchema);
    const columns = await describeModel(site, model);
    const survey = await surveyModel(site, model);
    const [existing] = await site.objects([model.table]);
    const stored = (await readModelStates(site, id)).get(id);
    if (existing && !stored) await refuseLoadedTable(site, model.table);
    await claimModelTable(site, model.table, {
      definition: digest([model.query.text, model.materialize]),
      exists: existing !== undefined,
      // A file of external SQL drops its table itself.
      replacesUnowned: model.afterBuild !== undefined,
    });
    const state = existing && (existing.definition === undefined) === isTable ? stored : undefined;
    const stageAt = (index: number): TableName => stageTable(id, stored?.generation ?? 'a', index);
    const strategy = isTable ? await strategyFor(model, survey, columns, stageAt, (sql) => site.tryDescribe(sql)) : {};

    const inputs = isTable && !survey.alwaysStale ? [...survey.inputs] : [];
    const needs = inputs.map(([, object]) => ({ object, keepsRows: strategy.plan !== undefined }));
    const own = state && existing && isTable ? [{ object: existing, keepsRows: false }] : [];
    const records = await site.changes.current([...needs, ...own]);
    const tracked = new Map([
      ...inputs.map(([input], index) => [input, records[index]] as const),
      [id, records[needs.length]],
    ]);
    const build = { site, request, began, id, model, columns, survey, strategy, existing, state, stored, tracked };
    if (round === MAX_SNAPSHOTS || !(await prepareInputs(build, needs, round))) return build;
  }
}

export async function describeModel(site: QuerySite, model: Model, sql = model.query.text): Promise<NativeColumn[]> {
  const columns = await site.describe(sql);
  await checkContract(site, model, columns);
  return columns;
}

async function refuseLoadedTable(site: QuerySite, table: TableName): Promise<void> {
  const current = { ...table, name: table.name.replace(/__$/, '') };
  if (!(await hasRows(`select 1 from rowsmith.managed_table where ${recordsOf(current)}`, site))) return;
  throw new ConfigError(`${tableLabel(table)} has history or child tables, which a model in its place would destroy`, {
    hint: 'Build the model into another table.',
  });
}

/** Starts the change records and makes the indexes that the model needs. Returns whether the snapshot was left for that. */
async function prepareInputs(build: Build, needs: readonly TrackingNeed[], round: number): Promise<boolean> {
  const { site, id, tracked, strategy, state } = build;
  const snapshot = site.snapshotNumber;
  const isRebuilt = build.request.rebuild !== undefined || chooseRefresh(build).refresh === 'full';
  const isLarge = [...tracked.values()].some((record) => record && record.rowLimit > rowLimitFor(0));
  for (const need of needs) {
    const input = tableId(need.object.table, site.dialect);
    const record = tracked.get(input);
    const isHeld = record && (state?.inputs[input]?.version ?? -1) >= record.resetVersion;
    // If the records that are made during a long rebuild were pruned, another rebuild would have to follow it.
    const needsHold = round === 1 && isRebuilt && isLarge && !isHeld;
    if (!record || (need.keepsRows && (!record.keepsRows || needsHold))) {
      const started = await site.changes.start(need, id);
      tracked.set(input, started);
    }
  }
  if (round === 1 && strategy.plan && (isRebuilt || chooseRefresh(build).refresh !== 'unchanged'))
    await indexInputs(site, strategy.plan);
  return site.snapshotNumber !== snapshot;
}

async function refresh(build: Build): Promise<ModelOutcome> {
  const { site, model, request, state, strategy, columns } = build;
  const choice: Choice = request.rebuild ? { refresh: 'full', reason: request.rebuild } : chooseRefresh(build);
  if (choice.refresh === 'full' || !state) {
    const reason = choice.refresh === 'full' ? choice.reason : undefined;
    if (model.materialize === 'view') return publishView(build).then(() => ({ refresh: 'view' }));
    return { refresh: 'full', reason, rows: await rebuild(build) };
  }

  const change =
    choice.refresh === 'incremental'
      ? await refreshIncrementally(build, strategy.plan as RefreshPlan, state)
      : undefined;
  const { added = 0, removed = 0, version = state.version, locators = state.locators } = change ?? {};
  const rows = state.rows === undefined ? undefined : state.rows + added - removed;
  const checks = request.checks?.hash ?? '';
  const hasPassed = rows !== undefined && added + removed === 0 && state.checks === checks;
  await request.checks?.run({ site, source: tableSql(model.table), columns, rows, hasPassed });

  const comments = commentsHash(model);
  if (comments !== state.comments)
    for (const statement of commentStatements(model, columns, true)) await site.run(statement);
  const next = {
    ...state,
    project: model.project,
    inputs: inputVersions(build),
    rows,
    version,
    locators,
    checks,
    comments,
  };
  if (!isDeepStrictEqual(JSON.parse(JSON.stringify(next)), state)) await saveState(build, next, change !== undefined);
  return change?.hadChanges ? { refresh: 'incremental', rows, added, removed } : { refresh: 'unchanged', rows };
}
