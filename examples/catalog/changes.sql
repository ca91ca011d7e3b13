-- The catalog as it was then, against the catalog now. Before the first crawl nothing is known.
with moment as (
  select greatest(now() - cast($within as interval), min(__start)) as instant from catalog.entity__
),
earlier as (
  select e.* from catalog.entity__ e, moment where e.__start <= instant and instant < e.__end
),
latest as (
  select * from catalog.entity__ where __current
)
select
  case when earlier.kind is null then 'added' when latest.kind is null then 'dropped' else 'changed' end as change,
  coalesce(latest.kind, earlier.kind) as kind,
  qualified_name,
  coalesce(earlier.full_type, earlier.data_type) as type_before,
  coalesce(latest.full_type, latest.data_type) as type_now
from earlier
full join latest using (qualified_name)
where earlier.__start is distinct from latest.__start
order by qualified_name
