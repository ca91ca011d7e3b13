select
  'def' as table_catalog, r.table_schema, r.table_name, r.table_type, c.column_count,
  nullif(v.view_definition, '') as view_definition
from information_schema.views v
join relations r on r.schema_key = cast(v.table_schema as binary(256)) and r.table_key = cast(v.table_name as binary(256))
left join column_counts c on c.schema_key = r.schema_key and c.table_key = r.table_key
order by r.schema_key, r.table_key
