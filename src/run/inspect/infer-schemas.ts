import { traced } from '../../engine/frame/query.js';
import type { Relation } from '../../engine/frame/relation.js';
import { columnNamed, rootedAt } from '../../engine/frame/relation.js';
import type { ExplainedStage } from '../../models/explain.js';
import { placed, tableAt } from '../../models/model.js';
import { ident } from '../../sql/quote.js';
import { asRowsmithError, CodeError, DataError, QueryError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { adjustScope, currentScope } from '../../support/scope.js';
import { redact } from '../../support/secrets.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import type { TableChange } from '../../warehouse/load/predict-changes.js';
import { openWarehouse } from '../../warehouse/open.js';
import { checkedColumns } from '../execute/checks.js';
import type { Attempt } from '../execute/task-attempt.js';
import {
  type Compute,
  type External,
  type Load,
  type ModelAction,
  runsInWarehouse,
  storesTable,
} from '../graph/action.js';
import { entriesOf, mapOutput, type Output } from '../graph/output.js';
import { type InputName, type Pipeline, reach, type Step, stepNamed, stepsBehind } from '../graph/pipeline.js';
import type { RunContext } from '../graph/run-context.js';
import type { InputSource, Visit, Walk } from '../graph/walk.js';
import { inputsOf, readTable, takeStep } from '../graph/walk.js';
import type { Failure } from '../state/run-record.js';
import { RunStore } from '../state/run-store.js';
import { dryAttempt } from './dry-attempt.js';
import { type Outline, outlineName, withoutRows } from './saved-schema.js';
import { NotKnownAtPlanTime, PlannedTables } from './simulated-warehouse.js';

/**
 * Works out every step's columns without running the pipeline. Each step sees its inputs as columns without rows, so
 * the cost does not grow with the data or the length of a chain. Only local files and the warehouse's schema are read.
 */

export interface BoundStep {
  /** A load's tables, or what a sink is given. Undefined if unknown. */
  output?: Output;
  /** Why the output is unknown, or is the last run's. */
  note?: string;
  sql?: string;
  tables: TableChange[];
  warnings: string[];
  error?: Failure;
  /** How a model would be brought up to date once its inputs change, and why in full if so. */
  refresh?: { kind: 'view' | 'full' | 'incremental'; reason?: string };
  stages?: ExplainedStage[];
}

export interface BoundPipeline {
  steps: Map<string, BoundStep>;
  /** The tables of models that the project once had. */
  orphans: string[];
}

export async function bindPipeline(pipeline: Pipeline): Promise<BoundPipeline> {
  const binder = new Binder(pipeline);
  const { vars, directory } = pipeline;
  try {
    for (const step of pipeline.steps.values()) await adjustScope({ vars, directory }, () => binder.bind(step));
    return { steps: binder.bound, orphans: await binder.orphans() };
  } finally {
    await binder.release();
  }
}

const notRun = (): Error => new NotKnownAtPlanTime('a plan does not run it');

class Binder {
  readonly bound = new Map<string, BoundStep>();
  readonly #pipeline: Pipeline;
  readonly #store: RunStore;
  readonly #tables: PlannedTables;
  readonly #attempt: Attempt;
  readonly #walk: Walk;
  /** The SQL that stands for each input of the current step, and that input's name. */
  readonly #stubs = new Map<string, string>();

  constructor(pipeline: Pipeline) {
    this.#pipeline = pipeline;
    this.#store = new RunStore(pipeline.directory);
    const substitute = (relation: Relation, label: string): Relation => this.#stub(relation, label);
    this.#tables = new PlannedTables(openWarehouse(pipeline.warehouse), substitute);
    this.#attempt = dryAttempt(pipeline, (step, message) => this.bound.get(step)?.warnings.push(message), this.#tables);
    const outputOf = async ({ name }: Step): Promise<Output> => {
      const output = this.bound.get(name)?.output;
      if (output) return output;
      throw new NotKnownAtPlanTime(`the columns of ${name} are unknown`);
    };
    const source: InputSource = {
      outputOf,
      tableOf: (step, table) => outputOf(step).then(() => readTable(this.#tables, table)),
      faultOf: ({ name }) => (this.bound.get(name)?.note ? NotKnownAtPlanTime : DataError),
      substitute,
    };
    this.#walk = { ...this.#attempt.walk(new Map()), source };
  }

  async bind(step: Step): Promise<void> {
    const bound: BoundStep = { tables: [], warnings: [] };
    this.bound.set(step.name, bound);
    this.#stubs.clear();
    try {
      await takeStep(this.#walk, step, {
        compute: (action, visit) => this.#compute(action, visit, bound),
        stream: async (action, { context }) => {
          const hasRun = this.#store.recall(this.#pipeline.name, outlineName(step)) !== undefined;
          bound.output = hasRun && !action.watches ? undefined : await action.forecast?.(context);
          if (!bound.output) throw notRun();
        },
        sink: async (_, { inputs }) => {
          [bound.output] = await inputs();
        },
        load: (action, visit) => this.#load(action, visit, bound),
        model: (action) => this.#model(action, step, bound),
        external: (action) => this.#external(action, step, bound),
      });
    } catch (thrown) {
      currentScope().signal.throwIfAborted();
      const { code, message, hint, exitCode } = asRowsmithError(thrown);
      // A file may be missing only because a step that this one waits for has yet to make it.
      const isAwaited =
        !runsInWarehouse(step.action) && step.from.length === 0 && step.after.length > 0 && !step.action.reads?.length;
      if (thrown instanceof NotKnownAtPlanTime || isAwaited) await this.#recall(step, bound, message);
      else bound.error = { code, message, hint, exitCode };
    }
    const { writes } = step.action;
    if (writes && bound.tables.length === 0 && !runsInWarehouse(step.action))
      this.#tables.openSchemas.add(folded(writes.schema));
  }

  release(): Promise<void> {
    return this.#tables.release();
  }

  /** A project is known by its name, and by the name that its present models were last built under. */
  async orphans(): Promise<string[]> {
    const actions = [...this.#pipeline.steps.values()].map(({ action }) => action).filter(storesTable);
    if (actions.length === 0 || this.#pipeline.environment) return [];
    // The steps have reported a warehouse that cannot be read.
    const stored = await this.#tables.storedModels().catch(() => undefined);
    const labelOf = (table: TableName): string => folded(tableLabel(table));
    const filled = new Set(actions.map(({ writes }) => labelOf({ name: '', ...writes })));
    const states = [...(stored?.states.values() ?? [])];
    const projects = new Set([
      this.#pipeline.name,
      ...states.filter(({ table }) => filled.has(labelOf(table))).map(({ project }) => project),
    ]);
    const left = states.filter(
      ({ table, project }) =>
        projects.has(project) && !filled.has(labelOf(table)) && stored?.present.has(labelOf(table)),
    );
    return left.map(({ table }) => tableLabel(table)).sort();
  }

  async #model({ model, place, changesInputs }: ModelAction, step: Step, bound: BoundStep): Promise<void> {
    const { columns, inputs, exists, refresh, reason, stages } = await this.#tables
      .model(model)
      .catch((error: unknown) => {
        throw changesInputs && error instanceof QueryError
          ? new NotKnownAtPlanTime('it may need a column that its run adds')
          : placed(error, place);
      });
    const shape = { sql: '', key: [], extent: 'snapshot' } as const;
    const relation = traced(
      { ...shape, columns },
      model.query,
      (path) => {
        const label = tableLabel(tableAt(path, model.searchSchema));
        return rootedAt(label, { ...shape, columns: inputs.get(label) ?? [] });
      },
      this.#tables.dialect,
    );
    const table = tableLabel(model.table);
    bound.output = new Map([[table, relation]]);
    bound.sql = redact(model.query.text);
    bound.refresh = { kind: refresh, reason };
    bound.stages = stages;
    bound.tables.push({
      table,
      effect: exists ? 'refresh' : 'create',
      added: [],
      widened: [],
      hasUnseenChildren: false,
    });
    for (const name of checkedColumns(step.expect ?? {})) columnNamed(relation, name);
  }

  async #external(action: External, step: Step, bound: BoundStep): Promise<void> {
    const columns = await this.#tables.external(action);
    if (!action.writes || !columns) return;
    const relation = withoutRows({ columns, key: [], extent: 'snapshot' });
    bound.output = new Map([[tableLabel(action.writes), relation]]);
    for (const name of checkedColumns(step.expect ?? {})) columnNamed(relation, name);
  }

  async #compute(action: Compute, { inputs, context }: Visit, bound: BoundStep): Promise<void> {
    if (!action.lazy && !action.isSafeToPlan) throw notRun();
    bound.output = await this.#withoutRows(action, await inputs(), context);
    const [only] = entriesOf(bound.output);
    if (action.lazy && only)
      bound.sql = redact(
        [...this.#stubs].reduce((sql, [stub, name]) => sql.replaceAll(stub, () => `from ${name}`), only[1].sql),
      );
  }

  /** Code sees frames without rows, and is stopped if it asks for any, even if it catches that. */
  async #withoutRows(action: Compute, inputs: Output[], context: RunContext): Promise<Output> {
    if (action.lazy || inputs.length === 0) return action.run(inputs, context);
    let refusal: NotKnownAtPlanTime | undefined;
    const onRowsWanted = (): never => {
      refusal = new NotKnownAtPlanTime('its code needs rows');
      throw refusal;
    };
    const output = await adjustScope({ onRowsWanted }, () => action.run(inputs, context)).catch((error) => {
      throw refusal ?? (error instanceof CodeError ? new NotKnownAtPlanTime(`without rows, ${error.message}`) : error);
    });
    if (refusal) throw refusal;
    return output;
  }

  async #load(action: Load, { step, inputs }: Visit, bound: BoundStep): Promise<void> {
    const { schema, name } = action.writes;
    // Which table a load fills is known even when what it fills it with is not.
    if (name && step.from.some((input) => !this.bound.get(input.step)?.output))
      bound.tables.push((await this.#tables.load({ table: { schema, name }, columns: undefined })).change);
    const [given] = (await inputs()) as [Output];
    const isWatched = stepsBehind(this.#pipeline, step.name).some(
      ({ action }) => action.role === 'stream' && action.watches,
    );
    const input = isWatched ? await mapOutput(given, (relation) => ({ ...relation, marksDeletes: true })) : given;
    if (!action.forecast) throw notRun();
    const tables = new Map<string, Relation>();
    const withRows = (): Promise<Output | undefined> => this.#withRows(step.from[0] as InputName);
    for (const forecast of await action.forecast(input, withRows)) {
      const { columns, change } = await this.#tables.load(forecast);
      bound.tables.push(change);
      if (columns) tables.set(tableLabel(forecast.table), withoutRows({ columns, key: [], extent: 'snapshot' }));
    }
    if (tables.size > 0) bound.output = tables;
    else bound.note = 'its columns depend on rows that a plan does not fetch';
  }

  /** An input with its rows, if nothing but local files and SQL lies behind it. */
  async #withRows(input: InputName): Promise<Output | undefined> {
    const behind = reach([input.step], (name) => stepNamed(this.#pipeline, name).from.map(({ step }) => step));
    const isAtHand = ({ name, action, from }: Step): boolean =>
      action.role === 'compute' &&
      !this.bound.get(name)?.note &&
      !action.reads?.length &&
      (action.lazy || from.length === 0);
    if (![...behind].every((name) => isAtHand(stepNamed(this.#pipeline, name)))) return undefined;
    const outputOf = async (step: Step): Promise<Output> =>
      step.from.length === 0
        ? this.#walk.source.outputOf(step)
        : walk.as(step, async (context) => (step.action as Compute).run(await inputsOf(walk, step.from), context));
    const walk: Walk = { ...this.#walk, source: { ...this.#walk.source, outputOf, substitute: undefined } };
    return (await inputsOf(walk, [input]))[0];
  }

  #stub(relation: Relation, label: string): Relation {
    const stub = withoutRows(relation, label);
    this.#stubs.set(stub.sql, /^[\w.]+$/.test(label) ? label : ident(label));
    return stub;
  }

  /** The last run's columns. Their origins count only if nothing behind the step has changed since. */
  async #recall(step: Step, bound: BoundStep, reason: string): Promise<void> {
    const outline = this.#store.recall(this.#pipeline.name, outlineName(step)) as Outline | undefined;
    const [first] = outline?.outputs ?? [];
    bound.note = first ? `as of the last run, since ${reason}` : reason;
    if (!outline || !first) return;
    const isSame = outline.fingerprint === (await this.#attempt.job.fingerprints.of(step.name).catch(() => undefined));
    const originsOf = (origins: Relation['columns'][number]['origins']): typeof origins =>
      step.from.length === 0 ? [] : isSame ? origins : undefined;
    const relations = outline.outputs.map(({ name = '', columns, ...rest }): [string, Relation] => [
      name,
      withoutRows({
        ...rest,
        columns: columns.map(({ fields, ...column }) => ({
          ...column,
          origins: originsOf(column.origins),
          fields: isSame ? fields : undefined,
        })),
      }),
    ]);
    bound.output = first.name === undefined ? relations[0]?.[1] : new Map(relations);
  }
}
