import type { Postgres } from '../../../connectors/postgres/connection.js';
import type { Column } from '../../../engine/frame/relation.js';
import { INSTANT, TEXT } from '../../../engine/types/rules.js';
import { ANY_NUMBER, type TableName } from '../../interface.js';

/** PostgreSQL's name, as `format_type` gives it, for each type that can be stored. */
const NAMES = new Map([
  ['BOOLEAN', 'boolean'],
  ['SMALLINT', 'smallint'],
  ['INTEGER', 'integer'],
  ['BIGINT', 'bigint'],
  ['FLOAT', 'real'],
  ['DOUBLE', 'double precision'],
  [ANY_NUMBER, 'numeric'],
  [TEXT, 'text'],
  ['BLOB', 'bytea'],
  ['UUID', 'uuid'],
  ['JSON', 'jsonb'],
  ['DATE', 'date'],
  ['TIME', 'time without time zone'],
  ['TIME WITH TIME ZONE', 'time with time zone'],
  ['TIMESTAMP', 'timestamp without time zone'],
  [INSTANT, 'timestamp with time zone'],
  ['INTERVAL', 'interval'],
]);
const TYPES = new Map([...NAMES].map(([type, name]) => [name, type]));

/** For each type that PostgreSQL lacks, the narrowest that holds it. Any other is stored as text. */
const STAND_INS: Record<string, string | undefined> = {
  TINYINT: 'SMALLINT',
  UTINYINT: 'SMALLINT',
  USMALLINT: 'INTEGER',
  UINTEGER: 'BIGINT',
  UBIGINT: ANY_NUMBER,
  HUGEINT: ANY_NUMBER,
  UHUGEINT: ANY_NUMBER,
  BIGNUM: ANY_NUMBER,
  TIMESTAMP_S: 'TIMESTAMP',
  TIMESTAMP_MS: 'TIMESTAMP',
};

export function storedType({ type, numeric }: Column): string {
  if (numeric || type.startsWith('DECIMAL')) return ANY_NUMBER;
  return NAMES.has(type) ? type : (STAND_INS[type] ?? TEXT);
}

export const typeSql = (type: string): string => NAMES.get(type) ?? type.replace('DECIMAL', 'numeric');

export async function columnsOf(postgres: Postgres, { schema, name }: TableName): Promise<Column[] | undefined> {
  const columns = await postgres.rows<{ name: string | null; type: string; sized: string }>(
    `select attname as name, format_type(atttypid, null) as type, format_type(atttypid, atttypmod) as sized
     from pg_catalog.pg_class as class
     join pg_catalog.pg_namespace as space on space.oid = relnamespace
     left join pg_catalog.pg_attribute on attrelid = class.oid and attnum > 0 and not attisdropped
     where nspname = $1 and relname = $2 and relkind in ('r', 'p', 'v', 'm', 'f')
     order by attnum`,
    [schema, name],
  );
  if (columns.length === 0) return undefined;
  return columns.flatMap(({ name, type, sized }) => (name === null ? [] : [{ name, type: typeFor(type, sized) }]));
}

/** DuckDB's name for a type that `format_type` has spelled without its size, and with it. */
export function typeFor(type: string, sized: string): string {
  // A numeric with a scale would round what it is given, so it is told apart, and widens.
  const known =
    sized.startsWith('numeric(') && type === 'numeric' ? sized.replace('numeric', 'DECIMAL') : TYPES.get(type);
  return known ?? (type === 'json' ? 'JSON' : TEXT);
}
