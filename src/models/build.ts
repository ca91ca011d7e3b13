import { hasRows } from '../engine/duckdb/session.js';
import { ConfigError, QueryError } from '../support/errors.js';
import { folded } from '../support/names.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { tableLabel } from '../warehouse/interface.js';
import { recordsOf } from '../warehouse/metadata/managed-tables.js';
import type { Costs, ModelState } from '../warehouse/metadata/model-states.js';
import { readAnalysis, readModelStates, stateStatement } from '../warehouse/metadata/model-states.js';
import { claimModelTable } from '../warehouse/metadata/owners.js';
import type { BuildSite, QuerySite } from '../warehouse/model-site.js';
import type { StoredObject } from '../warehouse/stored-object.js';
import { digest, tableId } from '../warehouse/table-id.js';
import type { Analysis } from './analysis.js';
import { analyse, queryHash, settingsHash } from './analysis.js';
import type { Build, BuildRequest, Input, ModelOutcome } from './build-state.js';
import { inputRows } from './build-state.js';
import { chooseRefresh } from './choose-refresh.js';
import { commentsHash, describeModel } from './contract.js';
import { neverPays, rebuildCost, wantsTiming } from './costs.js';
import { refuseLostRows } from './inherited-rows.js';
import { hasNetChanges, refreshInPlace, settle, TooDear, within } from './keep-up.js';
import type { Model } from './model.js';
import { tablesIn, typedModel } from './model.js';
import type { Overview } from './model-run.js';
import { isClaimed, modelRunOn, refuseOrphans } from './model-run.js';
import { prepareFor } from './prepare.js';
import { publishView, rebuild, StagesFailed } from './rebuild.js';
import { NeedsRebuild } from './refresh/workbench.js';
import { catalogHash, surveyModel } from './survey.js';

/** Brings one model up to date: builds, checks, then publishes, so that readers see the old rows or the new ones. */

export async function buildModel(warehouse: Warehouse, model: Model, request: BuildRequest): Promise<ModelOutcome> {
  await prepareFor(warehouse, model);
  const run = modelRunOn(warehouse);
  const id = tableId(model.table, warehouse.dialect);
  const overview = await run.overview(model.project);
  const settled = request.rebuild ? undefined : run.settledState(id, overview);
  if (
    settled?.built &&
    isClaimed(overview, model.table, claimedText(model)) &&
    needsNothing(settled, model, request, warehouse)
  ) {
    refuseOrphans(overview, model, settled.built.uses.tables, warehouse.dialect);
    return { refresh: 'unchanged', rows: settled.rows, columns: settled.built.columns };
  }

  let timing: number | undefined;
  const attempt = (failure?: NeedsRebuild): Promise<ModelOutcome> =>
    warehouse.build(model.table, async (site) => {
      const build = await begin({ site, run, id, model, request }, overview);
      const { time, ...outcome } = await carryOut(build, failure);
      const costs = build.built?.costs;
      if (model.refresh === 'auto' && costs && time !== undefined && wantsTiming(costs, time, inputRows(build)))
        timing = time;
      const last = costs && outcome.refresh === 'incremental' ? rebuildCost(costs) : undefined;
      return {
        ...outcome,
        rebuildSeconds: last === undefined ? undefined : last / 1000,
        columns: build.analysis.columns,
      };
    });
  // What a failed attempt had done was rolled back.
  const outcome = await attempt()
    .catch((error: unknown) =>
      error instanceof NeedsRebuild && !(error instanceof StagesFailed) ? attempt(error) : Promise.reject(error),
    )
    .catch((error: unknown) => (error instanceof StagesFailed ? attempt(error) : Promise.reject(error)));
  if (timing !== undefined) await timeQuery(warehouse, model, timing);
  return outcome;
}

const claimedText = (model: Model): string => digest([model.written ?? model.query.text, model.materialize]);

/** Whether the project says of a model just what it did at its last build. */
function needsNothing(
  { built, comments, checks, rows }: ModelState,
  model: Model,
  request: BuildRequest,
  { dialect }: Warehouse,
): boolean {
  const isChecked =
    checks === (request.checks?.hash ?? '') && (!request.checks || (request.checks.onlyOfRows && rows !== undefined));
  return (
    isChecked &&
    built?.settings === settingsHash(model, dialect, built?.uses ?? { tables: [], routines: [] }) &&
    comments === commentsHash(model) &&
    digest(built.grants) === digest(model.grants ?? {})
  );
}

/** Starting to track a table commits, and so takes another snapshot. A table that changes each time is given up on. */
const MAX_SNAPSHOTS = 4;

async function begin(
  terms: Pick<Build, 'site' | 'run' | 'id' | 'model' | 'request'>,
  overview: Overview,
): Promise<Build> {
  const { site, id } = terms;
  let { model } = terms;
  const known = overview.states.get(id)?.built?.uses.tables ?? [];
  const { dialect } = site;
  const began = performance.now();
  const obstacles = new Map<string, string>();
  let fresh: Analysis | undefined;
  for (let round = 1; ; round++) {
    await site.beginSnapshot([
      model.table,
      ...tablesIn(model.query, model.searchSchema),
      ...(fresh?.uses.tables ?? known),
    ]);
    await site.searchIn(model.searchSchema);
    model = await typedModel(site, terms.model);
    const stored = (await readModelStates(site, id)).get(id);
    const isAsBefore = stored?.built && stored.built.settings === settingsHash(model, dialect, stored.built.uses);
    const kept = fresh ?? (isAsBefore ? await readAnalysis<Analysis>(site, id) : undefined);
    const [existing, ...used] = await site.objects([model.table, ...(kept?.uses.tables ?? [])]);
    let objects = used;
    let analysis =
      kept && kept.catalog === catalogHash(objects, await site.routines(kept.uses.routines)) ? kept : undefined;
    if (!analysis) {
      const columns = await describeModel(site, model);
      const survey = await surveyModel(site, model);
      analysis = fresh = await analyse(site, model, survey, columns);
      objects = survey.objects;
    }
    refuseOrphans(overview, model, analysis.uses.tables, dialect);
    if (existing && !stored) await refuseLoadedTable(site, model.table);
    if (round === 1 && !(existing && isClaimed(overview, model.table, claimedText(model))))
      await claimModelTable(site, model.table, {
        definition: claimedText(model),
        exists: existing !== undefined,
        replacesUnowned: model.replacesUnowned,
        isUnclaimed: site.memo && !stored && !overview.owners.has(folded(tableLabel(model.table))),
      });

    if (round === 1 && existing && !stored && model.inherits) await refuseLostRows(site, model, model.inherits);

    const built =
      existing &&
      (existing.definition === undefined) === (model.materialize === 'table') &&
      (stored?.rows === undefined) === (model.materialize === 'view')
        ? stored?.built
        : undefined;
    const inputOf = (object: StoredObject, columns?: readonly string[]): Input => {
      const input = tableId(object.table, dialect);
      const hold = built?.holds[input];
      // Records that were kept for another purpose may lack what is wanted now.
      const isEnough =
        hold && (!columns || (hold.columns !== undefined && columns.every((name) => hold.columns?.includes(name))));
      return { id: input, object, columns, since: isEnough ? hold.position : undefined };
    };
    const objectOf = (table: TableName): StoredObject =>
      objects.find((object) => object && tableId(object.table, dialect) === tableId(table, dialect)) as StoredObject;
    const inputs = analysis.inputs.map(({ table, columns }) => inputOf(objectOf(table), columns));
    const own =
      built && existing && model.materialize === 'table' && !model.environment && !existing.obstacle
        ? inputOf(existing)
        : undefined;
    const wanted = [...inputs, ...(own ? [own] : [])].filter((input) => !obstacles.has(input.id));
    for (const [index, standing] of (await site.changes.look(wanted)).entries())
      (wanted[index] as Input).standing = standing;
    const lacking = wanted.filter(({ standing }) => !standing);
    if (lacking.length > 0 && round < MAX_SNAPSHOTS) {
      for (const [index, obstacle] of (await site.changes.start(lacking, id)).entries())
        if (obstacle) obstacles.set(lacking[index]?.id ?? '', obstacle);
      continue;
    }
    const obstacle =
      [...obstacles.values()][0] ??
      (lacking[0] && `${tableLabel(lacking[0].object.table)} kept changing while its triggers were added`) ??
      (built && existing?.obstacle && `its table ${existing.obstacle}`);
    if (obstacle && model.refresh === 'incremental')
      throw new ConfigError(`${tableLabel(model.table)} cannot be refreshed incrementally, since ${obstacle}`);
    return {
      ...terms,
      model,
      analysis,
      isAnalysisNew: fresh !== undefined,
      queryHash: queryHash(model, dialect),
      existing,
      stored,
      built,
      inputs,
      own,
      obstacle: obstacle || undefined,
      began,
    };
  }
}

async function refuseLoadedTable(site: QuerySite, table: TableName): Promise<void> {
  const current = { ...table, name: table.name.replace(/__$/, '') };
  if (!(await hasRows(`select 1 from rowsmith.managed_table where ${recordsOf(current)}`, site))) return;
  throw new ConfigError(`${tableLabel(table)} has history or child tables, which a model in its place would destroy`, {
    hint: 'Build the model into another table.',
  });
}

async function carryOut(build: Build, failure: NeedsRebuild | undefined): Promise<ModelOutcome & { time?: number }> {
  const { model, analysis, built, stored } = build;
  const choice = chooseRefresh(build);
  const isIdle =
    !failure &&
    (choice.refresh === 'unchanged' ||
      (choice.refresh === 'full' && choice.isForRows && !(await hasNetChanges(build))));
  if (built && isIdle) return { refresh: 'unchanged', rows: await settle(build, built, stored?.stages ?? []) };
  if (built && analysis.plan && choice.refresh === 'incremental' && !failure)
    return refreshInPlace(build, built, analysis.plan, choice.deadline);
  if (model.materialize === 'view') return publishView(build).then(() => ({ refresh: 'view' }));

  const full = choice.refresh === 'full' ? choice : undefined;
  const costs: Costs | undefined = failure instanceof TooDear ? failure.costs : full?.isNew ? undefined : built?.costs;
  const keepsStages =
    !(failure instanceof StagesFailed) &&
    !(failure instanceof TooDear && neverPays(failure.costs, inputRows(build))) &&
    (full?.keepsStages ?? true);
  const plan = keepsStages || analysis.plan?.stages.length === 1 ? analysis.plan : undefined;
  const rows = await rebuild(build, {
    plan: failure instanceof StagesFailed ? undefined : plan,
    costs,
    isByCost: full?.isByCost,
  });
  return { refresh: 'full', reason: failure?.message ?? full?.reason, rows };
}

/** Runs the query by itself for as long as a refresh took. One that has not ended by then is known to be dearer. */
async function timeQuery(warehouse: Warehouse, model: Model, refreshTime: number): Promise<void> {
  const began = performance.now();
  const ended = await within(Math.ceil(refreshTime), () =>
    warehouse.rehearse(async (site) => {
      await site.searchIn(model.searchSchema);
      return site.temporary(model.query.text);
    }),
  ).catch((error: unknown) => (error instanceof QueryError ? undefined : Promise.reject(error)));
  const time = Math.round(performance.now() - began);
  await warehouse.build(model.table, async (site: BuildSite) => {
    const id = tableId(model.table, site.dialect);
    const state = (await readModelStates(site, id)).get(id);
    if (!state?.built) return;
    const { costs } = state.built;
    const plain = ended ? time : Math.max(time, costs.staged ?? 0);
    await site.run(
      stateStatement(site, id, { ...state, built: { ...state.built, costs: { ...costs, plain } } }, false),
    );
  });
}
