-- stages: totals, rows
select day, count(*) as n from (select * from shop.orders order by total) as sorted group by day
