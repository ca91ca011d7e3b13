select
  current_database() as procedure_catalog,
  s.nspname as procedure_schema,
  p.proname as procedure_name,
  '(' || oidvectortypes(p.proargtypes) || ')' as identity_signature,
  (
    select 'YES'
    from pg_catalog.pg_class c
    join pg_catalog.pg_attribute a on a.attrelid = c.oid
    where c.relnamespace = s.oid and c.relname = '_procedures_' and a.attname = p.proname
  ) as shares_column_name,
  pg_get_functiondef(p.oid) as procedure_definition,
  pg_get_userbyid(p.proowner) as source_owner,
  obj_description(p.oid, 'pg_proc') as remarks
from pg_catalog.pg_proc p
join schemas s on s.oid = p.pronamespace
where p.prokind = 'p'
  and not exists (
    select from pg_catalog.pg_depend where classid = 'pg_catalog.pg_proc'::regclass and objid = p.oid and deptype = 'e'
  )
order by 2, 3, 4
