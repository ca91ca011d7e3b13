import type { Connection } from '../../../engine/duckdb/session.js';
import { literal } from '../../../sql/quote.js';
import type { TableName } from '../../interface.js';
import { tableSql } from '../../interface.js';
import { recordsOf } from '../../metadata/managed-tables.js';
import type { Belonging } from '../carry-over.js';

/** What users have put on a DuckDB table. One about a single column names it. */
export async function belongingsOf(
  connection: Connection,
  table: TableName,
): Promise<(Belonging & { column?: string })[]> {
  const [own, name] = [`database_name = current_database() and ${recordsOf(table)}`, literal(tableSql(table))];
  const quoted = (column: string): string => `'"' || replace(${column}, '"', '""') || '"'`;
  const altered = (column: string, how: string): string =>
    `'alter table ' || ${name} || ' alter column ' || ${quoted(column)} || ${how}`;
  const rows = await connection.rows<{ key: string | null; statement: string; column: string | null }>(`
    select null as key, ${altered('name', "' set default ' || dflt_value")} as statement, name as "column", 1 as place
    from pragma_table_info(${name}) where dflt_value is not null
    union all
    select null,
      case constraint_type when 'NOT NULL' then ${altered('constraint_column_names[1]', "' set not null'")}
        else 'alter table ' || ${name} || ' add ' || constraint_text end,
      case constraint_type when 'NOT NULL' then constraint_column_names[1] end, 2 + (constraint_type <> 'NOT NULL')::integer
    from duckdb_constraints() where ${own}
    union all
    select 'index ' || index_name, sql, null, 4 from duckdb_indexes() where ${own} and not starts_with(index_name, 'rowsmith_')
    union all
    select 'comment', 'comment on table ' || ${name} || ' is ''' || replace(comment, '''', '''''') || '''', null, 0
    from duckdb_tables() where ${own} and comment is not null
    order by place`);
  return rows.map(({ key, statement, column }) => ({ key: key ?? statement, statement, column: column ?? undefined }));
}
