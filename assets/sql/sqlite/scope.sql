-- The schema and relations that the filters leave. Every other query here starts with this.
-- SQLite's regular expressions have no (?:...), and let a leading ^ anchor every alternative unless it is in brackets.
with schemas as (
  select 'main' as name
  where 'main.main' regexp '(' || replace('{normalized_include_regex}', '(?:', '(') || ')'
    and 'main.main' not regexp '(' || replace('{normalized_exclude_regex}', '(?:', '(') || ')'
),
relations as (
  select m.name, upper(m.type) as table_type, m.sql,
    -- Asking for the columns of a broken view, or of a table whose module is not here, would fail the whole query.
    iif(m.name in (select name from pragma_table_list where ncol > 0), m.name, null) as readable_name
  from sqlite_schema m, schemas
  where m.type in ('table', 'view')
    and m.name not like 'sqlite\_%' escape '\'
    and m.name not regexp '(' || replace('{exclude_table_regex}', '(?:', '(') || ')'
),
tables_and_views as (
  select
    'main' as table_catalog,
    'main' as table_schema,
    r.name as table_name,
    r.table_type,
    (select count(*) from pragma_table_xinfo(r.readable_name) where hidden <> 1) as column_count,
    r.sql as view_definition
  from relations r
)
