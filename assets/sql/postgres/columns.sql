, foreign_keys as (
  -- A column in several keys refers to the first by name whose table is in the crawl, and lists them all.
  select distinct on (k.conrelid, pair.own)
    k.conrelid, pair.own, target.nspname, target.relname,
    case when target.oid is not null then a.attname end as attname,
    string_agg(format('%s(%I)', k.confrelid::regclass, a.attname), ', ') over (
      partition by k.conrelid, pair.own order by k.conname rows between unbounded preceding and unbounded following
    ) as targets
  from pg_catalog.pg_constraint k
  cross join unnest(k.conkey, k.confkey) as pair(own, other)
  join pg_catalog.pg_attribute a on a.attrelid = k.confrelid and a.attnum = pair.other
  left join relations target on target.oid = k.confrelid
  where k.contype = 'f'
    -- A key to a partitioned table has a hidden copy for each of its partitions.
    and not exists (select from pg_catalog.pg_constraint whole where whole.oid = k.conparentid and whole.conrelid = k.conrelid)
  order by k.conrelid, pair.own, target.oid is null, k.conname
)
select
  current_database() as table_catalog,
  r.nspname as table_schema,
  r.relname as table_name,
  r.table_type,
  a.attname as column_name,
  a.attnum as ordinal_position,
  format_type(a.atttypid, null) as data_type,
  format_type(a.atttypid, a.atttypmod) as column_type,
  information_schema._pg_char_max_length(a.atttypid, a.atttypmod) as max_length,
  information_schema._pg_numeric_precision(a.atttypid, a.atttypmod) as decimal_digits,
  information_schema._pg_numeric_scale(a.atttypid, a.atttypmod) as numeric_scale,
  case when a.attnotnull then 'NO' else 'YES' end as is_nullable,
  pg_get_expr(d.adbin, d.adrelid) as column_default,
  case when a.attidentity <> '' then 'YES' else 'NO' end as is_identity,
  case when a.attgenerated <> '' then 'ALWAYS' else 'NEVER' end as is_generated,
  note.description as remarks,
  case when a.attnum = any(k.conkey) then 'PRIMARY KEY' end as constraint_type,
  case when f.own is not null then 'YES' end as is_foreign_key,
  f.nspname as referenced_schema,
  f.relname as referenced_table,
  f.attname as referenced_column,
  f.targets as foreign_key_targets,
  r.relispartition as belongs_to_partition,
  case when a.attnum = any(p.partattrs::int2[]) then 'YES' end as is_partition,
  array_position(p.partattrs::int2[], a.attnum) + 1 as partition_order
from relations r
join pg_catalog.pg_attribute a on a.attrelid = r.oid and a.attnum > 0 and not a.attisdropped
left join pg_catalog.pg_attrdef d on d.adrelid = r.oid and d.adnum = a.attnum
left join pg_catalog.pg_description note
  on note.classoid = 'pg_catalog.pg_class'::regclass and note.objoid = r.oid and note.objsubid = a.attnum
left join pg_catalog.pg_constraint k on k.conrelid = r.oid and k.contype = 'p'
left join foreign_keys f on f.conrelid = r.oid and f.own = a.attnum
left join pg_catalog.pg_partitioned_table p on p.partrelid = r.oid
order by r.nspname, r.relname, a.attnum
