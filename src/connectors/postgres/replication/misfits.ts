import { engine } from '../../../engine/duckdb/session.js';
import { literal } from '../../../sql/quote.js';
import { warn } from '../../../support/scope.js';
import type { ReadRequest } from '../../files/options.js';
import type { TextRows } from '../read.js';
import { JSON_OID, type PostgresField } from '../types.js';

/** Values that PostgreSQL holds and DuckDB's matching type does not. The log cannot be mended, so none may stop a feed. */

const TEXT_OID = 25;

const LATE_TIME = {
  cause: 'a time after the year 294246',
  condition: (text: string): string => `regexp_matches(${text}, '^294(24[7-9]|2[5-9]\\d)-')`,
};

const LIMITS: Record<number, typeof LATE_TIME | undefined> = {
  [JSON_OID]: {
    cause: 'JSON with half of a surrogate pair',
    condition: (text) => `(contains(${text}, '\\u') and not json_valid(${text}))`,
  },
  1114: LATE_TIME,
  1184: LATE_TIME,
};

/** Text without a match holds no misfit. */
export const MAY_MISFIT = /\\u[dD]|2942\d\d-/;

export const hasLimit = ({ oid }: PostgresField): boolean => oid in LIMITS;

/** Sets the rows with such a value aside if `reject` is given. Otherwise their column is read as text. */
export async function withoutMisfits(rows: TextRows, table: string, reject: ReadRequest['reject']): Promise<TextRows> {
  const limits = rows.fields.flatMap((field, index) => {
    const limit = LIMITS[field.oid];
    return limit ? [{ field, cause: limit.cause, condition: limit.condition(`c${index}`) }] : [];
  });
  if (limits.length === 0) return rows;
  const [found] = await engine.rows<Record<string, boolean>>(`
    select ${limits.map(({ condition }, index) => `bool_or(${condition}) as limit_${index}`).join(', ')}
    from ${rows.source}`);
  const passed = limits.filter((_, index) => found?.[`limit_${index}`]);
  if (passed.length === 0) return rows;
  if (!reject) {
    for (const { field, cause } of passed)
      warn(`${table}.${field.name} is read as text, because it holds ${cause}; on_error: reject sets such rows aside`);
    const isText = new Set(passed.map(({ field }) => field));
    return { ...rows, fields: rows.fields.map((field) => (isText.has(field) ? { ...field, oid: TEXT_OID } : field)) };
  }

  const firstPassed = `case ${passed.map(({ condition }, index) => `when ${condition} then ${index}`).join(' ')} end`;
  const members = rows.fields.map(({ name }, index) => `${literal(name)}, c${index}`);
  const misfits = await engine.rows<{ passed: number; record: string }>(`
    select ${firstPassed} as passed, cast(json_object(${members.join(', ')}) as varchar) as record
    from ${rows.source}
    where ${firstPassed} is not null`);
  for (const { passed: index, record } of misfits) {
    const { field, cause } = passed[index] as (typeof passed)[number];
    reject({ file: table, line: 0, column: field.name, cause: `it holds ${cause}`, record });
  }
  return {
    ...rows,
    source: `(select * from ${rows.source} where ${firstPassed} is null)`,
    count: rows.count - misfits.length,
  };
}
