select
  current_database() as table_catalog,
  r.nspname as table_schema,
  r.relname as table_name,
  r.table_type,
  obj_description(r.oid, 'pg_class') as remarks,
  (select count(*) from pg_catalog.pg_attribute where attrelid = r.oid and attnum > 0 and not attisdropped) as column_count,
  -- Estimates from the last ANALYZE, which need no lock on the table.
  nullif(r.reltuples, -1)::bigint as row_count,
  case when r.reltuples >= 0 then greatest(r.relpages, 0) * current_setting('block_size')::bigint end as size_bytes,
  r.relispartition as is_partition,
  parent.nspname as parent_table_schema,
  parent.relname as parent_table_name,
  parent.relispartition as parent_is_partition,
  case when r.relispartition then
    (select pg_get_expr(relpartbound, oid) from pg_catalog.pg_class where oid = r.oid)
  end as partition_constraint,
  case p.partstrat when 'r' then 'RANGE' when 'l' then 'LIST' when 'h' then 'HASH' end as partition_strategy,
  case when r.relkind = 'p' then
    (select count(*) from pg_catalog.pg_inherits where inhparent = r.oid)
  end as partition_count
from relations r
left join pg_catalog.pg_partitioned_table p on p.partrelid = r.oid
left join pg_catalog.pg_inherits i on i.inhrelid = r.oid and r.relispartition
left join relations parent on parent.oid = i.inhparent
where not r.is_view
order by r.nspname, r.relname
