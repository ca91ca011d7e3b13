-- stages: rows
select a.id, c.id as other
from shop.orders a join shop.orders b on a.day = b.day left join shop.orders c on c.customer = a.id and c.total > 2
where a.total > 1 and b.customer = 2
