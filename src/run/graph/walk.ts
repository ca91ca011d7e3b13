import type { Relation } from '../../engine/frame/relation.js';
import { materialize, rootedAt } from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { adjustScope } from '../../support/scope.js';
import type { TableName, TableRequest, Warehouse } from '../../warehouse/interface.js';
import type { Action, Compute } from './action.js';
import { storesTable } from './action.js';
import type { Output } from './output.js';
import { isSeveral, mapOutput } from './output.js';
import type { InputName, Pipeline, Step } from './pipeline.js';
import { inputLabel, stepNamed } from './pipeline.js';
import type { RunContext } from './run-context.js';

/**
 * The one way to take a step. `run`, `plan` and `show` differ only in where a step's inputs come from, and in what
 * they do with each role.
 */

export interface Visit {
  step: Step;
  context: RunContext;
  /** Fetches its inputs, in order. */
  inputs(): Promise<Output[]>;
}

/** A new role must be handled by everything that walks the graph, or that does not compile. */
export type RoleHandlers<Result> = {
  [Role in Action['role']]: (action: Extract<Action, { role: Role }>, visit: Visit) => Promise<Result>;
};

export interface InputSource {
  /** The rows of a step that stores no table. */
  outputOf(step: Step): Promise<Output>;
  /** The rows of a table that `step` stores. */
  tableOf(step: Step, table: TableRequest): Promise<Relation>;
  /** The error for a named output that `step` does not have; a `DataError` unless set. */
  faultOf?(step: Step): typeof DataError;
  /** Stands in for an input's rows, as a plan does with none. */
  substitute?(relation: Relation, label: string): Relation;
}

export interface Walk {
  pipeline: Pipeline;
  source: InputSource;
  /** Runs part of a step, with its context. */
  as<T>(step: Step, work: (context: RunContext) => Promise<T>): Promise<T>;
}

export function takeStep<Result>(walk: Walk, step: Step, handlers: RoleHandlers<Result>): Promise<Result> {
  return walk.as(step, (context) => {
    const [{ action }, { timeZone }] = [step, walk.pipeline];
    // A stored input is narrowed in UTC, where a condition of the step's could mean other rows.
    const needOf = action.role === 'compute' && !(timeZone && action.isZoned) ? action.needOf : undefined;
    const visit = { step, context, inputs: () => inputsOf(walk, step.from, needOf) };
    switch (action.role) {
      case 'compute':
        return handlers.compute(action, visit);
      case 'stream':
        return handlers.stream(action, visit);
      case 'sink':
        return adjustScope(action.isZoned ? { timeZone } : {}, () => handlers.sink(action, visit));
      case 'load':
        return handlers.load(action, visit);
      case 'model':
        return adjustScope({ timeZone }, () => handlers.model(action, visit));
      case 'external':
        return adjustScope({ timeZone }, () => handlers.external(action, visit));
      default:
        return action satisfies never;
    }
  });
}

/** Runs `compute` in the project's zone if the step asks for that. Its inputs and its readers stay in UTC. */
export async function inZoneOf(
  { timeZone }: Pipeline,
  action: Compute,
  inputs: Output[],
  compute: (inputs: Output[]) => Promise<Output>,
): Promise<Output> {
  if (!timeZone || !action.isZoned) return compute(inputs);
  const stored = await Promise.all(inputs.map((input) => mapOutput(input, materialize)));
  return adjustScope({ timeZone }, async () => mapOutput(await compute(stored), materialize));
}

/** The table that an input stands for, if its step stores one. */
export function storedTable(pipeline: Pipeline, { step, output }: InputName): TableName | undefined {
  const { action } = stepNamed(pipeline, step);
  // An external step often has its schema's name, and does not hide that.
  if (action.role === 'external' && output !== undefined) return { schema: step, name: output };
  return storesTable(action) ? { schema: action.writes.schema, name: output ?? action.writes.name ?? '' } : undefined;
}

export async function inputsOf(
  { pipeline, source }: Omit<Walk, 'as'>,
  from: readonly InputName[],
  needOf?: Compute['needOf'],
): Promise<Output[]> {
  const inputs: Output[] = [];
  for (const [index, input] of from.entries()) {
    const [step, table] = [stepNamed(pipeline, input.step), storedTable(pipeline, input)];
    const output = table
      ? await source.tableOf(step, { ...table, need: needOf?.(index) })
      : chosen(await source.outputOf(step), step, input, source);
    inputs.push(
      await mapOutput(output, (relation, name) => {
        const label = inputLabel({ output: name, ...input });
        return rootedAt(label, source.substitute?.(relation, label) ?? relation);
      }),
    );
  }
  return inputs;
}

function chosen(whole: Output, step: Step, { output }: InputName, source: InputSource): Output {
  if (output === undefined) return whole;
  const named = isSeveral(whole) ? whole.get(output) : undefined;
  if (named) return named;
  const hint = isSeveral(whole) ? suggest(output, whole.keys()) : `It has just one, which is read as ${step.name}.`;
  throw new (source.faultOf?.(step) ?? DataError)(`step "${step.name}" has no output "${output}"`, { hint });
}

export const readTable = (warehouse: Warehouse, table: TableRequest): Promise<Relation> =>
  warehouse.query([table], async ([relation]) => relation as Relation);
