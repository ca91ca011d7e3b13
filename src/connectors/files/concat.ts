import { concat } from '../../engine/frame/combine.js';
import { matchColumns, spellingOf } from '../../engine/frame/match-columns.js';
import { project } from '../../engine/frame/operations.js';
import type { Relation } from '../../engine/frame/relation.js';
import { distinctNames, folded } from '../../support/names.js';

/** The rows of each file in turn. As in CSV files, a column is the earlier one that it spells, or else one but for letter case. */
export async function concatFiles(parts: readonly Relation[]): Promise<Relation> {
  const spellings = [...new Set(parts.flatMap(({ columns }) => columns.map(spellingOf)))];
  if (parts.length === 1 || new Set(spellings.map(folded)).size === spellings.length) return concat(parts);

  const known: { name: string }[] = [];
  const chosen = parts.map(({ columns }) => {
    const own = columns.map((column) => ({ name: spellingOf(column), given: column.name }));
    const earlier = matchColumns(own, known);
    known.push(...own.filter((column) => !earlier.has(column)));
    return own.map((column) => [column.given, (earlier.get(column) ?? column).name] as const);
  });
  const names = distinctNames(known.map(({ name }) => name));
  const named = parts.map((part, at) =>
    project(
      part,
      (chosen[at] ?? []).map(([given, spelling]) => [given, names.get(spelling) as string]),
    ),
  );
  return concat(named);
}
