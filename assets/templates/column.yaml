optional_columns: [table_type, belongs_to_partition, is_foreign_key]

define:
  database_qn: child_name(connection_qualified_name, table_catalog)
  schema_qn: child_name(database_qn, table_schema)
  table_qn: child_name(schema_qn, table_name)
  in_view: coalesce(table_type in ('VIEW', 'MATERIALIZED VIEW'), false)
  in_partition: coalesce(try_cast(belongs_to_partition as boolean), false)
  in_table: |
    not in_partition
    and coalesce(table_type in ('TABLE', 'BASE TABLE', 'FOREIGN TABLE', 'PARTITIONED TABLE'), true)

columns:
  typeName: "'Column'"
  status: "'ACTIVE'"
  attributes:
    name: column_name
    qualifiedName: child_name(table_qn, column_name)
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
    dataType: data_type
    order: ordinal_position
    maxLength: max_length
    precision: decimal_digits
    partitionOrder: partition_order
    numericScale: if(numeric_scale is null, 0, try_cast(numeric_scale as bigint))
    defaultValue: column_default
    tableName: case when not in_view then table_name end
    tableQualifiedName: case when not in_view then table_qn end
    viewName: case when in_view then table_name end
    viewQualifiedName: case when in_view then table_qn end
    isNullable: coalesce(is_nullable::varchar, 'YES') in ('YES', 'true', '1')
    isPartition: coalesce(is_partition::varchar, 'NO') in ('YES', 'true', '1')
    isPrimary: coalesce(constraint_type = 'PRIMARY KEY', false)
    # A column may be in both kinds of key, which constraint_type alone cannot say.
    isForeign: coalesce(constraint_type = 'FOREIGN KEY' or is_foreign_key = 'YES', false)
    table:
      typeName: case when in_table then 'Table' end
      attributes: null
      uniqueAttributes.qualifiedName: case when in_table then table_qn end
    view:
      typeName: case when table_type = 'VIEW' then 'View' end
      attributes: null
      uniqueAttributes.qualifiedName: case when table_type = 'VIEW' then table_qn end
    materialisedView:
      typeName: case when table_type = 'MATERIALIZED VIEW' then 'MaterialisedView' end
      attributes: null
      uniqueAttributes.qualifiedName: case when table_type = 'MATERIALIZED VIEW' then table_qn end
    tablePartition:
      typeName: case when in_partition then 'TablePartition' end
      attributes: null
      uniqueAttributes.qualifiedName: case when in_partition then table_qn end
    foreignKeyFrom:
      typeName: case when referenced_column is not null then 'Column' end
      uniqueAttributes.qualifiedName: |
        case when referenced_column is not null then
          child_name(child_name(child_name(database_qn, referenced_schema), referenced_table), referenced_column)
        end
  customAttributes:
    type_name: data_type
    column_type: column_type
    references: foreign_key_targets
    is_self_referencing: coalesce(is_self_referencing, 'NO')
    character_octet_length: try_cast(character_octet_length as double)
    incremental_state: coalesce(incremental_state::varchar, '')
    ordinal_position: ordinal_position
    numeric_precision: numeric_precision
    is_auto_increment: is_auto_increment
    is_generated: is_generated
    extra_info: extra_info
    buffer_length: buffer_length
    column_size: column_size
    is_identity: is_identity
    identity_cycle: identity_cycle
