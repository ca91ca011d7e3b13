select 'main' as database_name, count(*) as schema_count
from schemas
