import type { Column, Relation } from '../engine/frame/relation.js';
import { TEXT } from '../engine/types/rules.js';
import { ident, idents, literal } from '../sql/quote.js';
import type { Filter, TableNeed } from '../sql/table-needs.js';
import { folded, keyOfName } from '../support/names.js';
import { ANY_NUMBER } from './interface.js';

/** Reads only the columns and rows of a stored table that its reader needs. */

const isDay = (text: string): boolean =>
  /^[1-9]\d{3}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text);

/** Undefined unless every database compares the two alike. A floating-point number, or the order of texts, may differ. */
function valueSql(
  { type, nativeType = 'text' }: Column,
  { operator }: Filter,
  { kind, text }: Filter['values'][number],
): string | undefined {
  if (/^(SMALLINT|INTEGER|BIGINT|DECIMAL\([\d,]+\))$/.test(type) || type === ANY_NUMBER)
    return kind === 'number' && /^-?\d{1,15}(\.\d{1,15})?$/.test(text) ? text : undefined;
  if (type === 'DATE') return kind !== 'number' && isDay(text) ? `date ${literal(text)}` : undefined;
  if (type === 'BOOLEAN') return kind === 'boolean' && /^(true|false)$/.test(text) ? text : undefined;
  const isPlainText = type === TEXT && /^(text|character varying(\(\d+\))?)$/.test(nativeType);
  return isPlainText && kind === 'text' && ['=', 'in'].includes(operator) && !text.includes('\0')
    ? literal(text)
    : undefined;
}

function conditionOf(filter: Filter, columns: readonly Column[]): string[] {
  const [column, twin] = columns.filter(({ name }) => folded(name) === filter.column);
  if (!column || twin) return [];
  const values = filter.values.map((value) => valueSql(column, filter, value));
  return !values.includes(undefined) ? [`${ident(column.name)} ${filter.operator} (${values.join(', ')})`] : [];
}

/** `read` runs a query of `source`. The columns that it leaves out come back as nulls, so that errors can still suggest them. */
export async function readNeededPart(
  source: string,
  columns: readonly Column[],
  need: TableNeed | undefined,
  read: (sql: string) => Promise<Relation>,
): Promise<Relation> {
  // The need is in folded names, which cannot tell `KEY` from `key`.
  if (columns.some(({ name }) => keyOfName(name) !== name)) return read(`select * from ${source}`);
  const conditions = (need?.filters ?? []).flatMap((filter) => conditionOf(filter, columns));
  const from = `from ${source}${conditions.length > 0 ? ` where ${conditions.join(' and ')}` : ''}`;
  const wanted = columns.filter(({ name }) => need?.columns?.has(folded(name)) ?? true).map(({ name }) => name);
  if (wanted.length === columns.length) return read(`select * ${from}`);

  const part = await read(`select ${wanted.length > 0 ? idents(wanted) : 'true as present'} ${from}`);
  const items = columns.map(({ name }) =>
    wanted.includes(name) ? ident(name) : `cast(null as ${TEXT}) as ${ident(name)}`,
  );
  return {
    ...part,
    sql: `select ${items.join(', ')} from (${part.sql})`,
    columns: columns.map(
      ({ name }) => (wanted.includes(name) && part.columns[wanted.indexOf(name)]) || { name, type: TEXT },
    ),
  };
}
