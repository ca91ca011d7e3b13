/**
 * Under a publication, a table without a replica identity refuses updates and deletes. This gives one to the tables that
 * `condition` chooses from `pg_class`, if they are ours to change.
 */
export const giveReplicaIdentity = (condition: string): string => `
  do $rowsmith$ declare lacking regclass; begin
    for lacking in
      select oid from pg_class
      where (${condition}) and relkind = 'r' and relreplident = 'd' and pg_has_role(relowner, 'usage')
        and not exists (select from pg_index where indrelid = pg_class.oid and indisprimary)
    loop execute format('alter table %s replica identity full', lacking); end loop;
  end $rowsmith$`;

export const HAS_PUBLICATIONS = 'exists (select from pg_publication where pubupdate or pubdelete)';

/** For a table that is about to be written, and its partitions. `name` is a literal. */
export const allowWrites = (name: string): string =>
  giveReplicaIdentity(`
    (oid = to_regclass(${name}) or oid in (select relid from pg_partition_tree(to_regclass(${name}))))
    and exists (
      select from pg_publication_tables
      where format('%I.%I', schemaname, tablename)::regclass in (pg_class.oid, pg_partition_root(pg_class.oid)))`);
