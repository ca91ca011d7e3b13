import type { Relation } from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import { someOf } from '../../support/messages.js';

/** What a step gives: one relation, or several by name, which are read as `step.name`. */
export type Output = Relation | ReadonlyMap<string, Relation>;

export function isSeveral(output: Output): output is ReadonlyMap<string, Relation> {
  return output instanceof Map;
}

/** Each relation of an output with its name, which is undefined for a lone one. */
export function entriesOf(output: Output | undefined): [string | undefined, Relation][] {
  if (output === undefined) return [];
  return isSeveral(output) ? [...output] : [[undefined, output]];
}

export async function mapOutput(
  output: Output,
  change: (relation: Relation, name: string | undefined) => Relation | Promise<Relation>,
): Promise<Output> {
  if (!isSeveral(output)) return change(output, undefined);
  const changed = new Map<string, Relation>();
  for (const [name, relation] of output) changed.set(name, await change(relation, name));
  return changed;
}

/** The one relation of an input. */
export function single(input: Output | undefined): Relation {
  const entries = entriesOf(input);
  if (entries.length === 1 && entries[0]) return entries[0][1];
  throw new DataError(
    `an input has several outputs (${someOf(entries.map(([name]) => `${name}`))}), and this step takes one`,
    {
      hint: 'Name the one that you want as step.output.',
    },
  );
}
