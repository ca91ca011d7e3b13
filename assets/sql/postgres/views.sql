select
  current_database() as table_catalog,
  r.nspname as table_schema,
  r.relname as table_name,
  r.table_type,
  obj_description(r.oid, 'pg_class') as remarks,
  (select count(*) from pg_catalog.pg_attribute where attrelid = r.oid and attnum > 0) as column_count,
  case when r.relkind = 'm' then nullif(r.reltuples, -1)::bigint end as row_count,
  format(
    'CREATE %s %I.%I AS%s',
    case r.relkind when 'v' then 'OR REPLACE VIEW' else 'MATERIALIZED VIEW' end,
    r.nspname, r.relname, pg_get_viewdef(r.oid)
  ) as view_definition
from relations r
where r.is_view
order by r.nspname, r.relname
