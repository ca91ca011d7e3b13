import { engine } from '../../engine/duckdb/session.js';
import { namesOf, type Relation } from '../../engine/frame/relation.js';
import { ident } from '../../sql/quote.js';
import { folded } from '../../support/names.js';

const MOST_ROWS = 10_000;
const MOST_VALUES = 500_000;

/**
 * A hash of each of the first rows, in their order, with spaces between. Warehouses keep some, so they must never
 * change. The order of the columns, one that is all null and the zeros that end a fraction make no difference.
 */
export async function hashFirstRows({ sql, columns }: Relation, fileColumn = ''): Promise<string> {
  const names = namesOf(columns).filter((name) => folded(name) !== folded(fileColumn));
  if (names.length === 0) return '';
  const values = names
    .sort((a, b) => (folded(a) < folded(b) ? -1 : 1))
    .map((name) => `cast(${ident(name)} as varchar)`);
  const text = String.raw`regexp_replace(concat_ws('|', ${values.join(', ')}, ''), '(?:(\.\d*[1-9])|\.0)0*\|', '\1|', 'g')`;
  const most = Math.min(MOST_ROWS, Math.ceil(MOST_VALUES / names.length));
  const rows = await engine.rows<{ hash: string }>(
    `select left(md5(${text}), 8) as hash from (from (${sql}) limit ${most})`,
  );
  return rows.map(({ hash }) => hash).join(' ');
}
