-- The schemas and relations that the filters leave. Every other query here starts with this.
-- information_schema ignores case where names do not, so names are matched as bytes: the *_key columns.
with scoped_schemas as (
  select schema_name as name, cast(schema_name as binary(256)) as schema_key
  from information_schema.schemata
  where if(
      database() is null,
      schema_name not in ('information_schema', 'mysql', 'performance_schema', 'sys'),
      cast(schema_name as binary) = cast(database() as binary)
    )
    and convert(concat('def.', schema_name) using utf8mb4) collate utf8mb4_bin regexp '{normalized_include_regex}'
    and convert(concat('def.', schema_name) using utf8mb4) collate utf8mb4_bin not regexp '{normalized_exclude_regex}'
),
relations as (
  -- DISTINCT makes the server store and index these rows once, instead of reading them again for each join.
  select distinct
    s.schema_key,
    cast(t.table_name as binary(256)) as table_key,
    t.table_schema as table_schema,
    t.table_name as table_name,
    if(t.table_type like '%VIEW', 'VIEW', if(t.create_options like '%partitioned%', 'PARTITIONED TABLE', 'TABLE')) as table_type,
    t.table_comment as remarks,
    t.table_rows as row_count,
    t.data_length as size_bytes,
    t.engine as engine
  from information_schema.tables t
  join scoped_schemas s on s.schema_key = cast(t.table_schema as binary(256))
  where convert(t.table_name using utf8mb4) collate utf8mb4_bin not regexp '{exclude_table_regex}'
),
column_counts as (
  select cast(table_schema as binary(256)) as schema_key, cast(table_name as binary(256)) as table_key, count(*) as column_count
  from information_schema.columns
  group by 1, 2
)
