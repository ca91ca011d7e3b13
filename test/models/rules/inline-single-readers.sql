-- stages: rows
with paid as (select * from shop.orders where total > 1)
select id from paid
