select
  'def' as catalog_name,
  s.name as schema_name,
  count(if(r.table_type <> 'VIEW', 1, null)) as table_count,
  count(if(r.table_type = 'VIEW', 1, null)) as views_count
from scoped_schemas s
left join relations r on r.schema_key = s.schema_key
group by s.schema_key, s.name
order by s.schema_key
