import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { ColumnGraph, type Direction, type LineageNode, type Place } from './column-graph.js';
import type { PlannedStep } from './plan.js';

/** `target` is a step, an output or a table, alone or with a dot and a column. */
export function traceTarget(steps: readonly PlannedStep[], target: string, direction: Direction): LineageNode[] {
  const graph = new ColumnGraph(steps);
  return columnsNamed(target, graph.columns, steps).map((place) => graph.trace(place, direction));
}

function columnsNamed(target: string, all: readonly Place[], steps: readonly PlannedStep[]): Place[] {
  const namesOf = ({ source, step, column }: Place): string[] =>
    [source, `${step}`].flatMap((name) => [name, `${name}.${column}`]);
  const exact = all.filter((place) => namesOf(place).includes(target));
  const found = exact.length > 0 ? exact : all.filter((place) => namesOf(place).map(folded).includes(folded(target)));
  if (found.length > 0) return found;
  const step = steps.find(({ name }) => `${target}.`.startsWith(`${name}.`));
  if (step?.outputs.length === 0) return [{ source: step.name, step: step.name }];
  const choices = step
    ? all.filter((place) => place.step === step.name).map(({ source, column }) => `${source}.${column}`)
    : steps.map(({ name }) => name);
  throw new ConfigError(`there is no ${step ? 'column' : 'step'} "${target}"`, { hint: suggest(target, choices) });
}
