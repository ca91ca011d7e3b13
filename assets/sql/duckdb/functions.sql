select
  database_name as function_catalog,
  schema_name as function_schema,
  function_name,
  '(' || array_to_string(
    list_transform(parameters, lambda name, place: concat_ws(' ', name, parameter_types[place])), ', '
  ) || ')' as argument_signature,
  if((schema_name, function_name) in (select (schema_name, table_name) from relations), 'YES', null) as shares_table_name,
  if(function_type = 'table_macro', 'TABLE', return_type) as data_type,
  'SQL' as function_language,
  macro_definition as function_definition,
  comment as remarks
from duckdb_functions()
semi join schemas using (database_name, schema_name)
where not internal
order by 2, 3, 4
