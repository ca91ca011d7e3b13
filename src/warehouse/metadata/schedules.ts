import type { Queryable } from '../../engine/duckdb/session.js';
import { literal, literals } from '../../sql/quote.js';

/** Where each schedule's last interval ended, so that a new follower goes on from there. */

export const SCHEDULE_TABLE = 'create table rowsmith.schedule (name text primary key, ended_at text not null)';

/** In milliseconds since 1970. */
export async function readScheduleEnd(database: Queryable, name: string): Promise<number | undefined> {
  const [row] = await database.rows<{ ended_at: string }>(
    `select ended_at from rowsmith.schedule where name = ${literal(name)}`,
  );
  return row && Date.parse(row.ended_at);
}

export async function writeScheduleEnd(database: Queryable, name: string, end: number): Promise<void> {
  await database.run(`
    insert into rowsmith.schedule values (${literals([name, new Date(end).toISOString()])})
    on conflict (name) do update set ended_at = excluded.ended_at`);
}
