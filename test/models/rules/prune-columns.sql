-- stages: rows
select id from (select *, max(total) over (partition by day) as most from shop.orders) as ranked
