define:
  database_qn: child_name(connection_qualified_name, catalog_name)

columns:
  typeName: "'Schema'"
  status: "'ACTIVE'"
  attributes:
    name: schema_name
    qualifiedName: child_name(database_qn, schema_name)
    databaseName: catalog_name
    databaseQualifiedName: database_qn
    description: >-
      nullif(regexp_replace(regexp_replace(left(remarks::varchar, 100000), '<[A-Za-z/!?][^>]*>', ''), '\s+', ' '), '')
    connectionQualifiedName: connection_qualified_name
    connectionName: connection_name
    tenantId: tenant_id
    connectorName: connector_name
    lastSyncWorkflowName: last_sync_workflow_name
    lastSyncRun: last_sync_run
    lastSyncRunAt: last_sync_run_at
    tableCount: table_count
    viewsCount: views_count
    catalogId: catalog_id
    isManagedAccess: is_managed_access
    database:
      typeName: "'Database'"
      attributes: null
      uniqueAttributes.qualifiedName: database_qn
  customAttributes: null
