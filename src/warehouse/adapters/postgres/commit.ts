import { type Postgres, withPostgres } from '../../../connectors/postgres/connection.js';
import { ConnectionError, messageOf, QueryError } from '../../../support/errors.js';
import { pause, uninterrupted, withDeadline } from '../../../support/scope.js';

const ASKING_MILLISECONDS = 10_000;

/** A crash resets this. After one, an id that never reached the disk may have gone to another transaction. */
export const ERA = '(select stats_reset from pg_catalog.pg_stat_bgwriter)';

interface Ticket {
  /** Null for a transaction that has written nothing. */
  id: string | null;
  era: string | null;
}

/** Commits. If the answer is lost, as to Ctrl-C or a cut connection, the server is asked what became of it. */
export async function commit(postgres: Postgres, url: string): Promise<void> {
  // COMMIT after a failed statement would succeed and roll back; this fails instead.
  const [ticket] = await postgres.rows<Ticket>(`select pg_current_xact_id_if_assigned() as id, ${ERA} as era`);
  try {
    await postgres.run('commit');
  } catch (error) {
    if (error instanceof QueryError || !ticket?.id) throw error;
    await postgres.close();
    const asking = (): Promise<string | undefined> => outcomeOf(ticket as Ticket, url);
    const outcome = await uninterrupted(() => withDeadline(ASKING_MILLISECONDS, asking)).catch(() => undefined);
    if (outcome === 'aborted') throw error;
    if (outcome === 'committed') return;
    throw new ConnectionError(`it is not known whether the load was committed: ${messageOf(error)}`, {
      hint: 'Go on with rowsmith retry, which finds out, and loads the rows once. A new run could append them twice.',
    });
  }
}

async function outcomeOf({ id, era }: Ticket, url: string): Promise<string | undefined> {
  for (;;) {
    const [answer] = await withPostgres(url, (postgres) =>
      postgres.rows<Pick<Ticket, 'era'> & { status: string }>(`select pg_xact_status($1) as status, ${ERA} as era`, [
        id,
      ]),
    ).catch((error: unknown) => {
      if (error instanceof ConnectionError) return [];
      throw error;
    });
    if (answer && answer.status !== 'in progress') return answer.era === era ? answer.status : undefined;
    await pause(100);
  }
}
