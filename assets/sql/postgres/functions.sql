select
  current_database() as function_catalog,
  s.nspname as function_schema,
  p.proname as function_name,
  '(' || oidvectortypes(p.proargtypes) || ')' as identity_signature,
  '(' || pg_get_function_arguments(p.oid) || ')' as argument_signature,
  case when exists (
    select from pg_catalog.pg_class where relnamespace = s.oid and relname = p.proname
  ) then 'YES' end as shares_table_name,
  pg_get_function_result(p.oid) as data_type,
  l.lanname as function_language,
  case when p.prokind <> 'a' then pg_get_functiondef(p.oid) end as function_definition,
  obj_description(p.oid, 'pg_proc') as remarks
from pg_catalog.pg_proc p
join schemas s on s.oid = p.pronamespace
join pg_catalog.pg_language l on l.oid = p.prolang
where p.prokind <> 'p'
  -- An extension's functions are not the database's own.
  and not exists (
    select from pg_catalog.pg_depend where classid = 'pg_catalog.pg_proc'::regclass and objid = p.oid and deptype = 'e'
  )
order by 2, 3, 4
