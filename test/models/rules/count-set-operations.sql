-- stages: totals, rows
select customer from shop.orders except select total from shop.orders
