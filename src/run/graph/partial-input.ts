import { parseExpression } from '../../engine/duckdb/parse.js';
import { WHOLE_ROW_DISTINCT, wholeInputCall } from '../../sql/partial-input.js';
import { ConfigError } from '../../support/errors.js';
import type { Pipeline, Step } from './pipeline.js';
import { stepsFedBy } from './pipeline.js';

/** A source with a position gives only new rows, a batch at a time. These are the rules for steps that need all of them. */

const QUERY_THE_TABLE = 'Load the rows as they come, and run this on the stored table, as schema.table.';

/** The load or file after `step` in which its result would take the place of an earlier one. */
function overwriterAfter(pipeline: Pipeline, step: Step, operation: string): Step | undefined {
  return stepsFedBy(pipeline, step.name).find(({ action }) =>
    action.role === 'load'
      ? action.overwrites && operation !== WHOLE_ROW_DISTINCT
      : action.role === 'sink' && action.replaces && operation !== WHOLE_ROW_DISTINCT,
  );
}

export function partialResultError(step: string, operation: string, sink: string): ConfigError {
  return new ConfigError(
    `"${step}" gets only new rows, but ${operation} needs all of them, so "${sink}" would put a partial result in place of the whole`,
    { hint: `${QUERY_THE_TABLE} If a result for each batch is what you mean, give "${step}" per_batch: true.` },
  );
}

/** Throws if the partial result of `operation` would replace or merge. Otherwise returns a warning, if it needs one. */
export function judgePartialResult(pipeline: Pipeline, step: Step, operation: string): string | undefined {
  if (step.perBatch) return undefined;
  const overwriter = overwriterAfter(pipeline, step, operation);
  if (overwriter) throw partialResultError(step.name, operation, overwriter.name);
  const ends = stepsFedBy(pipeline, step.name).filter(({ action }) => action.role !== 'compute');
  const isMergedAway = ends.length > 0 && ends.every(({ action }) => action.role === 'load' && action.overwrites);
  if (operation === WHOLE_ROW_DISTINCT && isMergedAway) return undefined;
  return `${operation} sees only the rows that are new in this run. ${QUERY_THE_TABLE} Or say per_batch: true.`;
}

/** What each step is known to do, before any run, to rows from `sources` that is not row-wise. */
function wholeInputSteps(pipeline: Pipeline, sources: readonly Step[]): Map<Step, string> {
  const fed = [...new Set(sources.flatMap(({ name }) => stepsFedBy(pipeline, name)))];
  const partial = new Set([...sources, ...fed.filter(({ action }) => action.role !== 'load')].map(({ name }) => name));
  return new Map(
    fed.flatMap((step): [Step, string][] => {
      const isPartial = step.from.map((input) => partial.has(input.step));
      const operation = step.action.role === 'compute' && step.action.wholeInputOperation?.(isPartial);
      return operation ? [[step, operation]] : [];
    }),
  );
}

/** Refuses, before anything runs, what is sure to store a partial result. */
export function refusePartialResults(pipeline: Pipeline, steps: readonly Step[]): void {
  const sources = steps.filter(({ action }) => action.role === 'stream' && action.givesOnlyNewRows);
  for (const [step, operation] of wholeInputSteps(pipeline, sources)) judgePartialResult(pipeline, step, operation);
}

/** Whether a stream must give all that it has as one batch, so that no result depends on where batches end. */
export async function needsOneBatch(pipeline: Pipeline, steps: readonly Step[]): Promise<boolean> {
  const streams = steps.filter(({ action }) => action.role === 'stream');
  if (streams.length > 1 || [...wholeInputSteps(pipeline, streams).keys()].some((step) => !step.perBatch)) return true;
  for (const { action, from, expect, perBatch } of steps) {
    if (action.role === 'sink' && action.replaces) return true;
    if (perBatch) continue;
    const streamed = from.filter((input) => steps.some((step) => step.name === input.step));
    if (action.role === 'compute' && streamed.length > 1) return true;
    const checks = [expect, expect?.warn].filter((some) => some !== undefined);
    if (checks.some(({ rowCount, unique, empty, fresh }) => rowCount !== undefined || unique || empty || fresh))
      return true;
    for (const condition of checks.flatMap(({ conditions = [] }) => conditions))
      if (wholeInputCall((await parseExpression(condition)).syntax)) return true;
  }
  return false;
}
