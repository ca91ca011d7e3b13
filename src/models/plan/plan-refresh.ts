import type { Operator } from '../../sql/tree.js';
import type { Planning } from './context.js';
import { cutStages } from './cut-stages.js';
import type { RefreshPlan } from './plan.js';
import { alignBranches } from './rules/align-branches.js';
import { breakTies } from './rules/break-ties.js';
import { countSetOperations } from './rules/count-set-operations.js';
import { decomposeAggregates } from './rules/decompose-aggregates.js';
import { dropSorts } from './rules/drop-sorts.js';
import { expandFullJoins } from './rules/expand-full-joins.js';
import { extractClock } from './rules/extract-clock.js';
import { inlineSingleReaders } from './rules/inline-single-readers.js';
import { narrowColumns, pruneColumns } from './rules/prune-columns.js';
import { pushFilters } from './rules/push-filters.js';
import { splitMembership } from './rules/split-membership.js';
import { splitOffsets } from './rules/split-offsets.js';
import { splitWindows } from './rules/split-windows.js';

/** A rule gives a tree with the same rows, which is nearer to what a refresh can carry out. */
export type Rule = (root: Operator, planning: Planning) => Operator | Promise<Operator>;

export const RULES: readonly Rule[] = [
  inlineSingleReaders,
  dropSorts,
  pruneColumns,
  breakTies,
  extractClock,
  splitMembership,
  expandFullJoins,
  pushFilters,
  alignBranches,
  countSetOperations,
  splitWindows,
  splitOffsets,
  decomposeAggregates,
  pruneColumns,
];

/** `root` has its templates. */
export async function planRefresh(root: Operator, planning: Planning): Promise<RefreshPlan> {
  let tree = root;
  for (const rule of RULES) tree = await rule(tree, planning);
  // Each reader of a shared query now has a copy of its own, of which it may need less.
  const stages = (await cutStages(tree, planning)).map((stage) => ({
    ...stage,
    query: narrowColumns(JSON.parse(JSON.stringify(stage.query)) as Operator),
  }));
  const { types, newId, breaksTies } = planning;
  const exact = [...types.known].flatMap(([id, type]) => (types.isExact(type) ? id : []));
  return { stages, lastId: newId(), exact, breaksTies };
}
