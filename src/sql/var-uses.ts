import type { Part, Query, Syntax } from './syntax.js';
import { partsOfKind, walk } from './syntax.js';

/**
 * The vars that determine a step's rows. A var that is only selected, as in `$day as loaded_on`, is in neither list.
 */
export interface VarUses {
  /** Vars that choose which rows there are. */
  selecting: readonly string[];
  /** Vars that are used to compute values. */
  computing: readonly string[];
}

const parametersIn = (part: Part): Syntax[] => partsOfKind(part, 'constant').filter(({ type }) => type === 'parameter');
const itemsOf = (part: Part): Syntax[] =>
  'body' in part && part.body.kind === 'select' ? part.body.items.map(({ value }) => value) : [];
const namesOf = (parameters: readonly Syntax[]): string[] =>
  [...new Set(parameters.flatMap((one) => (one.kind === 'constant' ? one.value : [])))].sort();

const isLabel = (item: Syntax): boolean =>
  item.kind === 'constant' || (item.kind === 'call' && item.name === 'cast' && item.args.every(isLabel));

export function varUses(query: Query): VarUses {
  const listed = new Set<Syntax>();
  walk(query, (part) => {
    for (const parameter of itemsOf(part).flatMap(parametersIn)) listed.add(parameter);
  });
  const labels = itemsOf(query).filter(isLabel).flatMap(parametersIn);
  const selecting = namesOf(parametersIn(query).filter((one) => !listed.has(one)));
  const computing = namesOf([...listed].filter((one) => !labels.includes(one)));
  return { selecting, computing: computing.filter((name) => !selecting.includes(name)) };
}
