/* ---
description: Each order with what has been paid for it
columns:
  paid: The sum of its payments, which is zero if it has none
expect:
  unique: [id]
  conditions: [paid >= 0]
warn:
  empty: select id from this where status = 'shipped' and paid = 0
--- */
select orders.id, orders.customer_id, orders.day, orders.status, coalesce(sum(payments.amount), 0) as paid
from staging.orders
left join staging.payments on payments.order_id = orders.id
group by orders.id, orders.customer_id, orders.day, orders.status
