import { namesOf } from '../engine/frame/relation.js';
import { isNumeric } from '../engine/types/rules.js';
import { ident, idents, literal } from '../sql/quote.js';
import { ConfigError } from '../support/errors.js';
import { ANY_NUMBER, mainOf, type TableName, tableLabel, tableSql } from '../warehouse/interface.js';
import { type Entry, recordsOf } from '../warehouse/metadata/managed-tables.js';
import type { QuerySite } from '../warehouse/model-site.js';
import type { NativeColumn } from '../warehouse/stored-object.js';
import { type Grid, shortened, valuesOf } from './grid.js';

/** Every version of one record in a table with history. */

export interface Versions extends Grid {
  /** The columns that a record is looked up by. */
  key: string[];
  /** For each row, the columns in which it differs from the version before it. */
  changed: string[][];
}

const MAX_VERSIONS = 200;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** Compares values and not their spelling. A number is left bare, since as text it would be rounded to the column's type. */
function equalsSql({ name, type }: NativeColumn, typed: string): string {
  if (!isNumeric(type) && type !== ANY_NUMBER) return `${ident(name)} = ${literal(typed)}`;
  return NUMBER.test(typed.trim()) ? `${ident(name)} = ${typed.trim()}` : 'false';
}

/** Oldest first. One key has a record for each origin, and in a child table for each place in the array. */
export async function versionsOf(site: QuerySite, named: TableName, values: readonly string[]): Promise<Versions> {
  const table = { ...named, name: named.name.replace(/__$/, '') };
  const [stored] =
    site.format > 0
      ? await site.rows<{ entry: string }>(`select entry from rowsmith.managed_table where ${recordsOf(table)}`)
      : [];
  const { kind, key = [], ordinals = [] } = JSON.parse(stored?.entry ?? '{}') as Partial<Entry>;
  if (kind !== 'history') throw new ConfigError(`${tableLabel(table)} keeps no history of its own.`);
  const source = tableSql(mainOf(table));
  const described = await site.describe(`select * from ${source}`);
  const columns = namesOf(described).filter((name) => !['__id', '__current'].includes(name));
  if (values.length === 0 || values.length !== key.length) return { key, columns, rows: [], changed: [] };

  const conditions = key.map((name, at) =>
    equalsSql(described.find((one) => one.name === name) as NativeColumn, `${values[at]}`),
  );
  const record = ['__origin', ...ordinals];
  const lines = await site.lines(`
    select * from (
      select * from ${source} where ${conditions.join(' and ')} order by __start desc, __id desc limit ${MAX_VERSIONS}
    ) as latest
    order by ${idents(record)}, __start, __id`);
  const rows = lines.map((line) => valuesOf(line, columns));
  const changed = rows.map((row, at) => {
    const differing = columns.filter((_, index) => row[index] !== rows[at - 1]?.[index]);
    const isFirst = at === 0 || differing.some((name) => record.includes(name));
    return isFirst ? [] : differing.filter((name) => !['__start', '__end'].includes(name));
  });
  const note = lines.length === MAX_VERSIONS ? `These are the last ${MAX_VERSIONS} versions.` : undefined;
  return { key, columns, rows: rows.map((row) => row.map(shortened)), changed, note };
}
