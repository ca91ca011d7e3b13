import type { Queryable } from '../../engine/duckdb/session.js';
import { ident, literal } from '../../sql/quote.js';

/** The part of format 3 that is about live models. Each is rebuilt once, so no change that was pending is lost. */
export async function migrateLiveModels(database: Queryable): Promise<void> {
  for (const { table_id } of await database.rows<{ table_id: string }>('select table_id from rowsmith.tracked_table'))
    await database.run(`drop table if exists rowsmith.${ident(`changes_${table_id}`)}`);
  for (const { model_id, state } of await database.rows<{ model_id: string; state: string }>(
    'select model_id, state from rowsmith.model',
  )) {
    const { table, project, environment, query, comments, checks, rows, inputs, stages } = JSON.parse(state) as Record<
      string,
      object
    >;
    const kept = {
      table,
      project,
      environment,
      query,
      comments,
      checks,
      rows,
      reads: Object.keys(inputs ?? {}),
      stages: [],
    };
    for (const { name } of (stages ?? []) as { name: string }[])
      await database.run(`drop table if exists rowsmith.${ident(name)}`);
    await database.run(
      `update rowsmith.model set state = ${literal(JSON.stringify(kept))} where model_id = ${literal(model_id)}`,
    );
  }
  await database.run(`
    drop table rowsmith.model_input;
    drop table rowsmith.tracked_table cascade;
    create table rowsmith.tracked_table (
      table_id text not null,
      schema_name text not null,
      table_name text not null,
      record text not null
    );
    create table rowsmith.change_reader (reader text not null, holds text not null, expires_at timestamptz not null);
    create table rowsmith.model_analysis (model_id text not null, analysis text not null);
    create table rowsmith.table_setup (schema_name text not null, table_name text not null, record text not null)`);
}
