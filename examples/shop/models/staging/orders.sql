/* ---
expect:
  accepted_values: { status: [placed, shipped, returned] }
  relationships: { customer_id: staging.customers.id }
--- */
select id, customer_id, ordered_on as day, lower(status) as status
from raw.orders
