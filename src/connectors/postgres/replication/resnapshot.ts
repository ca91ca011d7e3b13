import { engine } from '../../../engine/duckdb/session.js';
import { stack } from '../../../engine/frame/combine.js';
import { numbered, PLACE } from '../../../engine/frame/operations.js';
import { materialize, type Relation } from '../../../engine/frame/relation.js';
import { ident, idents, literal } from '../../../sql/quote.js';

/** A table's changes up to a snapshot, followed by the snapshot. */
export async function withSnapshot(changes: readonly Relation[], snapshot: Relation): Promise<Relation> {
  return { ...(await stack([...changes, snapshot], 'changes')), completeAt: snapshot.completeAt };
}

/**
 * The log leaves out an unchanged large value, and a row with a new key has no earlier version to take it from. If no
 * later change set the value or removed the row, it is the one that the snapshot has.
 */
export async function withValuesOf(snapshot: Relation, parts: readonly Relation[]): Promise<Relation> {
  const changes = await materialize(await stack(parts, 'changes'));
  const lacking = await engine.rows<{ name: string }>(
    `select distinct unnest(__unavailable) as name from ${changes.table}`,
  );
  const isAlike = (name: string): boolean => {
    const [ours, theirs] = [changes, snapshot].map(({ columns }) => columns.find((column) => column.name === name));
    return ours?.type === theirs?.type;
  };
  const names = lacking.map(({ name }) => name).filter(isAlike);
  if (names.length === 0) return changes;

  const lasts = names.map(
    (name) => `bool_and(__op = 'upsert' and coalesce(list_contains(__unavailable, ${literal(name)}), false))
      over (partition by ${idents(changes.key)} order by ${PLACE} desc)`,
  );
  const isKnown = (name: string, index: number): string =>
    `change.__lasts[${index + 1}] and ${ident('later', name)} is not null`;
  const values = names.map(
    (name, index) => `if(${isKnown(name, index)}, ${ident('later', name)}, ${ident('change', name)}) as ${ident(name)}`,
  );
  const known = names.map((name, index) => `if(${isKnown(name, index)}, ${literal(name)}, '')`);
  const sql = `
    select change.* exclude (${PLACE}, __lasts) replace (
      ${values.join(', ')},
      list_filter(change.__unavailable, lambda name: name not in (${known.join(', ')})) as __unavailable
    )
    from (select *, [${lasts.join(', ')}] as __lasts from (${numbered(changes)})) as change
    left join (${snapshot.sql}) as later using (${idents(changes.key)})
    order by change.${PLACE}`;
  return { ...changes, sql, table: undefined };
}
