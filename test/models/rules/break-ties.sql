-- stages: rows
select id, (select total from shop.orders b where b.day = a.day order by b.day limit 1) > 0 as is_paid from shop.orders a
