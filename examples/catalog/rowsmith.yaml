# yaml-language-server: $schema=.rowsmith/schema.json
#
# What changed in this database since yesterday?
#
# Run it now, and then once a day. It crawls DATABASE_URL, or else the SQLite file in data/.
# To see a change at once, alter that file and run it again:
#   sqlite3 data/shop.sqlite "alter table customer add column phone text"
name: catalog
warehouse: ${WAREHOUSE_URL:-warehouse.duckdb}
vars:
  within: 1 day

steps:
  entities:
    crawl: ${DATABASE_URL:-data/shop.sqlite}

  # Row estimates move every day, so only the structure is kept.
  structure:
    sql: |
      select
        qualifiedName as qualified_name,
        typeName as kind,
        customAttributes ->> 'column_type' as full_type,
        attributes ->> 'dataType' as data_type,
        attributes ->> 'isNullable' as nullable,
        attributes ->> 'defaultValue' as default_value,
        attributes ->> 'description' as description,
        coalesce(attributes ->> 'definition', attributes ->> 'functionDefinition') as definition
      from entities

  history:
    load: catalog.entity
    from: structure
    mode: history
    key: [qualified_name]
    missing: close

  changes:
    sql: changes.sql

  report:
    write: out/changes.csv
    from: changes
