import type { Postgres } from '../../../connectors/postgres/connection.js';
import { hasRows } from '../../../engine/duckdb/session.js';
import type { Column, Relation } from '../../../engine/frame/relation.js';
import { TEXT } from '../../../engine/types/rules.js';
import { ident } from '../../../sql/quote.js';
import { DataError, QueryError } from '../../../support/errors.js';
import { warn } from '../../../support/scope.js';
import { type TableName, tableLabel, tableSql } from '../../interface.js';
import type { Transaction } from '../../transaction.js';

/** Columns that users made, such as `timestamp(0)` or `money`, which round or cut a value without a word. */

/** Each column's type, and the type beneath any domains, with and without its size. */
const COLUMNS = `
  with recursive layers as (
    select attname, format_type(atttypid, atttypmod) as own, atttypid as type, atttypmod as size, false as is_domain
    from pg_catalog.pg_attribute
    where attrelid = to_regclass($1) and attnum > 0 and not attisdropped
    union all
    select attname, own, typbasetype, typtypmod, true
    from layers join pg_catalog.pg_type on pg_type.oid = type and typtype = 'd'
  )
  select attname as name, own, format_type(type, size) as sized, format_type(type, -1) as base, is_domain
  from layers join pg_catalog.pg_type on pg_type.oid = type and typtype <> 'd'`;

interface Described {
  name: string;
  own: string;
  sized: string;
  base: string;
  is_domain: boolean;
}

/** For the types that lose something even without a size, one that does not. */
const WIDER = new Map([
  ['money', 'numeric'],
  ['name', 'text'],
  ['"char"', 'text'],
  ['bpchar', 'text'],
  ['character varying', 'text'],
]);

/** Schema evolution knows of plain numerics and dates, but not of domains over them. */
function widerType({ sized, base, is_domain }: Described): string | undefined {
  if (base === 'date' && is_domain) return 'timestamp';
  if ((base === 'numeric' && !is_domain) || sized === 'character varying') return undefined;
  return WIDER.get(base) ?? (sized === base ? undefined : base);
}

/** Takes the size off each column that would change one of `rows`' values. Where the type is more than a size, it refuses. */
export async function makeRoom(
  postgres: Postgres,
  transaction: Pick<Transaction, 'stage' | 'changeType'>,
  table: TableName,
  rows: Relation,
): Promise<void> {
  for (const described of await postgres.rows<Described>(COLUMNS, [tableSql(table)])) {
    const { name, own, sized, base } = described;
    const [wider, column] = [widerType(described), rows.columns.find((candidate) => candidate.name === name)];
    if (!wider || !column || column.untyped) continue;
    const sql = `select distinct ${ident(name)} from (${rows.sql})`;
    const values = await transaction.stage({ ...rows, sql, columns: [column] });
    if (!(await changesAny(postgres, values, column, sized, wider))) continue;
    const subject = `column "${name}" of ${tableLabel(table)}`;
    const isText = wider === 'text';
    if (described.is_domain || (column.type === TEXT && !isText)) {
      throw new DataError(`${subject} is ${own}, which would round or cut some of these values`, {
        hint: `Nothing was changed. Alter its type to ${wider}, or round the values in a sql step.`,
      });
    }
    if (isText) warn(`${subject} widens from ${own} to text`);
    await transaction.changeType(table, column, isText ? TEXT : base);
  }
}

async function changesAny(
  postgres: Postgres,
  values: string,
  { name }: Column,
  narrow: string,
  wider: string,
): Promise<boolean> {
  const text = `cast(${ident(name)} as text)`;
  const changed = `cast(cast(${text} as ${narrow}) as ${wider}) is distinct from cast(${text} as ${wider})`;
  await postgres.run('savepoint trying');
  try {
    return await hasRows(`select 1 from ${values} where ${changed}`, postgres);
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    // Such a value is in the narrow type's own notation, as $1.50 is, or else the load itself refuses it.
    await postgres.run('rollback to trying');
    return false;
  }
}
