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
where table_type = 'VIEW'
order by schema_name, table_name
