import { currentScope } from '../../support/scope.js';
import type { Relation } from './relation.js';

/** Tells the running step that `operation`, which needs every row, has been given only some. */
export function noteWholeInput(input: Pick<Relation, 'extent'>, operation: string | undefined): void {
  if (operation && input.extent === 'delta') currentScope().onWholeInput?.(operation);
}
