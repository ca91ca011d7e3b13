optional_columns: [argument_signature, function_definition, identity_signature, shares_table_name]

define:
  database_qn: child_name(connection_qualified_name, function_catalog)
  schema_qn: child_name(database_qn, function_schema)
  # Overloads are told apart by their arguments; a name that is used once stays as it is.
  is_overloaded: count(*) over (partition by function_catalog, function_schema, function_name) > 1
  overload_number: row_number() over (partition by function_catalog, function_schema, function_name order by function_definition)
  suffix: if(is_overloaded or shares_table_name = 'YES', coalesce(identity_signature, argument_signature, '#' || overload_number), '')

columns:
  typeName: "'Function'"
  status: "'ACTIVE'"
  attributes:
    name: function_name
    qualifiedName: child_name(schema_qn, function_name || suffix)
    databaseName: function_catalog
    databaseQualifiedName: database_qn
    schemaName: function_schema
    schemaQualifiedName: schema_qn
    description: >-
      nullif(regexp_replace(regexp_replace(left(remarks::varchar, 100000), '<[A-Za-z/!?][^>]*>', ''), '\s+', ' '), '')
    connectionQualifiedName: connection_qualified_name
    connectionName: connection_name
    tenantId: tenant_id
    connectorName: connector_name
    lastSyncWorkflowName: last_sync_workflow_name
    lastSyncRun: last_sync_run
    lastSyncRunAt: last_sync_run_at
    functionReturnType: data_type
    functionLanguage: function_language
    functionDefinition: function_definition
    functionType: if(contains(data_type, 'TABLE'), 'Tabular', 'Scalar')
    # Split at the commas that are outside brackets and quotes.
    functionArguments: |
      list_transform(
        regexp_extract_all(argument_signature[2:-2], '(?:"[^"]*"|''[^'']*''|\((?:[^()]|\([^()]*\))*\)|[^,])+'),
        lambda argument: trim(argument)
      )
    functionIsSecure: is_secure::varchar in ('YES', 'true', '1')
    functionIsExternal: is_external::varchar in ('YES', 'true', '1')
    functionIsDMF: is_data_metric::varchar in ('YES', 'true', '1')
    functionIsMemoizable: is_memoizable::varchar in ('YES', 'true', '1')
    functionSchema:
      typeName: "'Schema'"
      isIncomplete: true
      attributes:
        qualifiedName: schema_qn
        name: function_schema
      uniqueAttributes.qualifiedName: schema_qn
