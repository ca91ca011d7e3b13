import { adjustScope, currentScope } from '../../support/scope.js';

/**
 * Runs jobs side by side, and tells of them as if they had run in turn: their warnings come in order, and the failure
 * that is reported is the first in that order. None is left running.
 */
export async function sideBySide<T>(jobs: readonly (() => Promise<T>)[]): Promise<T[]> {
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
