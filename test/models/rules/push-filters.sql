-- stages: rows
select a.id from shop.orders a, shop.orders b where a.day = b.day and a.total > 1 and b.customer = 2
