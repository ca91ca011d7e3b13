select
  'main' as catalog_name,
  name as schema_name,
  (select count(*) from relations where table_type = 'TABLE') as table_count,
  (select count(*) from relations where table_type = 'VIEW') as views_count
from schemas
