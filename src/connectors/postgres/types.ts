import { engine } from '../../engine/duckdb/session.js';
import type { Column } from '../../engine/frame/relation.js';
import { decimalType, INSTANT, MAX_DIGITS, TEXT } from '../../engine/types/rules.js';
import { ident } from '../../sql/quote.js';
import { warn } from '../../support/scope.js';

/** PostgreSQL's values, from their text form to DuckDB's types. A type with no exact match stays text. */

export interface PostgresField {
  name: string;
  oid: number;
  /** The type's modifier, which holds a numeric's precision and scale; -1 for none. */
  modifier: number;
}

export const JSON_OID = 114;
const NUMERIC_OID = 1700;
const TEXT_OIDS = [25, 1042, 1043];

const TYPES: Record<number, string | undefined> = {
  16: 'BOOLEAN',
  17: 'BLOB',
  20: 'BIGINT',
  21: 'SMALLINT',
  23: 'INTEGER',
  26: 'BIGINT',
  [JSON_OID]: 'JSON',
  700: 'FLOAT',
  701: 'DOUBLE',
  1082: 'DATE',
  1083: 'TIME',
  1114: 'TIMESTAMP',
  1184: INSTANT,
  1266: 'TIME WITH TIME ZONE',
  2950: 'UUID',
  3802: 'JSON',
};

function fromText(text: string, type: string): string {
  if (type === TEXT) return text;
  if (type === 'BLOB') return `unhex(substr(${text}, 3))`;
  if (type !== 'DATE' && !type.startsWith('TIMESTAMP')) return `cast(${text} as ${type})`;
  return `cast(if(ends_with(${text}, ' BC'), regexp_replace(${text}, '^(\\S+)(.*) BC$', '\\1 (BC)\\2'), ${text}) as ${type})`;
}

/** A numeric has no limit and may be NaN, so its values decide. */
export async function numericColumn(
  { name, modifier }: Omit<PostgresField, 'oid'>,
  text: string,
  source: string,
  mayHoldNaN = true,
): Promise<Column> {
  const [precision, scale] = [(modifier - 4) >> 16, (modifier - 4) & 0xffff];
  const isSized = modifier >= 4 && precision <= MAX_DIGITS && scale <= precision;
  const sized = { name, type: `DECIMAL(${precision},${scale})` };
  if (isSized && !mayHoldNaN) return sized;
  const [size] = await engine.rows<{ digits: number | null; scale: number; special: boolean }>(`
    select
      max(length(split_part(ltrim(${text}, '-'), '.', 1)))::integer as digits,
      max(length(split_part(${text}, '.', 2)))::integer as scale,
      bool_or(${text} in ('NaN', 'Infinity', '-Infinity')) as special
    from ${source}`);
  if (isSized && !size?.special) return sized;
  if (!size?.digits) return { name, type: decimalType(1, 0), untyped: true };
  if (!size.special && size.digits + size.scale <= MAX_DIGITS)
    return { name, type: decimalType(size.digits, size.scale) };
  warn(
    `column "${name}" is read as text, because it holds ${size.special ? 'NaN or Infinity' : `more than ${MAX_DIGITS} digits`}`,
  );
  return { name, type: TEXT, numeric: true };
}

/** Typed columns, and a select list for them, over a `source` whose text columns are `c0`, `c1` and so on. */
export async function typedColumns(
  fields: readonly PostgresField[],
  source: string,
  mayHoldNaN = true,
): Promise<{ columns: Column[]; selectList: string }> {
  const columns: Column[] = [];
  for (const [index, field] of fields.entries()) {
    const column =
      field.oid === NUMERIC_OID
        ? await numericColumn(field, `c${index}`, source, mayHoldNaN)
        : { name: field.name, type: TYPES[field.oid] ?? TEXT };
    columns.push({ ...column, origins: [] });
  }
  return {
    columns,
    selectList: columns.map(({ name, type }, index) => `${fromText(`c${index}`, type)} as ${ident(name)}`).join(', '),
  };
}

/** Whether the type is one of the common ones, none of which is nested. */
export const isScalar = (oid: number): boolean => oid in TYPES || [NUMERIC_OID, ...TEXT_OIDS].includes(oid);
