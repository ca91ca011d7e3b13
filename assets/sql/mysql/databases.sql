select 'def' as database_name, count(*) as schema_count
from scoped_schemas
