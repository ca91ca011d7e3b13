import { type Relation, rootedAt } from '../../engine/frame/relation.js';
import { ident } from '../../engine/sql/quote.js';
import { asRowsmithError, CodeError, DataError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { adjustScope, currentScope } from '../../support/scope.js';
import { redact } from '../../support/secrets.js';
import { tableLabel } from '../../warehouse/interface.js';
import type { TableChange } from '../../warehouse/load/predict-changes.js';
import { openWarehouse } from '../../warehouse/open.js';
import { judgePartialResult } from '../graph/partial-input.js';
import { type InputName, inputLabel, type Pipeline, type Step, stepNamed } from '../graph/pipeline.js';
import {
  type Compute,
  entriesOf,
  isSeveral,
  type Load,
  mapOutput,
  type Output,
  type RunContext,
} from '../graph/step-kind.js';
import { Fingerprints } from '../state/fingerprint.js';
import { RememberedSchemas } from '../state/remembered-schemas.js';
import type { Failure } from '../state/run-record.js';
import { RunStore } from '../state/run-store.js';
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
}

export async function bindPipeline(pipeline: Pipeline): Promise<Map<string, BoundStep>> {
  const binder = new Binder(pipeline);
  const { vars, directory } = pipeline;
  for (const step of pipeline.steps.values()) await adjustScope({ vars, directory }, () => binder.bind(step));
  return binder.bound;
}

class Binder {
  readonly bound = new Map<string, BoundStep>();
  readonly #pipeline: Pipeline;
  readonly #store: RunStore;
  readonly #fingerprints: Fingerprints;
  readonly #tables: PlannedTables;
  readonly #schemas: RememberedSchemas;
  /** The SQL that stands for each input of the current step, and that input's name. */
  readonly #stubs = new Map<string, string>();

  constructor(pipeline: Pipeline) {
    this.#pipeline = pipeline;
    this.#store = new RunStore(pipeline.directory);
    this.#fingerprints = new Fingerprints(pipeline);
    this.#tables = new PlannedTables(openWarehouse(pipeline.warehouse), (relation, label) =>
      this.#stub(relation, label),
    );
    this.#schemas = new RememberedSchemas(pipeline, this.#tables, (step) => this.#store.recall(pipeline.name, step));
  }

  async bind(step: Step): Promise<void> {
    const bound: BoundStep = { tables: [], warnings: [] };
    const warn = (message: string): void => {
      if (!bound.warnings.includes(message)) bound.warnings.push(message);
    };
    this.#stubs.clear();
    try {
      const onWholeInput = (operation: string): void => {
        const warning = judgePartialResult(this.#pipeline, step, operation);
        if (warning) warn(warning);
      };
      await adjustScope({ warn, onWholeInput }, () => this.#work(step, bound));
    } catch (thrown) {
      currentScope().signal.throwIfAborted();
      const { message, hint, exitCode } = asRowsmithError(thrown);
      // A file may be missing only because a step that this one waits for has yet to make it.
      const isAwaited = step.from.length === 0 && step.after.length > 0 && !step.action.reads?.length;
      if (thrown instanceof NotKnownAtPlanTime || isAwaited) await this.#recall(step, bound, message);
      else bound.error = { message, hint, exitCode };
    }
    const { writes } = step.action;
    if (writes && bound.tables.length === 0) this.#tables.openSchemas.add(folded(writes.schema));
    this.bound.set(step.name, bound);
  }

  async #work(step: Step, bound: BoundStep): Promise<void> {
    const { action } = step;
    if (action.role === 'stream' || (action.role === 'compute' && !action.lazy && !action.isSafeToPlan))
      throw new NotKnownAtPlanTime('a plan does not run it');
    const { schema = '', name: table } = action.writes ?? {};
    // Which table a load fills is known even when what it fills it with is not.
    if (action.role === 'load' && table && step.from.some((input) => !this.bound.get(input.step)?.output))
      bound.tables.push((await this.#tables.load({ table: { schema, name: table }, columns: undefined })).change);
    const inputs = await Promise.all(
      step.from.map((input) => this.#input(input, (name) => this.bound.get(name)?.output)),
    );
    if (action.role === 'load') return this.#load(step, action, inputs[0] as Output, bound);
    if (action.role === 'sink') {
      bound.output = inputs[0];
      return;
    }
    bound.output = await this.#compute(step, action, inputs);
    const [only] = entriesOf(bound.output);
    if (action.lazy && only)
      bound.sql = redact(
        [...this.#stubs].reduce((sql, [stub, name]) => sql.replaceAll(stub, () => `from ${name}`), only[1].sql),
      );
  }

  /** Code sees frames without rows, and is stopped if it asks for any, even if it catches that. */
  async #compute(step: Step, action: Compute, inputs: Output[]): Promise<Output> {
    if (action.lazy || inputs.length === 0) return action.run(inputs, this.#context(step));
    let refusal: NotKnownAtPlanTime | undefined;
    const onRowsWanted = (): never => {
      refusal = new NotKnownAtPlanTime('its code needs rows');
      throw refusal;
    };
    const output = await adjustScope({ onRowsWanted }, () => action.run(inputs, this.#context(step))).catch((error) => {
      throw refusal ?? (error instanceof CodeError ? new NotKnownAtPlanTime(`without rows, ${error.message}`) : error);
    });
    if (refusal) throw refusal;
    return output;
  }

  async #load(step: Step, action: Load, input: Output, bound: BoundStep): Promise<void> {
    if (!action.forecast) throw new NotKnownAtPlanTime('a plan does not run it');
    const tables = new Map<string, Relation>();
    const withRows = (): Promise<Output | undefined> => this.#whole(step.from[0] as InputName);
    for (const forecast of await action.forecast(input, withRows)) {
      const { columns, change } = await this.#tables.load(forecast);
      bound.tables.push(change);
      if (columns) tables.set(tableLabel(forecast.table), withoutRows({ columns, key: [], extent: 'snapshot' }));
    }
    if (tables.size > 0) bound.output = tables;
    else bound.note = 'its columns depend on rows that a plan does not fetch';
  }

  /** An input with its rows, if nothing but local files and SQL lies behind it. */
  async #whole(input: InputName): Promise<Output | undefined> {
    const step = stepNamed(this.#pipeline, input.step);
    const { action } = step;
    const { output, note } = this.bound.get(step.name) ?? {};
    if (action.role !== 'compute' || note || action.reads?.length || (!action.lazy && step.from.length > 0))
      return undefined;
    const inputs: Output[] = [];
    for (const earlier of step.from) {
      const whole = await this.#whole(earlier);
      if (!whole) return undefined;
      inputs.push(whole);
    }
    const whole = inputs.length > 0 ? await action.run(inputs, this.#context(step)) : output;
    return this.#input(input, () => whole, false);
  }

  async #input(input: InputName, outputOf: (step: string) => Output | undefined, isStub = true): Promise<Output> {
    const { action } = stepNamed(this.#pipeline, input.step);
    const whole = outputOf(input.step);
    if (!whole) throw new NotKnownAtPlanTime(`the columns of ${input.step} are unknown`);
    if (action.role === 'load' && action.writes) {
      const table = { schema: action.writes.schema, name: input.output ?? action.writes.name ?? '' };
      return this.#tables.query([table], async ([relation]) => relation as Relation);
    }
    const output = input.output === undefined ? whole : isSeveral(whole) ? whole.get(input.output) : undefined;
    if (!output) {
      const Fault = this.bound.get(input.step)?.note ? NotKnownAtPlanTime : DataError;
      const hint = suggest(`${input.output}`, isSeveral(whole) ? whole.keys() : []);
      throw new Fault(`step "${input.step}" has no output "${input.output}"`, { hint });
    }
    return mapOutput(output, (relation, name) => {
      const label = inputLabel({ output: name, ...input });
      return rootedAt(label, isStub ? this.#stub(relation, label) : relation);
    });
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
    const isSame = outline.fingerprint === (await this.#fingerprints.of(step.name).catch(() => undefined));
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

  #context(step: Step): RunContext {
    let rejects = 0;
    return {
      runId: 'plan',
      startedAt: new Date().toISOString(),
      isRetry: false,
      fullRefresh: false,
      force: false,
      warehouse: this.#tables,
      log: { info: () => {}, warn: currentScope().warn },
      progress: () => {},
      reject: () => ++rejects,
      rejectedUpstream: 0,
      isFirst: () => true,
      noteEmptyFile: () => {},
      emptyFiles: [],
      recall: () => this.#schemas.recall(step.name),
      remember: () => {},
      task: async (_name, _args, work) => currentScope().onRowsWanted?.() ?? work(),
    };
  }
}
