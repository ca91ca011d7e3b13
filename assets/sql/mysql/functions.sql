select
  'def' as function_catalog,
  s.name as function_schema,
  f.routine_name as function_name,
  concat('(', coalesce(a.arguments, ''), ')') as argument_signature,
  if(r.table_key is null, null, 'YES') as shares_table_name,
  cast(f.dtd_identifier as char) as data_type,
  f.routine_body as function_language,
  f.routine_definition as function_definition,
  f.routine_comment as remarks
from information_schema.routines f
join scoped_schemas s on s.schema_key = cast(f.routine_schema as binary(256))
left join relations r on r.schema_key = s.schema_key and r.table_key = cast(f.routine_name as binary(256))
left join (
  select
    cast(specific_schema as binary(256)) as schema_key,
    cast(specific_name as binary(256)) as routine_key,
    group_concat(concat(parameter_name, ' ', cast(dtd_identifier as char)) order by ordinal_position separator ', ') as arguments
  from information_schema.parameters
  where routine_type = 'FUNCTION' and ordinal_position > 0
  group by 1, 2
) a on a.schema_key = s.schema_key and a.routine_key = cast(f.specific_name as binary(256))
where f.routine_type = 'FUNCTION'
order by s.schema_key, f.routine_name
