import { resolve } from 'node:path';
import { scratchPath } from '../engine/duckdb/scratch.js';
import { Frame } from '../engine/frame/frame.js';
import type { Row } from '../engine/frame/rows.js';
import { compileProject, draftOf } from '../project/compile.js';
import type { Plugin } from '../project/option-types.js';
import { executePipeline } from '../run/execute/run-pipeline.js';
import { RunStore } from '../run/state/run-store.js';
import { type Block, exporter, isBlock, loader, stepContext } from '../steps/code/define.js';
import { adjustScope, type Scalar, withScope } from '../support/scope.js';
import { filterRows } from '../transform/field-map/apply.js';
import type { EntityTransformer } from '../transform/field-map/context.js';
import { TransformContext } from '../transform/field-map/context.js';
import type { EntityMapping } from '../transform/field-map/mapping.js';
import { RunFailedError, type StepDefinition } from './pipeline.js';
import { kinds } from './step-kinds.js';

/** One input of the step under test: rows, or a frame. */
export type TestInput = readonly object[] | Frame<object>;

/** What a project would give the step under test. */
export interface TestOptions {
  vars?: Record<string, Scalar>;
  /** Where the step's relative paths start; the working directory unless set. */
  directory?: string;
}

/** What the step or transformer under test gave. */
export interface TestResult {
  /** The step's rows; none if it is a sink or has several outputs. */
  rows: Row[];
  /** Each column's type. */
  types: Record<string, string>;
  /** The rows of each output, for a step that has several. */
  outputs: Record<string, Row[]>;
  warnings: string[];
}

const SUBJECT = 'step_under_test';

/**
 * Runs one step, or one code block, on a few rows. It needs no project and leaves nothing behind.
 * Inputs are a list, or are named as a `sql` step refers to them.
 *
 * @example
 * import { runStep } from 'rowsmith/testing';
 *
 * const { rows } = await runStep({ sql: 'select id from loans where fine > 0' }, { loans: [{ id: 1, fine: 0.5 }] });
 */
export function runStep<const Given extends readonly (Plugin | string)[] = []>(
  step: StepDefinition<NoInfer<Given[number]>> | Block,
  inputs: readonly TestInput[] | Record<string, TestInput> = [],
  options: TestOptions & { plugins?: Given } = {},
): Promise<TestResult> {
  const result: TestResult = { rows: [], types: {}, outputs: {}, warnings: [] };
  const named = Object.entries(inputs).map(
    ([name, rows]) => [Array.isArray(inputs) ? `input_${Number(name) + 1}` : name, rows] as const,
  );
  const definition = isBlock(step) ? { code: step } : step;
  const steps = {
    ...Object.fromEntries(
      named.map(([name, rows]) => [
        name,
        { code: loader(() => (rows instanceof Frame ? rows : Frame.fromRows(rows))) },
      ]),
    ),
    [SUBJECT]: 'sql' in definition ? definition : { from: named.map(([name]) => name), ...definition },
  };
  const collect = exporter(async (frame: Frame) => {
    const { output } = stepContext();
    if (output !== undefined) result.outputs[output] = await frame.toRows();
    else Object.assign(result, await contentsOf(frame));
  });

  return withScope({}, async () => {
    const folder = scratchPath();
    const overrides = { vars: options.vars, warehouse: resolve(folder, 'warehouse.duckdb') };
    const compile = (all: object): ReturnType<typeof compileProject> =>
      compileProject(
        draftOf({ plugins: options.plugins, steps: all }, resolve(options.directory ?? '.')),
        kinds,
        overrides,
      );
    const alone = await compile(steps);
    const givesRows = alone.steps.get(SUBJECT)?.action.role !== 'sink';
    const pipeline = givesRows ? await compile({ ...steps, collected: { code: collect, from: SUBJECT } }) : alone;
    const run = await executePipeline(pipeline, { store: new RunStore(folder) });
    if (run.status !== 'done') throw new RunFailedError(run);
    return { ...result, warnings: Object.values(run.steps).flatMap(({ warnings }) => warnings) };
  });
}

/**
 * Runs an entity's transformer on a few rows, after the mapping's row filters, as a mapping would.
 *
 * @example
 * import { DefaultTransformer } from 'rowsmith';
 * import { runTransformer } from 'rowsmith/testing';
 *
 * const mapping = { source_files: { courses: 'courses.csv' }, field_map: { 'Course ID': 'code' } };
 * const { rows } = await runTransformer(new DefaultTransformer(), [{ Code: 'SCI10' }], mapping);
 */
export async function runTransformer(
  transformer: EntityTransformer,
  input: TestInput,
  mapping: EntityMapping,
  context: TransformContext = new TransformContext(),
): Promise<TestResult> {
  const warnings: string[] = [];
  // No scope of its own: the context's frames may serve the next test too, so their rows must outlast this one.
  return adjustScope({ warn: (message) => warnings.push(message) }, async () => {
    const given = await (input instanceof Frame ? input : Frame.fromRows(input)).relation();
    const kept = Frame.of(filterRows(given, mapping.row_filters, 'the entity'));
    const output = await transformer.transform(kept, mapping, context);
    return { ...(await contentsOf(output)), outputs: {}, warnings };
  });
}

async function contentsOf(frame: Frame): Promise<Pick<TestResult, 'rows' | 'types'>> {
  const { columns } = await frame.schema();
  return { rows: await frame.toRows(), types: Object.fromEntries(columns.map(({ name, type }) => [name, type])) };
}
