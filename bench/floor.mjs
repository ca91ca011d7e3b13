// The least that DuckDB needs for a benchmark job: SQL written for this one input, with no checks.
// node floor.mjs template|history|roster|load INPUT OUTPUT, or sql STATEMENTS DATABASE
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';

const { DuckDBInstance } = createRequire(import.meta.url)('@duckdb/node-api');
const [job, input, output] = process.argv.slice(2);

const connection = "'default/postgres/1700000000'";
const table = `${connection} || '/' || table_catalog || '/' || table_schema || '/' || table_name`;
const system = "now() __start, timestamptz '9999-12-31' __end, true __current, '' __origin";
const document = `struct(id text, hrid text, title text, source text, instanceTypeId text, statusName text,
  recordVersion bigint, copyCount bigint, replacementCost decimal(18,2), discoverySuppress bool, staffSuppress bool,
  catalogedDate text, publicationYear bigint, callNumber text,
  metadata struct(createdDate timestamptz, createdByUserId text, updatedDate timestamptz, updatedByUserId text),
  tags struct(tagList text[]), identifiers struct(identifierTypeId text, "value" text)[])`;
const records = (type) =>
  `read_json('${input}', format='newline_delimited', columns={id: 'text', jsondata: '${type}'})`;

const jobs = {
  sql: () => `attach '${output}' as w; use w; ${input}; checkpoint w`,
  template: () => `copy (select 'Column' typeName, 'ACTIVE' status,
    {name: column_name, qualifiedName: ${table} || '/' || column_name, connectionQualifiedName: ${connection},
     databaseName: table_catalog, schemaName: table_schema, tableName: table_name, dataType: upper(data_type),
     "order": ordinal_position, isNullable: is_nullable = 'YES', maxLength: character_maximum_length,
     "precision": numeric_precision, numericScale: numeric_scale, defaultValue: column_default,
     "table": {typeName: 'Table', uniqueAttributes: {qualifiedName: ${table}}}} attributes,
    {type_name: udt_name, is_identity: is_identity, is_generated: is_generated} customAttributes
    from read_json('${input}')) to '${output}.jsonl' (format json)`,
  history: () => `attach '${output}.duckdb' as w; use w; begin;
    create table documents as select ${system}, * from ${records('json')};
    create temp table typed as select id root, jsondata.* from ${records(document)};
    create table roots as select ${system}, * exclude (tags, identifiers, metadata), metadata.* from typed;
    create table tags as select ${system}, root, generate_subscripts(tags.tagList, 1) ord, unnest(tags.tagList) tag from typed;
    create table identifiers as select ${system}, root, generate_subscripts(identifiers, 1) ord,
      unnest(identifiers, recursive := true) from typed;
    commit; checkpoint w`,
  // The input is a call of one of DuckDB's own readers.
  load: () => `attach '${output}.duckdb' as w; create table w.t as from ${input}; checkpoint w`,
  // Only reads each file and writes it again: none of the roster's joins.
  roster: () =>
    readdirSync(input)
      .map((name) => `copy (from read_csv('${input}/${name}', all_varchar=true)) to '${output}-${name}' (format csv)`)
      .join(';'),
};

const instance = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
await (await instance.connect()).run(jobs[job]());
