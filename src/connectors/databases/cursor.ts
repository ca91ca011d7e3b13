import { ConfigError, DataError } from '../../engine/errors.js';
import { type Column, columnNamed, materialize, namesOf, type Relation } from '../../engine/relation.js';
import { warn } from '../../engine/scope.js';
import { engine } from '../../engine/session.js';
import { ident, idents, literal } from '../../engine/sql.js';
import { INSTANT, isNumeric } from '../../engine/types.js';
import type { BaseSqlClient } from './client.js';
import { nestable, sourceLiteral } from './dialect.js';

/**
 * Incremental reading. A row may still arrive with the highest cursor value seen so far, or with none, so those rows
 * (the edge) are asked for again each time, and the ones already delivered are known by their hashes.
 */

interface Position {
  cursor: string;
  /** The highest value so far, as text; unset while there has been none. */
  value?: string;
  isNumber?: boolean;
  /** The columns that the hashes cover. */
  columns: string[];
  /** A hash for each row of the edge, separated by spaces. Identical rows repeat it. */
  seen: string;
}

const EDGE = 'rowsmith_edge';

/** The rows that are new since `stored`, and the position after them. */
export async function readSince(
  client: BaseSqlClient,
  sql: string,
  cursor: string,
  stored: string | undefined,
): Promise<{ relation: Relation; position: string | undefined }> {
  const last = stored === undefined ? undefined : (JSON.parse(stored) as Position);
  if (last && last.cursor !== cursor) {
    throw new ConfigError(`the stored position is for the cursor "${last.cursor}", not "${cursor}"`, {
      hint: 'Run once with --full-refresh to start again.',
    });
  }
  const read = await client.relation(sourceSql(client, sql, cursor, last));
  const columns = read.columns.filter(({ name }) => name !== EDGE);
  if (read.rows === 0) {
    const empty = columns.length > 0 ? `select ${idents(namesOf(columns))} from (${read.sql})` : read.sql;
    return { relation: { sql: empty, columns, key: [], extent: 'delta', rows: 0 }, position: undefined };
  }
  const { table } = await materialize(read);
  const position = await positionAfter(table, columns, columnNamed(read, cursor), last);
  const fresh = `select ${idents(namesOf(columns))} from ${table} ${last ? unseen(table, columns, last) : ''} order by rowid`;
  return { relation: { sql: fresh, columns, key: [], extent: 'delta' }, position: JSON.stringify(position) };
}

/** The position from which the next run reads every row whose cursor is at or above a value that a user typed. */
export function positionAt(cursor: string, value: string, stored: string | undefined): string {
  const last = stored === undefined ? undefined : (JSON.parse(stored) as Position);
  const looksLikeNumber = /^-?\d+(\.\d+)?$/.test(value);
  if (last?.isNumber && !looksLikeNumber)
    throw new ConfigError(`the cursor "${cursor}" holds numbers, and "${value}" is not one`);
  const isNumber = last?.isNumber ?? looksLikeNumber;
  return JSON.stringify({ cursor, value, isNumber, columns: [], seen: '' } satisfies Position);
}

/** The source marks the edge itself, since only it knows how its collation orders and equates text. */
function sourceSql({ dialect }: BaseSqlClient, sql: string, cursor: string, last: Position | undefined): string {
  const column = `source.${dialect.ident(cursor)}`;
  const bound = last?.value !== undefined && (last.isNumber ? last.value : sourceLiteral(dialect, last.value));
  return `
    select source.*, case when ${column} < max(${column}) over () then 0 else 1 end as ${dialect.ident(EDGE)}
    from (\n${nestable(dialect, sql)}\n) as source
    ${bound ? `where ${column} >= ${bound} or ${column} is null` : ''}
    order by ${column}`;
}

/** The same for a row whatever types this batch happens to give its columns: 1.5 and 1.50 hash alike. */
function hashSql(columns: readonly Column[]): string {
  const texts = columns.map(({ name, type }) => {
    const text = `${ident(name)}::varchar`;
    return isNumeric(type) ? `regexp_replace(${text}, '\\.0*$|(\\.\\d*[1-9])0+$', '\\1')` : text;
  });
  return `left(md5(to_json([${texts.join(', ')}])::varchar), 20)`;
}

function unseen(table: string, columns: readonly Column[], last: Position): string {
  const hashed = last.columns.flatMap((name) => columns.find((column) => column.name === name) ?? []);
  if (hashed.length < last.columns.length) {
    warn('the query has lost a column, so the rows at the last cursor value cannot be recognised and are read again');
    return '';
  }
  return `
    where rowid not in (
      select id
      from (select rowid as id, ${hashSql(hashed)} as hash from ${table})
      join (
        select hash, count(*) as times from unnest(string_split(${literal(last.seen)}, ' ')) as seen(hash) group by hash
      ) using (hash)
      qualify row_number() over (partition by hash order by id) <= times
    )`;
}

async function positionAfter(
  table: string,
  columns: readonly Column[],
  cursor: Column,
  last?: Position,
): Promise<Position> {
  if (['FLOAT', 'BLOB', 'JSON'].includes(cursor.type)) {
    throw new DataError(`"${cursor.name}" cannot be a cursor, because its values cannot be sent back exactly`, {
      hint: 'Use an integer, decimal, date, timestamp or text column.',
    });
  }
  const [edge] = await engine.rows<{ value: string | null; seen: string }>(`
    select max(${ident(cursor.name)})::varchar as value, string_agg(${hashSql(columns)}, ' ') as seen
    from ${table}
    where ${EDGE} = 1`);
  // Every source's session is in UTC, and MySQL would not take the offset.
  const value = cursor.type === INSTANT ? edge?.value?.replace(/\+00$/, '') : edge?.value;
  const highest = typeof value === 'string' ? { value, isNumber: isNumeric(cursor.type) } : last;
  return { ...highest, cursor: cursor.name, columns: namesOf(columns), seen: edge?.seen ?? '' };
}
