/** Rowsmith's own tables, as a new warehouse gets them. A change here needs a migration that arrives at the same. */
export const OWN_TABLES = `
  create schema if not exists rowsmith;
  create table rowsmith.format (version integer not null);
  insert into rowsmith.format values (0);

  -- Runs and sources.
  create table rowsmith.receipt (
    run_id text not null,
    task text not null,
    fingerprint text not null,
    report text not null,
    committed_at timestamptz not null
  );
  create table rowsmith.position (
    source text not null,
    value text not null,
    committed_at timestamptz not null,
    description text
  );
  create table rowsmith.source_schema (
    step text not null,
    target text not null,
    value text not null,
    committed_at timestamptz not null
  );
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
  create table rowsmith.schedule (name text primary key, ended_at text not null);

  -- Loaded tables.
  create table rowsmith.managed_table (
    schema_name text not null,
    table_name text not null,
    root_name text not null,
    entry text not null
  );
  create table rowsmith.column_name (
    schema_name text not null,
    table_name text not null,
    source_key text not null,
    column_name text not null,
    untyped boolean not null
  );
  create table rowsmith.table_setup (schema_name text not null, table_name text not null, record text not null);
  create table rowsmith.table_update (
    schema_name text not null,
    table_name text not null,
    last_update timestamptz not null,
    elapsed_real_time real not null
  );
  create table rowsmith.owner (
    kind text not null,
    name text not null,
    project text not null,
    step text not null,
    home text not null,
    definition text not null,
    primary key (kind, name, project, step)
  );
  create table rowsmith.erased_key (
    table_name text not null,
    key_columns text not null,
    origin text not null,
    salt text not null,
    key_hash text not null,
    primary key (table_name, key_columns, origin, key_hash)
  );

  -- History, and Metadb's statements.
  create table rowsmith.batch (
    schema_name text not null,
    table_name text not null,
    origin text not null,
    serial bigint not null,
    opening text not null,
    events bigint not null,
    digest text not null,
    latest timestamptz not null
  );
  create table rowsmith.resync_match (schema_name text not null, table_name text not null, id bigint not null);
  create table rowsmith.data_mapping (
    schema_name text not null,
    table_name text not null,
    column_name text not null,
    object_path text not null,
    target_identifier text not null,
    is_pending boolean not null
  );
  create table rowsmith.data_origin (name text not null);
  create table rowsmith.setting (name text not null, value text not null);
  create table rowsmith.access (user_name text not null, schema_name text not null, table_name text not null);
  create table rowsmith.log (log_time timestamptz not null, error_severity text not null, message text not null);

  -- Models.
  create table rowsmith.model (
    model_id text not null,
    schema_name text not null,
    table_name text not null,
    state text not null
  );
  create table rowsmith.model_analysis (model_id text not null, analysis text not null);
  create table rowsmith.macro (name text not null, definition text not null);
  create table rowsmith.tracked_table (
    table_id text not null,
    schema_name text not null,
    table_name text not null,
    record text not null
  );
  create table rowsmith.change_reader (reader text not null, holds text not null, expires_at timestamptz not null);
  create table rowsmith.file_seal (epoch bigint not null, modified_at bigint not null);
  insert into rowsmith.file_seal values (0, 0);`;
