columns:
  typeName: "'Database'"
  status: "'ACTIVE'"
  attributes:
    name: database_name
    qualifiedName: child_name(connection_qualified_name, database_name)
    description: >-
      nullif(regexp_replace(regexp_replace(left(remarks::varchar, 100000), '<[A-Za-z/!?][^>]*>', ''), '\s+', ' '), '')
    connectionQualifiedName: connection_qualified_name
    connectionName: connection_name
    tenantId: tenant_id
    connectorName: connector_name
    lastSyncWorkflowName: last_sync_workflow_name
    lastSyncRun: last_sync_run
    lastSyncRunAt: last_sync_run_at
    schemaCount: schema_count
    catalogId: catalog_id
    source_created_by: source_owner
    source_created_at: created
    source_updated_at: last_altered
    source_id: source_id
  customAttributes: null
