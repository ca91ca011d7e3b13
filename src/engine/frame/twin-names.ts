import type { DuckDbNode } from '../../sql/duckdb-nodes.js';
import { ident } from '../../sql/quote.js';
import { applyEdits } from '../../sql/replace-tables.js';
import { confusion } from '../../sql/twins.js';
import { distinctNames, folded } from '../../support/names.js';
import { nodesOf, type ParsedDuckDb, parseExpression, receiverOf } from '../duckdb/parse.js';
import { findTwin, hashedTwin, spellingOf } from './match-columns.js';
import type { Column, Relation } from './relation.js';

/** DuckDB ignores letter case, so in a user's SQL it would take `KEY` for `key` although both are columns. */

/** The names in a tree that may be those of columns. */
function columnNames(tree: DuckDbNode): string[] {
  const names = nodesOf(tree).flatMap((node) => [
    ...[node.column_names, node.using_columns, node.exclude_list, node.groups, node.column].flat(),
    ...((node.replace_list ?? []) as { key: string }[]).map(({ key }) => key),
    ...receiverOf(node),
  ]);
  return [...new Set(names.filter((name) => typeof name === 'string'))];
}

/**
 * New names for a query's input, under which a name in the query finds the twin that it spells. Where there are none,
 * the binder refuses the name.
 */
export function namesForQuery({ tree }: ParsedDuckDb, { columns }: Relation): Map<string, string> {
  const names = columnNames(tree);
  const renames = new Map<string, string>();
  for (const name of names) {
    const column = hashedTwin(columns, name);
    if (!column) continue;
    const isRival = (other: string): boolean =>
      other !== name && [name, column.name].some((own) => folded(own) === folded(other));
    // A star would hand the two on under each other's names.
    const handsOn = (node: DuckDbNode): boolean =>
      node.class === 'STAR' && !((node.exclude_list ?? []) as string[]).includes(name);
    const displaces = columns.some((other) => folded(other.name) === folded(name));
    if (!displaces || !(names.some(isRival) || nodesOf(tree).some(handsOn))) renames.set(column.name, name);
  }
  const taken = new Set([...renames.values()].map(folded));
  const displaced = columns.filter(({ name }) => !renames.has(name) && taken.has(folded(name)));
  const given = distinctNames(displaced.map(spellingOf), { taken });
  for (const column of displaced) renames.set(column.name, given.get(spellingOf(column)) as string);
  return renames;
}

/** An expression over these columns, in which each name finds the column that it spells. */
export async function withTwinsNamed(text: string, columns: readonly Column[]): Promise<string> {
  const parsed = await parseExpression(text);
  const names = columnNames(parsed.expression);
  const nodes = nodesOf(parsed.expression);
  // In these, a name may be something else's.
  const hasOwnNames = nodes.some((node) => ['SUBQUERY', 'LAMBDA', 'STAR'].includes(`${node.class}`));
  const receivers = nodes.flatMap(receiverOf);
  const isRewritten = (name: string): boolean => !hasOwnNames && !receivers.includes(name) && !!findTwin(columns, name);
  const error = names.map((name) => !isRewritten(name) && confusion(columns, name)).find(Boolean);
  if (error) throw error;
  if (!names.some((name) => findTwin(columns, name))) return text;
  const edits = nodes.flatMap(({ column_names: path = [], query_location: start = 0, query_location_length = 0 }) => {
    const at = path.length > 1 && folded(path[0] as string) === 'this' ? 1 : 0;
    const column = path.length > 0 && findTwin(columns, path[at] as string);
    return column ? [{ start, end: start + query_location_length, text: ident(...path.with(at, column.name)) }] : [];
  });
  return applyEdits(parsed, edits).slice('select '.length);
}
