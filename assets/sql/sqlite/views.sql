select * from tables_and_views where table_type = 'VIEW' order by table_schema, table_name
