-- stages: keys, keys, rows
select sum(total) over (partition by day) as by_day, sum(total) over (partition by customer) as by_customer from shop.orders
