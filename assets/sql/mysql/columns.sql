, key_columns as (
  -- Three names are too long for an index, without which the joins below take quadratic time. So they are hashed.
  select
    cast(unhex(sha2(concat_ws(char(0), k.table_schema, k.table_name, lower(k.column_name)), 256)) as binary(32)) as column_key,
    k.constraint_name as constraint_name,
    concat(k.referenced_table_schema, '.', k.referenced_table_name, '(', k.referenced_column_name, ')') as target,
    target.table_schema as referenced_schema,
    target.table_name as referenced_table,
    if(target.table_name is null, null, k.referenced_column_name) as referenced_column
  from information_schema.key_column_usage k
  left join relations target
    on target.schema_key = cast(k.referenced_table_schema as binary(256))
    and target.table_key = cast(k.referenced_table_name as binary(256))
),
key_roles as (
  select
    column_key,
    max(constraint_name = 'PRIMARY') as is_primary,
    group_concat(target order by constraint_name separator ', ') as targets,
    min(if(referenced_table is null, null, constraint_name)) as first_key
  from key_columns
  group by column_key
),
foreign_keys as (
  select distinct column_key, constraint_name, referenced_schema, referenced_table, referenced_column
  from key_columns
  where referenced_table is not null
)
select
  'def' as table_catalog, r.table_schema, r.table_name, r.table_type,
  c.column_name as column_name,
  c.ordinal_position as ordinal_position,
  cast(c.data_type as char) as data_type,
  cast(c.column_type as char) as column_type,
  c.character_maximum_length as max_length,
  c.numeric_precision as decimal_digits,
  c.numeric_scale as numeric_scale,
  c.is_nullable as is_nullable,
  -- MariaDB spells the absence of a default as the word NULL.
  if(version() like '%MariaDB%' and c.column_default = 'NULL', null, cast(c.column_default as char)) as column_default,
  if(c.extra like '%auto_increment%', 'YES', 'NO') as is_auto_increment,
  nullif(c.extra, '') as extra_info,
  cast(c.column_comment as char) as remarks,
  if(k.is_primary, 'PRIMARY KEY', null) as constraint_type,
  if(k.targets is null, null, 'YES') as is_foreign_key,
  f.referenced_schema, f.referenced_table, f.referenced_column,
  k.targets as foreign_key_targets
from information_schema.columns c
straight_join relations r
  on r.schema_key = cast(c.table_schema as binary(256)) and r.table_key = cast(c.table_name as binary(256))
left join key_roles k
  on k.column_key = cast(unhex(sha2(concat_ws(char(0), c.table_schema, c.table_name, lower(c.column_name)), 256)) as binary(32))
left join foreign_keys f on f.column_key = k.column_key and f.constraint_name = k.first_key
order by r.schema_key, r.table_key, c.ordinal_position
