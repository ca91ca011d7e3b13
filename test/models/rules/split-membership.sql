-- stages: totals, rows
select id from shop.orders where id not in (select customer from shop.orders)
