select id, first_name || ' ' || last_name as name, region
from raw.customers
