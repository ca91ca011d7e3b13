import { readRows } from '../../engine/frame/rows.js';
import type { Driver } from './driver.js';
import type { DatabaseKind } from './location.js';
import { idOf, type NamedTable } from './table-patterns.js';

/** A source's tables, from its own catalog. */

export interface CatalogTable extends NamedTable {
  columns: { name: string; type: string }[];
  /** Those of its columns that `select *` leaves out. */
  invisible: string[];
  /** Its primary key, if that holds for all the rows that reading it gives. */
  key: string[];
  /** It is what its bare name means. */
  isDefault: boolean;
  /** A view, a partition or a foreign table, which no pattern takes. */
  isOptional: boolean;
}

/** A row for each column, in order. `key_place` counts from 1. */
const COLUMNS: Record<DatabaseKind, string> = {
  postgres: `
    select n.nspname::text as table_schema, c.relname::text as table_name, a.attname::text as column_name,
      format_type(a.atttypid, a.atttypmod) as column_type,
      case when c.relkind <> 'r' or not exists (select from pg_inherits where inhparent = c.oid)
        then array_position(k.conkey, a.attnum) end as key_place,
      pg_table_is_visible(c.oid)::int as is_default,
      (c.relkind not in ('r', 'p') or c.relispartition or n.nspname in ('rowsmith', 'metadb'))::int as is_optional
    from pg_class c
    join pg_namespace n on n.oid = c.relnamespace
    join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
    left join pg_constraint k on k.conrelid = c.oid and k.contype = 'p'
    where c.relkind in ('r', 'p', 'v', 'm', 'f') and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
    order by 1, 2, a.attnum`,
  mysql: `
    select c.table_schema as table_schema, c.table_name as table_name, c.column_name as column_name,
      cast(c.column_type as char) as column_type, k.ordinal_position as key_place, 1 as is_default,
      t.table_type = 'VIEW' as is_optional, c.extra like '%INVISIBLE%' as is_invisible
    from information_schema.columns c
    join information_schema.tables t on t.table_schema = database() and binary t.table_name = binary c.table_name
    left join information_schema.key_column_usage k on k.table_schema = database() and k.constraint_name = 'PRIMARY'
      and binary k.table_name = binary c.table_name and k.column_name = c.column_name
    where c.table_schema = database() and t.table_type <> 'SEQUENCE'
    order by binary c.table_name, c.ordinal_position`,
  sqlite: `
    select 'main' as table_schema, t.name as table_name, c.name as column_name, c.type as column_type, c.pk as key_place,
      1 as is_default, t.type <> 'table' as is_optional
    from pragma_table_list as t, pragma_table_xinfo(t.name) as c
    where t.schema = 'main' and t.name not glob 'sqlite_*' and t.ncol > 0 and c.hidden <> 1
    order by t.name, c.cid`,
  duckdb: `
    select c.schema_name as table_schema, c.table_name, c.column_name, c.data_type as column_type,
      list_position(k.constraint_column_names, c.column_name) as key_place, (c.schema_name = 'main')::int as is_default,
      (c.table_oid in (select view_oid from duckdb_views()) or c.schema_name in ('rowsmith', 'metadb'))::int as is_optional
    from duckdb_columns() c
    left join duckdb_constraints() k
      on k.table_oid = c.table_oid and k.database_oid = c.database_oid and k.constraint_type = 'PRIMARY KEY'
    where c.database_name = current_database() and not c.internal
    order by 1, 2, c.column_index`,
};

export async function listTables(driver: Driver): Promise<CatalogTable[]> {
  const tables = new Map<string, CatalogTable>();
  for await (const rows of readRows(await driver.read(COLUMNS[driver.kind]))) {
    for (const row of rows) {
      const [schema, name, column] = [row.table_schema, row.table_name, row.column_name].map(String) as [
        string,
        string,
        string,
      ];
      const [isDefault, isOptional] = [Number(row.is_default) > 0, Number(row.is_optional) > 0];
      const table = tables.get(idOf({ schema, name })) ?? {
        schema,
        name,
        columns: [],
        invisible: [],
        key: [],
        isDefault,
        isOptional,
      };
      tables.set(idOf(table), table);
      table.columns.push({ name: column, type: String(row.column_type) });
      if (Number(row.is_invisible) > 0) table.invisible.push(column);
      if (Number(row.key_place) > 0) table.key[Number(row.key_place) - 1] = column;
    }
  }
  // A user who may see only a part of a key sees none.
  return [...tables.values()].map((table) => (table.key.includes(undefined as never) ? { ...table, key: [] } : table));
}
