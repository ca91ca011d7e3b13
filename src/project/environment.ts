import { queryHash } from '../models/analysis.js';
import { checkEnvironmentName, macrosIn, readingCopies, tableIn } from '../models/environments.js';
import type { Model } from '../models/model.js';
import { withVarsAsLiterals } from '../models/model.js';
import { storedModels } from '../models/predict.js';
import { checkPublished } from '../run/execute/check-subjects.js';
import type { Expectations } from '../run/execute/checks.js';
import { parseColumnPath } from '../run/execute/checks.js';
import { checksHash } from '../run/execute/run-model.js';
import type { ModelAction, Sink } from '../run/graph/action.js';
import type { Pipeline, Step } from '../run/graph/pipeline.js';
import { folded } from '../support/names.js';
import { adjustScope } from '../support/scope.js';
import type { TableName } from '../warehouse/interface.js';
import { tableLabel } from '../warehouse/interface.js';
import { dialectOf, openWarehouse } from '../warehouse/open.js';
import { tableId } from '../warehouse/table-id.js';

/** A pipeline as an environment sees it: the models that differ from production's, and those after them, build copies. */

const labelOf = (table: TableName): string => folded(tableLabel(table));

/** The tables of those models. */
async function tablesToCopy({ steps, vars, timeZone, warehouse: location }: Pipeline): Promise<Set<string>> {
  const warehouse = openWarehouse(location);
  const { dialect } = warehouse;
  const { states, present } = await warehouse.rehearse(storedModels).finally(() => warehouse.release());
  const copied = new Set<string>();
  for (const { action, expect } of steps.values()) {
    if (action.role !== 'model') continue;
    const { model, reads = [] } = action;
    const state = present.has(labelOf(model.table)) ? states.get(tableId(model.table, dialect)) : undefined;
    const isSame =
      state?.query === adjustScope({ timeZone }, () => queryHash(model, dialect)) &&
      state.checks === (expect ? checksHash(expect, vars) : '') &&
      (state.rows === undefined) === (model.materialize === 'view');
    if (!isSame || reads.some((table) => copied.has(labelOf(table)))) copied.add(labelOf(model.table));
  }
  return copied;
}

/** The models that an environment should have a copy of, and that it has not built as they now stand. */
export async function unbuiltModels({ steps, timeZone, warehouse: location }: Pipeline): Promise<string[]> {
  const warehouse = openWarehouse(location);
  const { dialect } = warehouse;
  const { states, present } = await warehouse.rehearse(storedModels).finally(() => warehouse.release());
  const isBuilt = (model: Model): boolean =>
    present.has(labelOf(model.table)) &&
    states.get(tableId(model.table, dialect))?.query === adjustScope({ timeZone }, () => queryHash(model, dialect));
  return [...steps.values()]
    .filter(({ action }) => action.role === 'model' && action.model.environment && !isBuilt(action.model))
    .map(({ name }) => name);
}

export async function inEnvironment(pipeline: Pipeline, name: string): Promise<Pipeline> {
  checkEnvironmentName(name);
  const [copied, dialect] = [await tablesToCopy(pipeline), dialectOf(pipeline.warehouse)];
  const project = `${pipeline.name}@${name}`;
  const moved = (table: TableName): TableName => (copied.has(labelOf(table)) ? tableIn(name, table) : table);
  const [macros = []] = [...pipeline.steps.values()].flatMap(({ action }) =>
    action.role === 'model' ? [action.model.macros] : [],
  );
  const own = macrosIn(name, macros, copied, dialect);
  const rewritten = (sql: string, searchSchema?: string): Promise<string> =>
    readingCopies(own.calling(sql), name, copied, dialect, searchSchema);

  const movedChecks = async (expect: Expectations): Promise<Expectations> => ({
    ...expect,
    conditions: expect.conditions?.map(own.calling),
    empty: await Promise.all(
      (expect.empty ?? []).map((sql) => rewritten(withVarsAsLiterals(sql, pipeline.vars, dialect))),
    ),
    relationships: Object.fromEntries(
      Object.entries(expect.relationships ?? {}).map(([column, target]) => {
        const path = parseColumnPath(target);
        return [column, `${tableLabel(moved(path.table))}.${path.column}`];
      }),
    ),
    warn: expect.warn && (await movedChecks(expect.warn)),
  });

  const copyOf = async (step: Step, action: ModelAction): Promise<Step> => {
    const { table, query, searchSchema } = action.model;
    const model: Model = {
      ...action.model,
      table: moved(table),
      query: await dialect.parse(await rewritten(query.text, searchSchema)),
      refresh: 'auto',
      projectTables: undefined,
      grants: undefined,
      macros: own.macros,
      project,
      environment: { name, production: table, key: [step.expect?.unique?.[0] ?? []].flat() },
      // These name production's tables, and `around` may change them.
      afterBuild: undefined,
    };
    const copy = { ...action, model, writes: model.table, reads: action.reads?.map(moved), around: undefined };
    return { ...step, action: copy, schedule: undefined, expect: step.expect && (await movedChecks(step.expect)) };
  };

  const copies = new Map<string, Step>();
  for (const step of pipeline.steps.values()) {
    const { action, checksOf, options } = step;
    const checked = checksOf === undefined ? undefined : copies.get(checksOf);
    if (action.role === 'model' && copied.has(labelOf(action.writes)))
      copies.set(step.name, await copyOf(step, action));
    else if (action.role === 'sink' && checked?.action.role === 'model') {
      const [{ model }, checks] = [checked.action, await movedChecks(options as Expectations)];
      const deliver: Sink['deliver'] = (_, { warehouse }) =>
        checkPublished(warehouse, checked.name, model, checks).then(() => ({}));
      copies.set(step.name, { ...step, action: { ...action, deliver } });
    }
  }
  return {
    ...pipeline,
    name: project,
    steps: new Map([...pipeline.steps, ...copies]),
    environment: { name, steps: new Set(copies.keys()) },
    source: { ...pipeline.source, env: name },
  };
}
