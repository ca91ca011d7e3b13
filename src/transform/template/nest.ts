import { type Column, describe, type Relation, refuseChanges } from '../../engine/frame/relation.js';
import { mergeOrigins } from '../../sql/lineage.js';
import { ident } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';

/** A column of a flat relation, and where it goes in the nested one. */
export interface Placement {
  column: Column;
  path: readonly string[];
  /** It is never null. */
  isAlwaysSet?: boolean;
}

/** Builds structs from flat columns. A struct whose leaves are all null is itself null. */
export async function nest(flat: Relation, placements: readonly Placement[]): Promise<Relation> {
  refuseChanges(flat, 'a template');
  const groups = [...byKey(placements, 0)];
  const items = groups.map(([name, members]) => `${valueSql(members, 1)} as ${ident(name)}`);
  const described = await describe(`select\n  ${items.join(',\n  ')}\nfrom (${flat.sql})`);
  const columns = groups.map(([name, members], index): Column => {
    const [{ column, path }] = members as [Placement];
    if (path.length === 1) return { ...column, name, spelling: undefined };
    const fields = members.map((member) => ({ path: member.path.slice(1), origins: member.column.origins }));
    return { ...(described.columns[index] as Column), origins: mergeOrigins(fields), fields };
  });
  const key = flat.key.flatMap(
    (name) => placements.find(({ column, path }) => column.name === name && path.length === 1)?.path ?? [],
  );
  return {
    sql: described.sql,
    columns,
    key: key.length === flat.key.length ? key : [],
    extent: flat.extent,
    rows: flat.rows,
  };
}

function byKey(placements: readonly Placement[], depth: number): Map<string, Placement[]> {
  const groups = new Map<string, Placement[]>();
  for (const placement of placements) {
    const key = placement.path[depth] as string;
    groups.set(key, [...(groups.get(key) ?? []), placement]);
  }
  return groups;
}

/** SQL for what `members`, which share the first `depth` parts of their paths, make together. */
function valueSql(members: readonly Placement[], depth: number): string {
  const leaf = members.find(({ path }) => path.length === depth);
  if (leaf && members.length === 1) return ident(leaf.column.name);
  if (leaf)
    throw new DataError(`"${leaf.path.join('.')}" is both a column and a group`, {
      hint: 'Rename or drop the column.',
    });
  const fields = [...byKey(members, depth)].map(([key, inner]) => `${ident(key)}: ${valueSql(inner, depth + 1)}`);
  const struct = `{${fields.join(', ')}}`;
  if (members.some(({ isAlwaysSet }) => isAlwaysSet)) return struct;
  return `case when ${members.map(({ column }) => `${ident(column.name)} is not null`).join(' or ')} then ${struct} end`;
}
