/* ---
description: What was paid for each day's orders, apart from returns
expect:
  unique: [day]
--- */
select day, count(*) as orders, sum(paid) as total
from report.orders
where status <> 'returned'
group by day
