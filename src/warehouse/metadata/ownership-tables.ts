/**
 * The part of format 3 that records owners, appended files and erased keys. Format 2 knew only a model's project, and no
 * files: each of its tables gets a file of no variant, which stands for them.
 */
export const OWNERSHIP_TABLES = `
  create table rowsmith.owner (
    kind text not null,
    name text not null,
    project text not null,
    step text not null,
    home text not null,
    definition text not null,
    primary key (kind, name, project, step)
  );
  insert into rowsmith.owner
  select distinct 'model', lower(schema_name || '.' || table_name), cast(state as json) ->> 'project', '', '', ''
  from rowsmith.model;
  insert into rowsmith.owner select distinct 'macro', name, '', '', '', '' from rowsmith.macro;

  create table rowsmith.appended_file (
    table_name text not null,
    variant text not null,
    file_hash text not null,
    name_hash text not null,
    steps_hash text not null,
    sketch text not null,
    file_bytes bigint not null,
    project text not null,
    step text not null,
    home text not null,
    load_rows bigint not null,
    table_rows bigint not null,
    lost_rows bigint not null,
    primary key (table_name, variant, file_hash, project, step)
  );
  insert into rowsmith.appended_file
  select distinct
    translate(schema_name || '.' || table_name, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz'),
    '', '', '', '', '', 0, '', '', '', 0, 0, 0
  from rowsmith.column_name;
  create table rowsmith.erased_key (
    table_name text not null,
    key_columns text not null,
    origin text not null,
    salt text not null,
    key_hash text not null,
    primary key (table_name, key_columns, origin, key_hash)
  );`;
