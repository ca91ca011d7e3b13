optional_columns: [is_partition, table_kind, parent_table_schema, parent_is_partition]

define:
  database_qn: child_name(connection_qualified_name, table_catalog)
  schema_qn: child_name(database_qn, table_schema)
  view_kind: coalesce(table_type in ('VIEW', 'MATERIALIZED VIEW'), false)
  table_like: table_type in ('TABLE', 'BASE TABLE', 'FOREIGN TABLE', 'PARTITIONED TABLE')
  partition_kind: coalesce(try_cast(is_partition as boolean), false)
  parent_qn: child_name(child_name(database_qn, coalesce(parent_table_schema, table_schema)), parent_table_name)

columns:
  typeName: |
    case
      when partition_kind then 'TablePartition'
      when table_like then 'Table'
      when table_type = 'MATERIALIZED VIEW' then 'MaterialisedView'
      else 'View'
    end
  status: "'ACTIVE'"
  attributes:
    name: table_name
    qualifiedName: child_name(schema_qn, table_name)
    databaseName: table_catalog
    databaseQualifiedName: database_qn
    schemaName: table_schema
    schemaQualifiedName: schema_qn
    description: >-
      nullif(trim(regexp_replace(regexp_replace(left(remarks::varchar, 100000), '<[A-Za-z/!?][^>]*>', ''), '\s+', ' ')), '')
    connectionQualifiedName: connection_qualified_name
    connectionName: connection_name
    tenantId: tenant_id
    connectorName: connector_name
    lastSyncWorkflowName: last_sync_workflow_name
    lastSyncRun: last_sync_run
    lastSyncRunAt: last_sync_run_at
    columnCount: column_count
    rowCount: row_count
    sizeBytes: size_bytes
    partitionStrategy: partition_strategy
    partitionCount: partition_count
    constraint: partition_constraint
    tableName: case when partition_kind then parent_table_name end
    tableQualifiedName: case when partition_kind then parent_qn end
    parentTable:
      typeName: |
        case when partition_kind and parent_qn is not null then
          if(coalesce(try_cast(parent_is_partition as boolean), false), 'TablePartition', 'Table')
        end
      uniqueAttributes.qualifiedName: case when partition_kind then parent_qn end
    atlanSchema:
      typeName: case when not partition_kind then 'Schema' end
      attributes: null
      uniqueAttributes.qualifiedName: case when not partition_kind then schema_qn end
    definition: |
      case
        when not view_kind or regexp_matches(view_definition, '^\s*create\s', 'i') then view_definition
        when table_type = 'VIEW' then 'CREATE OR REPLACE VIEW ' || table_name || ' AS ' || view_definition
        else 'CREATE MATERIALIZED VIEW ' || table_name || ' AS ' || view_definition
      end
    isPartitioned: case when not view_kind then coalesce(table_kind = 'p' or table_type = 'PARTITIONED TABLE', false) end
    externalLocation: case when not view_kind then coalesce(location::varchar, '') end
    externalLocationFormat: case when not view_kind then coalesce(file_format_type::varchar, '') end
    externalLocationRegion: case when not view_kind then coalesce(stage_region::varchar, '') end
    refreshMode: coalesce(refresh_mode::varchar, '')
    staleness: coalesce(staleness::varchar, '')
    staleSinceDate: coalesce(stale_since_date::varchar, '')
    refreshMethod: coalesce(refresh_method::varchar, '')
  customAttributes:
    table_type: table_type
    is_insertable_into: is_insertable_into
    is_typed: is_typed
    engine: engine
    number_columns_in_part_key: try_cast(number_columns_in_part_key as double)
    columns_participating_in_part_key: try_cast(columns_participating_in_part_key as double)
    self_referencing_col_name: coalesce(self_referencing_column_name::varchar, '')
    catalog_id: coalesce(table_catalog_id::varchar, '')
    schema_id: coalesce(table_schema_id::varchar, '')
    ref_generation: coalesce(ref_generation::varchar, '')
    is_transient: coalesce(is_transient::varchar, '')
    last_ddl: coalesce(last_ddl::varchar, '')
    last_ddl_by: coalesce(last_ddl_by::varchar, '')
    is_secure: coalesce(is_secure::varchar, '')
    retention_time: coalesce(retention_time::varchar, '')
    stage_url: coalesce(stage_url::varchar, '')
    auto_clustering_on: coalesce(auto_clustering_on::varchar, '')
    auto_increment: coalesce(auto_increment::varchar, '')
    incremental_state: coalesce(incremental_state::varchar, '')
