import { countRows, engine } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import type { Column } from '../../engine/frame/relation.js';
import { isNumeric } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import type { TextOrder } from './cursor-order.js';
import { kindOf, type Position, WAYS_ON } from './cursor-position.js';

/** The hashes by which the rows that a cursor fetches again are told from new ones. */

/** What the source gave, in a scratch table, with SQL over its rows. */
export interface Fetched {
  table: string;
  /** Numbers the rows in the order that they came in. */
  place: string;
  columns: Column[];
  cursor: Column;
  order?: TextOrder;
  /** The number or instant that the cursor's text stands for, if it is ordered by that. */
  rank?: string;
  isOrdered: string;
}

export interface ReadingTerms {
  /** The rows are loaded by a key, so they may come twice: a large edge, or a source that is read again. */
  hasKey?: boolean;
  /** They must come in the cursor's order. */
  isSorted?: boolean;
}

const MAX_HASHES = 10_000;

const withoutZeros = (text: string): string => `regexp_replace(${text}, '\\.0*$|(\\.\\d*[1-9])0+$', '\\1')`;

/** The same for a row whatever types this batch happens to give its columns: 1.5 and 1.50 hash alike. */
function hashSql({ cursor, order, rank }: Fetched, columns: readonly Column[], hashesRank = false): string {
  const texts = columns.map((column) => {
    const text = `${ident(column.name)}::varchar`;
    const plain = isNumeric(column.type) ? withoutZeros(text) : text;
    if (column !== cursor || !hashesRank) return plain;
    if (order?.by === 'number') return `coalesce(${withoutZeros(`${rank}::varchar`)}, ${plain})`;
    const instant = rank ?? (kindOf(column.type) === 'times' && `try_cast(${text} as timestamptz)`);
    return instant ? `coalesce(${instant}::varchar, ${plain})` : plain;
  });
  return `left(md5(to_json([${texts.join(', ')}])::varchar), 20)`;
}

export function unseen(fetched: Fetched, last: Position, { hasKey }: ReadingTerms): string {
  if (last.seen === '') return 'true';
  const hashed = last.columns.flatMap((name) => findColumn(fetched.columns, name) ?? []);
  if (hashed.length < last.columns.length) {
    if (hasKey) return 'true';
    throw new DataError('the query has lost a column, so the rows that were last read cannot be told from new ones', {
      hint: `Give the step a key, so that they can be read again. ${WAYS_ON}`,
    });
  }
  return `
    ${fetched.place} not in (
      select id
      from (
        select ${fetched.place} as id, ${hashSql(fetched, hashed, last.hashesRank)} as hash from ${fetched.table}
        ${last.isMoved ? `where not ${fetched.isOrdered}` : ''}
      )
      join (
        select hash, count(*) as times from unnest(string_split(${literal(last.seen)}, ' ')) as seen(hash) group by hash
      ) using (hash)
      qualify row_number() over (partition by hash order by id) <= times
    )`;
}

export async function hashesOf(fetched: Fetched, isEdge: string, { hasKey }: ReadingTerms): Promise<string> {
  const edge = `from ${fetched.table} where ${isEdge}`;
  if (hasKey && (await countRows(edge)) > MAX_HASHES) return '';
  const [row] = await engine.rows<{ seen: string | null }>(
    `select string_agg(${hashSql(fetched, fetched.columns, true)}, ' ') as seen ${edge}`,
  );
  return row?.seen ?? '';
}
