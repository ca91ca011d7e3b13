import { adjustScope, currentScope } from '../../support/scope.js';

/**
 * Runs jobs concurrently, and reports as if they had run in order: warnings come in that order, and the first failure
 * in it is the one thrown. No job is left running.
 */
export async function inOrderedParallel<T>(jobs: readonly (() => Promise<T>)[]): Promise<T[]> {
  const { warn } = currentScope();
  const started = jobs.map((job) => {
    const warnings: string[] = [];
    return { warnings, result: adjustScope({ warn: (message) => warnings.push(message) }, job) };
  });
  await Promise.allSettled(started.map(({ result }) => result));
  const results: T[] = [];
  for (const { warnings, result } of started) {
    for (const warning of warnings) warn(warning);
    results.push(await result);
  }
  return results;
}
