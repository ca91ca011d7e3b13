import type { DuckDbNode } from '../../sql/duckdb-nodes.js';
import { ident } from '../../sql/quote.js';
import { applyEdits } from '../../sql/replace-tables.js';
import { DataError } from '../../support/errors.js';
import { distinctNames, folded, suffixedName } from '../../support/names.js';
import { nodesOf, type ParsedDuckDb, parseExpression, receiverOf } from '../duckdb/parse.js';
import { findTwin, spellingOf } from './match-columns.js';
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

function ambiguous(name: string, columns: readonly Column[]): DataError {
  const spellings = columns.map(spellingOf).filter((spelling) => folded(spelling) === folded(name));
  const written = spellings.map((spelling) => `"${suffixedName(spelling)}" for "${spelling}"`);
  return new DataError(`this SQL cannot tell "${name}" from a column whose name differs only by case`, {
    hint: `Write ${written.join(', and ')}.`,
  });
}

/** New names for a query's input, under which each name in the query finds the column that it spells. */
export function namesForQuery({ tree }: ParsedDuckDb, { columns }: Relation): Map<string, string> {
  const names = columnNames(tree);
  const renames = new Map<string, string>();
  if (!names.some((name) => findTwin(columns, name))) return renames;
  const nodes = nodesOf(tree);
  const aliases = new Set(nodes.map(({ alias }) => alias));
  for (const name of names) {
    const column = findTwin(columns, name);
    if (!column) continue;
    const others = names.filter((other) => other !== name);
    const isAlsoSuffixed = others.some((other) => folded(other) === folded(column.name));
    // As in: select "KEY_5ca240" as "KEY" ... order by "KEY"
    if (isAlsoSuffixed && aliases.has(name === spellingOf(column) ? name : column.name)) {
      if (name !== spellingOf(column)) renames.set(column.name, name);
      continue;
    }
    const isShared = (other: string): boolean => folded(other) === folded(name) && name === spellingOf(column);
    if (others.includes(column.name) || others.some(isShared)) throw ambiguous(spellingOf(column), columns);
    renames.set(column.name, name);
  }
  const taken = new Set([...renames.values()].map(folded));
  const displaced = columns.filter(({ name }) => !renames.has(name) && taken.has(folded(name)));
  // A star would hand the two on under each other's names.
  const excluded = nodes.flatMap((node) => (node.class === 'STAR' ? [(node.exclude_list ?? []) as string[]] : []));
  const swapped = displaced.find(({ name }) =>
    excluded.some((list) => !list.some((one) => folded(one) === folded(name))),
  );
  if (swapped)
    throw ambiguous([...renames.values()].find((name) => folded(name) === folded(swapped.name)) as string, columns);
  const given = distinctNames(displaced.map(spellingOf), { taken });
  for (const column of displaced) renames.set(column.name, given.get(spellingOf(column)) as string);
  return renames;
}

/** An expression over these columns, in which each name finds the column that it spells. */
export async function withTwinsNamed(text: string, columns: readonly Column[]): Promise<string> {
  const parsed = await parseExpression(text);
  const twins = columnNames(parsed.expression).filter((name) => findTwin(columns, name));
  if (twins.length === 0) return text;
  const nodes = nodesOf(parsed.expression);
  // In these, a name may be something else's.
  const hasOwnNames = nodes.some((node) => ['SUBQUERY', 'LAMBDA', 'STAR'].includes(`${node.class}`));
  const unsure = twins.find(
    (name) =>
      columns.some((column) => folded(column.name) === folded(name)) &&
      (hasOwnNames || nodes.some((node) => receiverOf(node).includes(name))),
  );
  if (unsure) throw ambiguous(unsure, columns);
  const edits = nodes.flatMap(({ column_names: path = [], query_location: start = 0, query_location_length = 0 }) => {
    const at = path.length > 1 && folded(path[0] as string) === 'this' ? 1 : 0;
    const column = path.length > 0 && findTwin(columns, path[at] as string);
    return column ? [{ start, end: start + query_location_length, text: ident(...path.with(at, column.name)) }] : [];
  });
  return applyEdits(parsed, edits).slice('select '.length);
}
