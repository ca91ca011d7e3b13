import type { SyntaxNode } from './parse.js';
import { nodesOf } from './parse.js';

/**
 * The vars that determine a step's rows. A var that is only selected, as in `$day as loaded_on`, is in neither list.
 */
export interface VarUses {
  /** Vars that choose which rows there are. */
  selecting: readonly string[];
  /** Vars that are used to compute values. */
  computing: readonly string[];
}

const varsIn = (nodes: readonly SyntaxNode[]): string[] =>
  nodes.flatMap((node) => (node.class === 'PARAMETER' ? `${node.identifier}` : []));

export function varUses(tree: SyntaxNode): VarUses {
  const all = nodesOf(tree);
  const items = all.flatMap((node) => node.select_list ?? []);
  const listed = new Set(items.flatMap(nodesOf));
  const isLabel = (item: SyntaxNode): boolean =>
    item.class === 'PARAMETER' || (item.class === 'CAST' && isLabel(item.child as SyntaxNode));
  const labels = new Set((tree.select_list ?? []).filter(isLabel).flatMap(nodesOf));
  const selecting = new Set(varsIn(all.filter((node) => !listed.has(node))));
  const computing = varsIn([...listed].filter((node) => !labels.has(node))).filter((name) => !selecting.has(name));
  return { selecting: [...selecting].sort(), computing: [...new Set(computing)].sort() };
}
