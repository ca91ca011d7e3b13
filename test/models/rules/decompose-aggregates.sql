-- stages: totals, totals, rows
select avg(total) as mean, count(distinct day) as days from shop.orders
