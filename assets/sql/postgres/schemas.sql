select
  current_database() as catalog_name,
  s.nspname as schema_name,
  obj_description(s.oid, 'pg_namespace') as remarks,
  count(r.oid) filter (where not r.is_view) as table_count,
  count(r.oid) filter (where r.is_view) as views_count
from schemas s
left join relations r on r.relnamespace = s.oid
group by s.oid, s.nspname
order by s.nspname
