, key_columns as (
  select
    schema_name, table_name, constraint_type, constraint_index, referenced_table,
    unnest(constraint_column_names) as column_name,
    unnest(referenced_column_names) as referenced_column
  from duckdb_constraints()
  where database_name = current_database() and constraint_type in ('PRIMARY KEY', 'FOREIGN KEY')
),
key_roles as (
  -- A foreign key cannot leave its schema, and spells its target in any case.
  select
    k.schema_name, k.table_name, k.column_name,
    bool_or(k.constraint_type = 'PRIMARY KEY') as is_primary,
    string_agg(k.referenced_table || '(' || k.referenced_column || ')', ', ' order by k.constraint_index) as targets,
    arg_min(c.table_name, k.constraint_index) as referenced_table,
    arg_min(c.column_name, k.constraint_index) as referenced_column
  from key_columns k
  left join (from duckdb_columns() semi join relations using (database_name, schema_name, table_name)) c
    on c.schema_name = k.schema_name
    and lower(c.table_name) = lower(k.referenced_table)
    and lower(c.column_name) = lower(k.referenced_column)
  group by all
)
select
  database_name as table_catalog,
  schema_name as table_schema,
  table_name,
  r.table_type,
  column_name,
  c.column_index as ordinal_position,
  c.data_type,
  c.numeric_precision as decimal_digits,
  c.numeric_scale,
  if(c.is_nullable, 'YES', 'NO') as is_nullable,
  c.column_default,
  c.comment as remarks,
  if(k.is_primary, 'PRIMARY KEY', null) as constraint_type,
  if(k.targets is null, null, 'YES') as is_foreign_key,
  if(k.referenced_table is null, null, schema_name) as referenced_schema,
  k.referenced_table,
  k.referenced_column,
  k.targets as foreign_key_targets
from duckdb_columns() c
join relations r using (database_name, schema_name, table_name)
left join key_roles k using (schema_name, table_name, column_name)
order by schema_name, table_name, c.column_index
