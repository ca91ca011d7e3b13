select
  'def' as procedure_catalog,
  s.name as procedure_schema,
  p.routine_name as procedure_name,
  (
    select 'YES' from information_schema.columns c
    where c.table_schema = p.routine_schema and c.table_name = '_procedures_'
      and cast(c.column_name as binary) = cast(p.routine_name as binary)
    limit 1
  ) as shares_column_name,
  p.routine_definition as procedure_definition,
  p.definer as source_owner,
  p.routine_comment as remarks
from information_schema.routines p
join scoped_schemas s on s.schema_key = cast(p.routine_schema as binary(256))
where p.routine_type = 'PROCEDURE'
order by s.schema_key, p.routine_name
