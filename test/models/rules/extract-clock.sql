-- stages: recompute, rows
select id from shop.orders where date '2000-01-01' + cast(total as integer) < current_date - 7
