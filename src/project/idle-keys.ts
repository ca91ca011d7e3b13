import type { Pipeline } from '../run/graph/pipeline.js';
import { stepsFedBy } from '../run/graph/pipeline.js';
import type { Problems } from './problems.js';

/** Refuses a common key, such as `expect` or `checkpoint`, on a step where it would have no effect. */
export function refuseIdleKeys(steps: Pipeline['steps'], problems: Problems): void {
  const sources = [...steps.values()].filter(({ action }) => action.role === 'stream');
  const streamed = new Set(sources.flatMap((source) => [source, ...stepsFedBy({ steps }, source.name)]));
  for (const step of steps.values()) {
    const { action, from, options } = step;
    const refuse = (key: string, reason: string, hint = 'Remove it.'): void =>
      problems.add(['steps', step.name, key], `${problems.draft.spell(key)} would have no effect: ${reason}`, {
        atKey: true,
        hint,
      });
    if (step.expect && action.role === 'sink' && from.length === 0)
      refuse(
        Object.keys(step.expect).join() === 'warn' ? 'warn' : 'expect',
        'the step has no rows of its own to check',
        'Put it on a step that reads the result.',
      );
    if (step.expect && action.role === 'external' && !action.writes)
      refuse(
        ['warn', 'fresh'].find((key) => Object.keys(step.expect ?? {}).join() === key) ?? 'expect',
        'the step stands for several tables',
        'Give the table a step of its own.',
      );
    if (step.checkpoint && streamed.has(step))
      refuse('checkpoint', "an incremental source's rows commit with its position, from which a retry goes on");
    else if (step.checkpoint && action.role !== 'compute') refuse('checkpoint', 'the step gives no rows to keep');
    if (step.perBatch && !streamed.has(step)) refuse('perBatch', 'no incremental source feeds the step');
    const condition = step.when && steps.get(step.when.step);
    if (condition && (streamed.has(condition) || (streamed.has(step) && action.role !== 'stream')))
      problems.add(['steps', step.name, 'when'], "an incremental source's rows would be passed over for good", {
        atKey: true,
        hint: 'Put when on the source itself, and let it read tables rather than the source.',
      });
    const { maxRejects, onError } = options as { maxRejects?: number; onError?: string };
    if (maxRejects !== undefined && onError === undefined)
      refuse('maxRejects', 'the first bad record fails the step', `Add ${problems.draft.spell('onError')}: reject.`);
  }
}
