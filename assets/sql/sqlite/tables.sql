select * from tables_and_views where table_type = 'TABLE' order by table_schema, table_name
