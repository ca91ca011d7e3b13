import type { Pipeline } from '../run/graph/pipeline.js';
import type { Selection } from '../run/graph/selectors.js';
import { findTarget, matching } from '../run/graph/selectors.js';
import { bindPipeline } from '../run/inspect/infer-schemas.js';
import { asRowsmithError, ConfigError, explain } from '../support/errors.js';
import type { Scalar } from '../support/scope.js';
import { currentScope, withScope } from '../support/scope.js';
import { openWarehouse } from '../warehouse/open.js';
import type { RowDiff } from './compare.js';
import { compareWith } from './compare.js';
import { readWritten } from './fixtures.js';
import type { UnitTest } from './read.js';
import { readUnitTests } from './read.js';
import type { Bench } from './trial.js';
import { Trial } from './trial.js';

/** How one unit test went. */
export interface UnitTestResult extends Partial<RowDiff> {
  name: string;
  file: string;
  step: string;
  status: 'passed' | 'failed' | 'error';
  seconds: number;
  /** Why the test could not be run. */
  error?: string;
}

/** A selector may also be the name of a test. */
function chosenTests(pipeline: Pipeline, { select = [], exclude = [] }: Selection): UnitTest[] {
  const all = readUnitTests(pipeline.directory);
  const matchedBy = (selectors: readonly string[]): UnitTest[] => {
    if (selectors.length === 0) return [];
    const steps = matching(
      pipeline,
      selectors.filter((selector) => !all.some(({ name }) => name === selector)),
    );
    return all.filter(({ name, step }) => selectors.includes(name) || steps.has(findTarget(pipeline, step).step));
  };
  const excluded = matchedBy(exclude);
  const chosen = (select.length > 0 ? matchedBy(select) : all).filter((test) => !excluded.includes(test));
  if (chosen.length > 0) return chosen;
  throw new ConfigError(all.length > 0 ? 'the selected steps have no tests' : 'there are no tests', {
    hint: 'Write one in tests/NAME.yaml.',
  });
}

/** `load` reads the project with more vars. */
export async function runUnitTests(
  load: (vars?: Record<string, Scalar>) => Promise<Pipeline>,
  selection: Selection,
): Promise<UnitTestResult[]> {
  const project = await load();
  const warehouse = openWarehouse(project.warehouse);
  const benches = new Map<string, Promise<Bench>>();
  const benchFor = ({ vars }: UnitTest): Promise<Bench> => {
    const key = JSON.stringify(vars ?? {});
    const prepare = async (): Promise<Bench> => {
      const pipeline = vars ? await load(vars) : project;
      return { pipeline, warehouse, bound: await bindPipeline(pipeline) };
    };
    if (!benches.has(key)) benches.set(key, prepare());
    return benches.get(key) as Promise<Bench>;
  };
  const outcomeOf = async (test: UnitTest): Promise<Omit<UnitTestResult, 'name' | 'file' | 'step' | 'seconds'>> => {
    try {
      const bench = await benchFor(test);
      const { vars, directory } = bench.pipeline;
      const diff = await withScope({ vars, directory }, async () =>
        compareWith(
          await readWritten(test.want, test.folders, false),
          await new Trial(bench, test).rows(),
          test.ordered ?? false,
        ),
      );
      return diff.missing.length + diff.unexpected.length === 0 ? { status: 'passed' } : { status: 'failed', ...diff };
    } catch (error) {
      currentScope().signal.throwIfAborted();
      return { status: 'error', error: explain(asRowsmithError(error)) };
    }
  };

  const results: UnitTestResult[] = [];
  try {
    for (const test of chosenTests(project, selection)) {
      const [{ name, file, step }, started] = [test, performance.now()];
      results.push({ name, file, step, ...(await outcomeOf(test)), seconds: (performance.now() - started) / 1000 });
    }
  } finally {
    await warehouse.release();
  }
  return results;
}
