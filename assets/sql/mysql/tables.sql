select
  'def' as table_catalog, r.table_schema, r.table_name, r.table_type, r.remarks, r.row_count, r.size_bytes, r.engine,
  c.column_count, p.partition_strategy, p.partition_count
from relations r
left join column_counts c on c.schema_key = r.schema_key and c.table_key = r.table_key
left join (
  select
    cast(table_schema as binary(256)) as schema_key,
    cast(table_name as binary(256)) as table_key,
    max(partition_method) as partition_strategy,
    count(distinct partition_name) as partition_count
  from information_schema.partitions
  where partition_name is not null
  group by 1, 2
) p on p.schema_key = r.schema_key and p.table_key = r.table_key
where r.table_type <> 'VIEW'
order by r.schema_key, r.table_key
