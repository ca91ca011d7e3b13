-- stages: rows
select cast(id as integer) as n from shop.orders union all select 0.5 from shop.orders
