select
  s.database_name as catalog_name,
  s.schema_name,
  s.comment as remarks,
  count(*) filter (r.table_type = 'TABLE') as table_count,
  count(*) filter (r.table_type = 'VIEW') as views_count
from schemas s
left join relations r using (schema_name)
group by all
order by s.schema_name
