-- The schemas and relations that the filters leave. Every other query here starts with this.
with schemas as (
  select n.oid, n.nspname
  from pg_catalog.pg_namespace n
  where n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
    and (current_database() || '.' || n.nspname) collate "default" ~ '{normalized_include_regex}'
    and (current_database() || '.' || n.nspname) collate "default" !~ '{normalized_exclude_regex}'
),
relations as (
  select
    c.oid, c.relname, c.relnamespace, s.nspname, c.relkind, c.relispartition, c.reltuples, c.relpages,
    case c.relkind
      when 'r' then 'TABLE'
      when 'p' then 'PARTITIONED TABLE'
      when 'f' then 'FOREIGN TABLE'
      when 'v' then 'VIEW'
      else 'MATERIALIZED VIEW'
    end as table_type,
    c.relkind in ('v', 'm') as is_view
  from pg_catalog.pg_class c
  join schemas s on s.oid = c.relnamespace
  where c.relkind in ('r', 'p', 'f', 'v', 'm') and c.relname !~ '{exclude_table_regex}'
)
