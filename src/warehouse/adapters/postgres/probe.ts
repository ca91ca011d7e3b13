import { Postgres } from '../../../connectors/postgres/connection.js';
import { literal } from '../../../sql/quote.js';
import { QueryError } from '../../../support/errors.js';
import type { Probe, Written } from '../../probe.js';
import { unseenSql } from './standings.js';

/**
 * Any commit moves the server's snapshot, and only then is the change log read. NOTIFY would make writers share a lock
 * at each commit, and LISTEN does not work through a pooler.
 */
export function postgresProbe(url: string): Probe {
  let postgres: Postgres | undefined;
  let last: string | undefined;
  const close = async (): Promise<void> => {
    await postgres?.close();
    [postgres, last] = [undefined, undefined];
  };
  const written = async (): Promise<Written> => {
    postgres ??= await Postgres.connect(url, { keepsSettings: true });
    const [now] = await postgres.rows<{ snapshot: string }>('select pg_current_snapshot()::text as snapshot');
    const earlier = last;
    last = now?.snapshot;
    if (earlier === last) return undefined;
    if (earlier === undefined) return 'anything';
    const touched = await postgres
      .rows<{ table_id: string }>(`
        select table_id from rowsmith.tracked_table
        cross join lateral (
          select from rowsmith.change
          where key = record::json ->> 'key' and ${unseenSql(`${literal(earlier)}::pg_snapshot`, "'0'::xid8")}
          order by xid desc limit 1
        ) as newest`)
      // Nothing has been built yet.
      .catch((error: unknown) => (error instanceof QueryError ? [] : Promise.reject(error)));
    return touched.map(({ table_id }) => table_id);
  };
  return {
    missesWrites: true,
    written: () => written().catch((error: unknown) => close().then(() => Promise.reject(error))),
    close,
  };
}
