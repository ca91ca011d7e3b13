import { countRows, engine, hasRows } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import { type Column, columnNamed, materialize, namesOf, type Relation } from '../../engine/frame/relation.js';
import { ident, idents, literal } from '../../engine/sql/quote.js';
import { INSTANT, isNumeric } from '../../engine/types/rules.js';
import { DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import type { BaseSqlClient } from './client.js';
import { chooseOrder, hasWidth, rankSql, surelyBelow, type TextOrder } from './cursor-order.js';
import {
  cannotFollow,
  carriedOver,
  type Kind,
  kindOf,
  type Position,
  parsePosition,
  WAYS_ON,
} from './cursor-position.js';
import { type Dialect, nestable, sourceLiteral } from './dialect.js';

export { positionAt } from './cursor-position.js';

/**
 * Incremental reading. A row may still arrive with the highest cursor value seen so far, with none, or with one that
 * cannot be ordered, so those rows (the edge) are asked for again each time, and the ones already delivered are known
 * by their hashes.
 */

/** The source marks rows itself, since only it knows how its collation orders and equates text. */
const [EDGE, REACHED] = ['rowsmith_edge', 'rowsmith_reached'];

/** What the source gave, in a scratch table, with SQL over its rows. */
interface Fetched {
  table: string;
  columns: Column[];
  cursor: Column;
  order?: TextOrder;
  /** The number or instant that the cursor's text stands for, if it is ordered by that. */
  rank?: string;
  isOrdered: string;
}

/** The rows that are new since `stored`, and the position after them. With `hasKey`, a row may safely come twice. */
export async function readSince(
  client: BaseSqlClient,
  sql: string,
  cursor: string,
  stored: string | undefined,
  hasKey = false,
): Promise<{ relation: Relation; position: string | undefined }> {
  const saved = parsePosition(cursor, stored);
  const source = `(\n${nestable(client.dialect, sql)}\n) as source`;
  const column = `source.${client.dialect.ident(await nameAtSource(client, source, cursor))}`;
  const holds = saved && (await kindAtSource(client, source, column));
  const last = saved && holds ? await carriedOver(saved, holds) : saved;
  // An order is chosen from all the values. A source that has none is asked for everything too, whatever its type.
  const readsAll = !holds || (holds === 'text' && !last?.order);
  const read = await client.relation(await sourceSql(client.dialect, source, column, holds && last, readsAll));
  const columns = read.columns.filter(({ name }) => name !== EDGE && name !== REACHED);
  const noteNoneReached = (): void => {
    if (!holds || !last || last.value === undefined || last.isMoved) return;
    if (last.order && !saved?.order) throw cannotFollow(last, holds);
    warn(
      `the source's highest "${last.cursor}" is now below the position, ${last.value}. If its newest rows were only deleted, all is well; if it was restored or refilled, rows below the position are being passed over. ${WAYS_ON}`,
    );
  };
  if (read.rows === 0) {
    noteNoneReached();
    const empty = columns.length > 0 ? `select ${idents(namesOf(columns))} from (${read.sql})` : read.sql;
    return { relation: { sql: empty, columns, key: [], extent: 'delta', rows: 0 }, position: undefined };
  }

  const fetched = await ordered((await materialize(read)).table, columns, cursor, last, holds);
  const { table, rank, isOrdered } = fetched;
  // Format 1 compared text as text, so its position says nothing of where the rows stand in any other order.
  const wasByText = holds === 'text' && last?.value !== undefined && !last.order && !last.isMoved;
  const isReached = wasByText ? 'true' : await reachedSql(fetched, last);
  const wanted = wasByText ? await wantedAfterText(fetched, last, hasKey) : isReached;
  if (!(await hasRows(`from ${table} where ${isOrdered} and ${isReached}`)) && !wasByText) noteNoneReached();
  await warnOfUnordered(fetched);

  const fresh = `
    select ${idents(namesOf(columns))} from ${table}
    where ${wanted} and ${last ? unseen(fetched, last) : 'true'}
    order by ${rank ? `${rank}, ` : ''}rowid`;
  const position = await positionAfter(fetched, isReached, last, holds);
  return { relation: { sql: fresh, columns, key: [], extent: 'delta' }, position: JSON.stringify(position) };
}

/** A quoted name must have the source's letter case. A client of the user's own names no columns without rows. */
async function nameAtSource(client: BaseSqlClient, source: string, cursor: string): Promise<string> {
  const empty = await client.relation(`select * from ${source} where 1 = 0`);
  return empty.columns.length > 0 ? columnNamed(empty, cursor).name : cursor;
}

/** Undefined if the cursor has no values. In SQLite, text is above any number, so a mixture counts as text. */
async function kindAtSource(client: BaseSqlClient, source: string, column: string): Promise<Kind | undefined> {
  const { sql, columns } = await client.relation(`select max(${column}) as highest from ${source}`);
  const [highest] = columns;
  const hasValue = highest && (await hasRows(`from (${sql}) where ${ident(highest.name)} is not null`));
  return hasValue ? kindOf(highest.type) : undefined;
}

async function sourceSql(
  dialect: Dialect,
  source: string,
  column: string,
  last: Position | undefined,
  readsAll: boolean,
): Promise<string> {
  const { value, order, isNumber } = last ?? {};
  const width = order?.by === 'collation' && order.width;
  const fits = width ? hasWidth(column, width) : '1 = 1';
  const below = value !== undefined && order && (await surelyBelow(dialect, column, order, value));
  const bound = value !== undefined && (isNumber ? value : sourceLiteral(dialect, value));
  const isOwnOrder = !order || order.by === 'collation';
  const reached = bound && isOwnOrder ? `${column} >= ${bound} or ${column} is null` : '1 = 1';
  const wanted = below ? `not (${below}) or ${column} is null` : `${reached}${width ? ` or not (${fits})` : ''}`;
  const highest = `max(case when ${fits} then ${column} end) over ()`;
  return `
    select source.*,
      case when ${fits} and ${column} < ${highest} then 0 else 1 end as ${dialect.ident(EDGE)},
      case when ${reached} then 1 else 0 end as ${dialect.ident(REACHED)}
    from ${source}
    ${readsAll ? '' : `where ${wanted}`}
    order by ${column}`;
}

async function ordered(
  table: string,
  columns: Column[],
  name: string,
  last: Position | undefined,
  holds: Kind | undefined,
): Promise<Fetched> {
  const cursor = columnNamed({ columns }, name);
  if (['FLOAT', 'BLOB', 'JSON'].includes(cursor.type)) {
    throw new DataError(`"${cursor.name}" cannot be a cursor, because its values cannot be sent back exactly`, {
      hint: 'Use an integer, decimal, date, timestamp or text column.',
    });
  }
  const isText = (holds ?? kindOf(cursor.type)) === 'text';
  const order = last?.order ?? (isText ? await chooseOrder(table, cursor.name) : undefined);
  const text = `${ident(cursor.name)}::varchar`;
  const rank = rankSql(order, text);
  let isOrdered = `${rank ?? text} is not null`;
  if (order?.by === 'collation' && order.width) isOrdered += ` and length(${text}) = ${order.width}`;
  if (order?.by === 'nothing' || (isText && !order)) isOrdered = 'false';
  return { table, columns, cursor, order, rank, isOrdered: `(${isOrdered})` };
}

/** Whether a row is at or above the position, or has no place in the order. */
async function reachedSql({ order, rank, isOrdered }: Fetched, last: Position | undefined): Promise<string> {
  if (last?.value === undefined) return 'true';
  if (order?.by === 'nothing') throw cannotFollow(last, 'text');
  if (!rank) return `(${REACHED} = 1 or not ${isOrdered})`;
  const bound = rankSql(order, literal(last.value));
  if (await hasRows(`select 1 where ${bound} is null`)) throw cannotFollow(last, 'text');
  return `coalesce(${rank} >= ${bound}, true)`;
}

/** A row that is below the position as text, but not in truth, may have been delivered or passed over. */
async function wantedAfterText(fetched: Fetched, last: Position, hasKey: boolean): Promise<string> {
  const { table, order, rank, isOrdered } = fetched;
  const bound = rankSql(order, literal(last.value));
  const isLater = rank ? `coalesce(${rank} >= ${bound}, ${isOrdered})` : String(order?.by === 'nothing');
  const doubtful = await countRows(`from ${table} where ${REACHED} = 0 and ${isLater}`);
  if (doubtful === 0) return `${REACHED} = 1`;
  const doubt = `the position of "${last.cursor}", ${last.value}, was found by comparing text, which may have passed over ${counted(doubtful, 'row')}`;
  if (hasKey) {
    warn(`${doubt}; they are read now, and a load that merges by the key keeps each once`);
    return `(${REACHED} = 1 or ${isLater})`;
  }
  if (rank) throw new DataError(doubt, { hint: `Give the step a key, so that they can be read again. ${WAYS_ON}` });
  warn(`${doubt}; --full-refresh reads them`);
  return `${REACHED} = 1`;
}

async function warnOfUnordered({ table, cursor, isOrdered }: Fetched): Promise<void> {
  const text = `${ident(cursor.name)}::varchar`;
  const [found] = await engine.rows<{ count: string; example: string | null }>(
    `select count(*) as count, min(${text}) as example from ${table} where not ${isOrdered} and trim(${text}) <> ''`,
  );
  if (!found?.example) return;
  warn(
    `the cursor "${cursor.name}" cannot be put in order in ${counted(Number(found.count), 'row')}, such as "${found.example}", so every run fetches those again to find the new ones; convert it to a number or a time in the query`,
  );
}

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

function unseen(fetched: Fetched, last: Position): string {
  if (last.seen === '') return 'true';
  const hashed = last.columns.flatMap((name) => findColumn(fetched.columns, name) ?? []);
  if (hashed.length < last.columns.length) {
    warn('the query has lost a column, so the rows at the last cursor value cannot be recognised and are read again');
    return 'true';
  }
  return `
    rowid not in (
      select id
      from (
        select rowid as id, ${hashSql(fetched, hashed, last.hashesRank)} as hash from ${fetched.table}
        ${last.isMoved ? `where not ${fetched.isOrdered}` : ''}
      )
      join (
        select hash, count(*) as times from unnest(string_split(${literal(last.seen)}, ' ')) as seen(hash) group by hash
      ) using (hash)
      qualify row_number() over (partition by hash order by id) <= times
    )`;
}

async function positionAfter(
  fetched: Fetched,
  isReached: string,
  last: Position | undefined,
  holds: Kind = kindOf(fetched.cursor.type),
): Promise<Position> {
  const { table, columns, cursor, order, rank, isOrdered } = fetched;
  const isHighest = rank ? `${rank} = (select max(${rank}) from ${table})` : `${EDGE} = 1`;
  const [edge] = await engine.rows<{ value: string | null; seen: string | null }>(`
    select
      (max(${ident(cursor.name)}) filter (${isOrdered}))::varchar as value,
      string_agg(${hashSql(fetched, columns, true)}, ' ') as seen
    from ${table}
    where ${isReached} and (not ${isOrdered} or ${isHighest})`);
  const hashes = { cursor: cursor.name, columns: namesOf(columns), seen: edge?.seen ?? '', hashesRank: true };
  if (order?.by === 'nothing') return { holds, order, ...hashes };
  if (typeof edge?.value !== 'string') return { ...last, ...hashes };
  // Every source's session is in UTC, and MySQL would not take the offset.
  const value = cursor.type === INSTANT ? edge.value.replace(/\+00$/, '') : edge.value;
  return { value, isNumber: holds === 'numbers', holds, order, ...hashes };
}
