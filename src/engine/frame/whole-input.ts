import { folded } from '../../support/names.js';
import { currentScope } from '../../support/scope.js';
import { nodesAt } from '../lineage/expression.js';
import { isAggregateCall } from '../sql/aggregates.js';
import type { SyntaxNode } from '../sql/parse.js';
import { childrenOf, pathOf } from '../sql/parse.js';
import type { Relation } from './relation.js';

/**
 * An operation is row-wise if running it on parts of a table and adding up the results equals running it on the table.
 * This file finds the operations that are not.
 */

/** The one such operation that a merge by key makes safe, by removing the duplicates across batches. */
export const WHOLE_ROW_DISTINCT = 'DISTINCT';

/** Tells the running step that `operation`, which needs every row, has been given only some. */
export function noteWholeInput(input: Pick<Relation, 'extent'>, operation: string | undefined): void {
  if (operation && input.extent === 'delta') currentScope().onWholeInput?.(operation);
}

/** The first aggregate or window in an expression, leaving out its subqueries. */
export function wholeInputCall(expression: SyntaxNode): string | undefined {
  if (expression.class === 'WINDOW') return `the window function ${expression.function_name}`;
  if (isAggregateCall(expression)) return `the aggregate ${expression.function_name?.replace('_star', '')}`;
  return childrenOf(expression)
    .filter((child) => child !== expression.subquery)
    .map(wholeInputCall)
    .find(Boolean);
}

/** What a query does to its partial tables that is not row-wise, if anything. */
export function wholeInputOperation(tree: SyntaxNode, isPartial: (path: string[]) => boolean): string | undefined {
  const finder = new Finder(isPartial);
  finder.query(tree, new Map());
  return finder.found.find((operation) => operation !== WHOLE_ROW_DISTINCT) ?? finder.found[0];
}

/** For each CTE in scope, whether it holds only some of its rows. */
type Ctes = ReadonlyMap<string, boolean>;

/** Each method returns whether its node gives only part of its rows. */
class Finder {
  readonly found: string[] = [];
  readonly #isPartial: (path: string[]) => boolean;

  constructor(isPartial: (path: string[]) => boolean) {
    this.#isPartial = isPartial;
  }

  query(node: SyntaxNode, outer: Ctes): boolean {
    const ctes = new Map(outer);
    for (const { key, value } of node.cte_map?.map ?? [])
      ctes.set(folded(key), this.query(value.query_node as SyntaxNode, ctes));
    const isPartial =
      node.type === 'SELECT_NODE'
        ? this.#select(node, ctes)
        : node.type === 'SET_OPERATION_NODE'
          ? this.#setOperation(node, ctes)
          : this.#recursion(node, ctes);
    for (const { type, distinct_on_targets: on } of isPartial ? nodesAt(node, 'modifiers') : []) {
      if (type === 'DISTINCT_MODIFIER') this.found.push(on ? 'DISTINCT ON' : WHOLE_ROW_DISTINCT);
      else if (type !== 'ORDER_MODIFIER') this.found.push('LIMIT');
    }
    return isPartial;
  }

  #select(node: SyntaxNode, ctes: Ctes): boolean {
    const isPartial = this.#table(node.from_table ?? {}, ctes);
    const clauses = childrenOf(node).filter((child) => child !== node.from_table && child !== node.cte_map);
    const readsPart = this.#subqueries(clauses, ctes);
    if (!isPartial) return readsPart;
    const isGrouped = node.group_sets || node.having || node.aggregate_handling === 'FORCE_AGGREGATES';
    const operation = isGrouped ? 'GROUP BY' : node.sample ? 'SAMPLE' : clauses.map(wholeInputCall).find(Boolean);
    if (operation) this.found.push(operation);
    return true;
  }

  #subqueries(expressions: readonly SyntaxNode[], ctes: Ctes): boolean {
    const readsPart = expressions.map((expression) => {
      const subquery = expression.subquery as { node: SyntaxNode } | undefined;
      const others = childrenOf(expression).filter((child) => child !== subquery);
      const isPartial = subquery !== undefined && this.query(subquery.node, ctes);
      if (isPartial) this.found.push('a subquery over the new rows');
      return this.#subqueries(others, ctes) || isPartial;
    });
    return readsPart.includes(true);
  }

  #setOperation(node: SyntaxNode, ctes: Ctes): boolean {
    const sides = nodesAt(node, 'children').map((child) => this.query(child, ctes));
    if (!sides.includes(true)) return false;
    const name = `${node.setop_type}`.replaceAll('_', ' ');
    if (!name.startsWith('UNION') || !node.setop_all) this.found.push(name);
    // The whole side would be added again with every batch.
    else if (sides.includes(false)) this.found.push('UNION ALL with a whole table');
    return true;
  }

  #recursion(node: SyntaxNode, ctes: Ctes): boolean {
    const inner = new Map([...ctes, [folded(`${node.cte_name}`), false]]);
    const isPartial = [node.left, node.right].some((side) => side && this.query(side as SyntaxNode, inner));
    if (isPartial) this.found.push('a recursive query');
    return isPartial;
  }

  #table(node: SyntaxNode, ctes: Ctes): boolean {
    const isPartial = this.#unsampled(node, ctes);
    if (isPartial && node.sample) this.found.push('SAMPLE');
    return isPartial;
  }

  #unsampled(node: SyntaxNode, ctes: Ctes): boolean {
    if (node.type === 'BASE_TABLE') {
      const path = pathOf(node);
      return (path.length === 1 ? ctes.get(folded(path.join())) : undefined) ?? this.#isPartial(path);
    }
    if (node.type === 'SUBQUERY') return this.query((node.subquery as { node: SyntaxNode }).node, ctes);
    if (node.type === 'JOIN') return this.#join(node, ctes);
    if (node.type !== 'PIVOT') return this.#subqueries(childrenOf(node), ctes);
    const isPartial = this.#table(node.source as SyntaxNode, ctes);
    if (isPartial && !node.unpivot_names) this.found.push('PIVOT');
    return isPartial;
  }

  /** A join is row-wise in one side only if the other side is a whole table. */
  #join(node: SyntaxNode, ctes: Ctes): boolean {
    const [left, right] = [this.#table(node.left as SyntaxNode, ctes), this.#table(node.right as SyntaxNode, ctes)];
    const inCondition = this.#subqueries(node.condition ? [node.condition as SyntaxNode] : [], ctes);
    const byPosition = ['POSITIONAL', 'ASOF', 'NEAREST'].find((kind) => kind === node.ref_type);
    const operation =
      byPosition && (right || (left && byPosition === 'POSITIONAL'))
        ? `a ${byPosition} JOIN`
        : wholeInputJoin(`${node.join_type}`.toLowerCase(), left, right);
    if (operation) this.found.push(operation);
    return left || right || inCondition;
  }
}

/** Names a join of kind `how` if it needs the whole of a side that is partial. */
export function wholeInputJoin(how: string, isLeftPartial: boolean, isRightPartial: boolean): string | undefined {
  if (isLeftPartial && isRightPartial) return 'a join of new rows with new rows';
  const isRowWise = isLeftPartial
    ? ['inner', 'left', 'semi', 'anti'].includes(how)
    : !isRightPartial || ['inner', 'right'].includes(how);
  return isRowWise ? undefined : `the ${how} join`;
}
