select
  'main' as table_catalog,
  'main' as table_schema,
  r.name as table_name,
  r.table_type,
  (select count(*) from pragma_table_xinfo(r.readable_name) where hidden <> 1) as column_count,
  r.sql as view_definition
from relations r
where r.table_type = 'TABLE'
order by r.name
