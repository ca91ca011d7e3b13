-- stages: rows
select a.id, b.id as other from shop.orders a full join shop.orders b on a.id = b.total
