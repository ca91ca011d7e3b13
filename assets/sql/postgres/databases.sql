select
  datname as database_name,
  shobj_description(oid, 'pg_database') as remarks,
  pg_get_userbyid(datdba) as source_owner,
  (select count(*) from schemas) as schema_count
from pg_catalog.pg_database
where datname = current_database()
