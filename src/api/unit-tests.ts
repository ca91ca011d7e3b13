import type { Selection } from '../run/graph/selectors.js';
import { runUnitTests, type UnitTestResult } from '../unit-tests/run.js';
import { inOwnCall, type ProjectOptions, pipelineOf } from './call.js';
import type { PluginList, WithPlugins } from './pipeline.js';

/** The flags of `rowsmith test`. A selector may also be the name of a test. */
export interface TestOptions extends Omit<ProjectOptions, 'env'>, Selection {}

/**
 * Runs the unit tests in a project's `tests` folder, as `rowsmith test --json` prints them. One that fails is a result
 * like any other.
 *
 * @example
 * const failed = (await testPipeline('.')).filter(({ status }) => status !== 'passed');
 */
export function testPipeline<const Given extends PluginList = []>(
  project: WithPlugins<Given> | string,
  options: TestOptions = {},
): Promise<UnitTestResult[]> {
  return inOwnCall(options, ['select', 'exclude'], () =>
    runUnitTests((vars) => pipelineOf(project, { ...options, vars: { ...options.vars, ...vars } }), options),
  );
}
