optional_columns: [argument_signature, procedure_definition, identity_signature, shares_column_name]

define:
  database_qn: child_name(connection_qualified_name, procedure_catalog)
  schema_qn: child_name(database_qn, procedure_schema)
  # Overloads are told apart by their arguments; a name that is used once stays as it is.
  is_overloaded: count(*) over (partition by procedure_catalog, procedure_schema, procedure_name) > 1
  overload_number: row_number() over (partition by procedure_catalog, procedure_schema, procedure_name order by procedure_definition)
  suffix: if(is_overloaded or shares_column_name = 'YES', coalesce(identity_signature, argument_signature, '#' || overload_number), '')

columns:
  typeName: "'Procedure'"
  status: "'ACTIVE'"
  attributes:
    name: procedure_name
    qualifiedName: child_name(schema_qn || '/_procedures_', procedure_name || suffix)
    databaseName: procedure_catalog
    databaseQualifiedName: database_qn
    schemaName: procedure_schema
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
    definition: procedure_definition
    subType: coalesce(procedure_type::varchar, '-1')
    sourceCreatedBy: source_owner
    atlanSchema:
      typeName: "'Schema'"
      attributes: null
      uniqueAttributes.qualifiedName: schema_qn
  customAttributes: null
