, foreign_keys as materialized (
  select
    r.name as table_name,
    k."from" as column_name,
    target.name as referenced_table,
    -- A key that names no columns refers to the primary key.
    (
      select c.name from pragma_table_xinfo(target.readable_name) c
      where iif(k."to" is null, c.pk = k.seq + 1, c.name = k."to" collate nocase)
    ) as referenced_column,
    group_concat(k."table" || coalesce('(' || k."to" || ')', ''), ', ') over (partition by r.name, k."from") as targets,
    row_number() over (partition by r.name, k."from" order by target.name is null, k.id) as place
  from relations r
  join pragma_foreign_key_list(r.name) k
  left join relations target on target.name = k."table" collate nocase
)
select
  'main' as table_catalog,
  'main' as table_schema,
  r.name as table_name,
  r.table_type,
  c.name as column_name,
  c.cid + 1 as ordinal_position,
  c.type as data_type,
  iif(c."notnull", 'NO', 'YES') as is_nullable,
  c.dflt_value as column_default,
  iif(c.hidden > 1, 'ALWAYS', 'NEVER') as is_generated,
  iif(c.pk > 0, 'PRIMARY KEY', null) as constraint_type,
  iif(f.targets is null, null, 'YES') as is_foreign_key,
  iif(f.referenced_table is null, null, 'main') as referenced_schema,
  f.referenced_table,
  f.referenced_column,
  f.targets as foreign_key_targets
from relations r
join pragma_table_xinfo(r.readable_name) c
left join foreign_keys f on f.table_name = r.name and f.column_name = c.name and f.place = 1
where c.hidden <> 1
order by r.name, c.cid
