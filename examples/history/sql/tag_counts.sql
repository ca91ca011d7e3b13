--metadb:table tag_counts

drop table if exists tag_counts;

create table tag_counts as
select taglist as tag,
       count(*) filter (where __current) as titles_now,
       count(distinct __root__id) as titles_ever
    from library.inventory__taglist__
    group by taglist;
