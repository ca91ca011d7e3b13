import type { Queryable } from '../../../engine/duckdb/session.js';
import type { Column } from '../../../engine/frame/relation.js';
import type { Shape } from '../../../engine/json/shape.js';
import { ident } from '../../../sql/quote.js';
import { counted } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';

function mayRepeatKeys(shape: Shape): boolean {
  const below = [...(shape.members?.values() ?? []), shape.entries, shape.elements];
  return shape.mayRepeatKeys || below.some((inner) => inner && mayRepeatKeys(inner));
}

/** jsonb drops a value without a word when an object has its key again. The rows of `sql` have a `__place`, or null. */
export async function warnOfRepeatedKeys(scratch: Queryable, sql: string, { name, shape }: Column): Promise<void> {
  if (shape && !mayRepeatKeys(shape)) return;
  // The wildcard passes over the root, so the document is put in an array.
  const [found] = await scratch.rows<{ count: string; first: string }>(`
    select count(*) as count, min(__place) as first
    from (select ${ident(name)}, coalesce(__place, row_number() over ()) as __place from (${sql}))
    where list_bool_or([len(keys) > list_unique(keys) for keys in json_keys(concat('[', ${ident(name)}, ']'), '$.**')])`);
  if (!found || found.count === '0') return;
  const where = `${counted(Number(found.count), 'row')}, first in record ${found.first}`;
  warn(`column "${name}" has an object with the same key twice in ${where}; jsonb keeps only the last value`);
}
