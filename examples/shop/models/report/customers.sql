/* ---
description: Each customer with the orders that they kept
expect:
  unique: [id]
  not_null: [name]
--- */
select customers.id, customers.name, count(orders.id) as orders, max(orders.day) as last_order, sum(orders.paid) as spent
from staging.customers
left join report.orders on orders.customer_id = customers.id and orders.status <> 'returned'
group by customers.id, customers.name
