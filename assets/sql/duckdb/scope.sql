-- The schemas and relations that the filters leave. Every other query here starts with this.
with schemas as (
  select database_name, schema_name, comment
  from duckdb_schemas()
  where database_name = current_database()
    and schema_name not in ('information_schema', 'pg_catalog')
    and regexp_matches(database_name || '.' || schema_name, '{normalized_include_regex}')
    and not regexp_matches(database_name || '.' || schema_name, '{normalized_exclude_regex}')
),
relations as (
  select *
  from (
    select database_name, schema_name, table_name, 'TABLE' as table_type, comment, column_count, estimated_size, sql
    from duckdb_tables()
    union all
    select database_name, schema_name, view_name, 'VIEW', comment, column_count, null, sql
    from duckdb_views()
    where not internal
  )
  semi join schemas using (database_name, schema_name)
  where not regexp_matches(table_name, '{exclude_table_regex}')
),
tables_and_views as (
  select
    database_name as table_catalog,
    schema_name as table_schema,
    table_name,
    table_type,
    comment as remarks,
    column_count,
    estimated_size as row_count,
    sql as view_definition
  from relations
)
