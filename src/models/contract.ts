import { columnNamed } from '../engine/frame/relation.js';
import { typeLabel } from '../engine/types/rules.js';
import { ident, idents, literal } from '../sql/quote.js';
import { DataError } from '../support/errors.js';
import { someOf } from '../support/messages.js';
import { folded } from '../support/names.js';
import { warn } from '../support/scope.js';
import type { TableName } from '../warehouse/interface.js';
import { tableSql } from '../warehouse/interface.js';
import type { QuerySite } from '../warehouse/model-site.js';
import type { NativeColumn } from '../warehouse/stored-object.js';
import { digest } from '../warehouse/table-id.js';
import type { Model } from './model.js';

/** The columns that a model promises, and what it says of them. */

const columnCalled = (columns: readonly NativeColumn[], name: string): NativeColumn =>
  columnNamed({ columns }, name) as NativeColumn;

const hasColumn = (columns: readonly NativeColumn[], name: string): boolean =>
  columns.some((column) => folded(column.name) === folded(name));

/** The columns of its query, or of `sql` in its place. */
export async function describeModel(site: QuerySite, model: Model, sql = model.query.text): Promise<NativeColumn[]> {
  const columns = await site.describe(sql);
  const twice = columns.find(
    ({ name }, index) =>
      columns.findIndex((other) => site.dialect.nameKey(other.name) === site.dialect.nameKey(name)) < index,
  );
  if (twice)
    throw new DataError(`the query has two columns named "${twice.name}"`, { hint: 'Give one another name with AS.' });
  for (const name of model.indexes.flatMap((index) => index.columns)) columnCalled(columns, name);
  await checkContract(site, model.columns, columns, 'query');
  const gone = Object.keys(model.columns).filter((name) => !hasColumn(columns, name));
  if (gone.length > 0) warn(`the query does not give ${someOf(gone)}, for which there is a description`);
  return columns;
}

export async function checkContract(
  site: QuerySite,
  promised: Model['columns'],
  columns: readonly NativeColumn[],
  subject: 'query' | 'table',
): Promise<void> {
  const typed = Object.entries(promised).flatMap(([name, { type }]) => (type ? [{ name, type }] : []));
  for (const { name } of typed) columnCalled(columns, name);
  if (typed.length === 0) return;
  const wanted = await site.describe(
    `select ${typed.map(({ type }, index) => `cast(null as ${type}) as c${index}`).join(', ')}`,
  );
  const faults = typed.flatMap(({ name, type }, index) => {
    // A type without a size, such as decimal, stands for any size.
    const spell = ({ nativeType }: NativeColumn): string =>
      type.includes('(') ? nativeType : nativeType.replace(/\([\d, ]+\)/, '');
    const actual = columnCalled(columns, name);
    return spell(actual) === spell(wanted[index] as NativeColumn)
      ? []
      : `"${name}" is ${typeLabel(actual.nativeType)}, not ${type}`;
  });
  if (faults.length > 0)
    throw new DataError(`the ${subject} breaks its contract: ${faults.join('; ')}`, {
      hint:
        subject === 'query' ? 'Cast the column, or change its type under columns.' : 'Change its type under columns.',
    });
}

export const commentsHash = ({ description, columns }: Model): string =>
  digest([description ?? null, Object.entries(columns).map(([name, column]) => [name, column.description ?? null])]);

/** With `clears`, a column or table that has no description loses the comment that it had. */
export function commentStatements(model: Model, columns: readonly NativeColumn[], clears: boolean): string[] {
  const descriptions = new Map(
    Object.entries(model.columns)
      .filter(([name]) => hasColumn(columns, name))
      .map(([name, { description }]) => [columnCalled(columns, name).name, description]),
  );
  const subjects: [string, string | undefined][] = [
    [`${model.materialize} ${tableSql(model.table)}`, model.description],
    ...columns.map(({ name }): [string, string | undefined] => [
      `column ${tableSql(model.table)}.${ident(name)}`,
      descriptions.get(name),
    ]),
  ];
  return subjects
    .filter(([, text]) => clears || text)
    .map(([subject, text]) => `comment on ${subject} is ${literal(text)}`);
}

export function indexStatements(
  model: Model,
  table: TableName,
  columns: readonly NativeColumn[],
  prefix: string,
): string[] {
  return model.indexes.map(({ columns: names, unique }, index) => {
    const list = idents(names.map((name) => columnCalled(columns, name).name));
    return `create ${unique ? 'unique ' : ''}index ${ident(`${prefix}${index + 1}`)} on ${tableSql(table)} (${list})`;
  });
}
