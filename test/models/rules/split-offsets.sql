-- stages: top, recompute
select id from shop.orders order by id limit 1 offset 1
