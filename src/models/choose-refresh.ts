import { namesOf } from '../engine/frame/relation.js';
import { ConfigError, QueryError } from '../support/errors.js';
import { folded } from '../support/names.js';
import type { Dialect } from '../warehouse/dialect.js';
import type { TableName } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import type { ModelState } from '../warehouse/metadata/model-states.js';
import type { TrackedTable } from '../warehouse/metadata/tracked-tables.js';
import { RESET_REASONS } from '../warehouse/metadata/tracked-tables.js';
import type { NativeColumn, QuerySite } from '../warehouse/model-site.js';
import { digest } from '../warehouse/table-id.js';
import { planRefresh } from './analysis/plan-refresh.js';
import type { RefreshPlan } from './analysis/refresh-plan.js';
import { NotIncremental } from './analysis/words.js';
import { macrosUsedBy } from './macros.js';
import type { Model } from './model.js';
import type { Survey } from './survey.js';
import { withoutLayout } from './survey.js';

/** Decides between leaving a model alone, refreshing it incrementally, and rebuilding it. */

export interface Strategy {
  plan?: RefreshPlan;
  /** The same plan with its stages in other tables. */
  planAt?(stageAt: (index: number) => TableName): RefreshPlan;
  /** Why there is no plan. */
  whyFull?: string;
}

const EXACT_NUMBER = /^(u?(tiny|small|big|huge)?int(eger)?|bignum|decimal|numeric)\b/i;

export const stageTable = (id: string, generation: string, index: number): TableName => ({
  schema: 'rowsmith',
  name: `stage_${id}_${generation}${index}`,
});

export const columnSignatures = (columns: readonly NativeColumn[]): string[] =>
  columns.map(({ name, nativeType }) => `${name} ${nativeType}`);

/** All that decides a model's table, apart from its inputs' rows. */
export const definitionHash = ({ materialize, indexes, afterBuild }: Model, survey: Survey): string =>
  digest([survey.definition, materialize, indexes, afterBuild ?? []]);

/** The part of that which the project's own text decides, and which a plan can therefore compare. */
export const queryHash = ({ query, indexes, afterBuild, macros }: Model, dialect: Dialect): string =>
  digest([
    withoutLayout(query.text, dialect),
    indexes,
    afterBuild ?? [],
    macrosUsedBy(query.text, macros, dialect).map(({ statement }) => statement),
  ]);

/** Leaves out the stages' names, which each rebuild changes. */
export const planHash = (plan: RefreshPlan | undefined): string | undefined =>
  plan && digest(plan.stages.map(({ method, sql }) => [method, sql.replace(/(?<="stage_[\da-f]{16}_)[ab]/g, '')]));

/** Throws if the model asks for an incremental refresh that cannot be. */
export async function strategyFor(
  model: Model,
  survey: Survey,
  columns: readonly NativeColumn[],
  stageAt: (index: number) => TableName,
  describe: QuerySite['tryDescribe'],
): Promise<Strategy> {
  if (model.refresh === 'full') return { whyFull: 'refresh is full' };
  let whyFull = survey.alwaysStale;
  const inexactSums = new Set<string>();
  const planAt = (stageTable: (index: number) => TableName): RefreshPlan =>
    planRefresh({ sql: model.query.text, catalog: survey.catalog, model: model.table, stageTable, inexactSums });
  try {
    while (!whyFull) {
      const plan = planAt(stageAt);
      const inexact = await checkStages(plan, columns, describe);
      if (inexact === undefined) return { plan, planAt };
      inexactSums.add(inexact);
    }
  } catch (error) {
    if (!(error instanceof NotIncremental)) throw error;
    whyFull = `it has ${error.message}`;
  }
  if (model.refresh === 'auto') return { whyFull };
  throw new ConfigError(`${tableLabel(model.table)} cannot be refreshed incrementally, since ${whyFull}`, {
    hint: 'Change the query, or use refresh: auto, which then rebuilds it in full.',
  });
}

/** Has the warehouse confirm that the stages are sound and give the query's types. Returns the first inexact sum's query. */
async function checkStages(
  { stages }: RefreshPlan,
  columns: readonly NativeColumn[],
  describe: QuerySite['tryDescribe'],
): Promise<string | undefined> {
  const typesOf = (described: readonly NativeColumn[]): string[] => described.map(({ nativeType }) => nativeType);
  for (const [index, stage] of stages.length > 1 ? stages.entries() : []) {
    // The earlier stages may not be there yet.
    const sql = stages
      .slice(0, index)
      .reduceRight((text, earlier) => text.replaceAll(tableSql(earlier.table), () => `(${earlier.sql})`), stage.sql);
    const described = await describe(sql).catch((error: unknown) => {
      if (!(error instanceof QueryError)) throw error;
      throw new NotIncremental(`a part that cannot be worked out by itself (${error.message.split('\n')[0]})`);
    });
    const types = typesOf(described);
    const isLast = index === stages.length - 1;
    if (!isLast && new Set(namesOf(described)).size < described.length)
      throw new NotIncremental('a grouped, windowed or distinct subquery with two columns of one name');
    if (!isLast && types.some((type) => /\b(record|TUPLE)\b/.test(type)))
      throw new NotIncremental('a grouped, windowed or distinct subquery with a row as a column');
    if (stage.method === 'sums' && !types.slice(stage.keys).every((type) => EXACT_NUMBER.test(type))) return stage.sql;
    if (isLast && types.join() !== typesOf(columns).join())
      throw new NotIncremental('a part whose types depend on the rest of the query');
  }
  return undefined;
}

export interface Situation {
  model: Model;
  survey: Survey;
  strategy: Strategy;
  columns: readonly NativeColumn[];
  state: ModelState | undefined;
  /** The records of its inputs and of its own table, by id. */
  tracked: ReadonlyMap<string, TrackedTable | undefined>;
  id: string;
}

export type Choice = { refresh: 'unchanged' | 'incremental' } | { refresh: 'full'; reason: string };

export function chooseRefresh({ model, survey, strategy, columns, state, tracked, id }: Situation): Choice {
  const full = (reason: string): Choice => ({ refresh: 'full', reason });
  if (!state) return full('this is its first build');
  if (state.definition !== definitionHash(model, survey)) return full('its definition has changed');
  if (state.columns.join() !== columnSignatures(columns).join()) return full('its columns have changed');
  if (model.materialize === 'view') return { refresh: 'unchanged' };
  if (survey.alwaysStale) return full(survey.alwaysStale);
  if (tracked.get(id)?.version !== state.version) return full(`its table ${RESET_REASONS.unrecorded}`);

  let hasChanged = false;
  let whyFull = strategy.whyFull;
  for (const [input, { table, columns: now }] of survey.inputs) {
    const [before, record] = [state.inputs[input], tracked.get(input)];
    const label = tableLabel(table);
    if (!before || !record) return full(`${label} ${record ? RESET_REASONS.started : RESET_REASONS.unrecorded}`);
    const isKept = columnSignatures(now).slice(0, before.columns.length).join() === before.columns.join();
    const added = now.slice(before.columns.length);
    const isSeen = added.length > 0 && (strategy.plan?.seesEveryColumn ?? true);
    if (!isKept || isSeen || added.some(({ name }) => survey.names.has(folded(name))))
      return full(`${label} ${RESET_REASONS.retyped}`);
    hasChanged ||= record.version !== before.version;
    if (before.version < record.resetVersion || before.version > record.version)
      whyFull ??= `${label} ${record.resetReason}`;
  }
  if (strategy.plan && state.plan !== planHash(strategy.plan)) return full('the way that it is kept up has changed');
  return !hasChanged ? { refresh: 'unchanged' } : whyFull ? full(whyFull) : { refresh: 'incremental' };
}
