select id, order_id, method, cast(cents * 0.01 as decimal(12, 2)) as amount
from raw.payments
