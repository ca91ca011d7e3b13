import type { Client } from 'pg';
import type { Queryable } from '../../engine/duckdb/session.js';
import { AccessError, ConnectionError } from '../../support/errors.js';

/** What psql can demand of a server, and the driver cannot. */
export interface Demands {
  channelBinding: boolean;
  /** The ways to log in that `require_auth` allows. */
  logins: readonly string[];
  session: string;
}

/** Logs in. A server that asks in a way that is not allowed is cut off before the password is sent. */
export async function logIn(client: Client, { channelBinding, logins }: Demands, server: string): Promise<void> {
  const { connection } = client;
  let refusal: AccessError | undefined;
  let isProved = false;
  const check = (login: string, canBind = false): void => {
    if (refusal || (logins.includes(login) && (canBind || !channelBinding))) return;
    const demand = logins.includes(login) ? 'channel_binding=require' : 'require_auth';
    refusal = new AccessError(`${server} offers the login "${login}", which does not meet ${demand}`, {
      hint: channelBinding
        ? 'Channel binding needs TLS, and a password that is checked with scram-sha-256.'
        : undefined,
    });
    connection.stream.destroy();
  };
  const simple = (login: string) => (): void => {
    check(login);
    isProved = true;
  };
  connection.prependListener('authenticationCleartextPassword', simple('password'));
  connection.prependListener('authenticationMD5Password', simple('md5'));
  connection.prependListener('authenticationSASL', ({ mechanisms }: { mechanisms: string[] }) =>
    check('scram-sha-256', 'encrypted' in connection.stream && mechanisms.includes('SCRAM-SHA-256-PLUS')),
  );
  connection.on('authenticationSASLFinal', () => {
    isProved = true;
  });
  connection.prependOnceListener('readyForQuery', () => isProved || check('none'));
  await client.connect().catch((error: unknown) => {
    throw refusal ?? error;
  });
  if (refusal) throw refusal;
}

/** For each `target_session_attrs` that demands anything, SQL that is true on such a session. */
const SESSIONS: Record<string, string | undefined> = {
  'read-write': "current_setting('transaction_read_only') = 'off'",
  'read-only': "current_setting('transaction_read_only') = 'on'",
  primary: 'not pg_is_in_recovery()',
  standby: 'pg_is_in_recovery()',
};

export const SESSION_KINDS = ['any', 'prefer-standby', ...Object.keys(SESSIONS)];

export async function checkSession(database: Queryable, { session }: Demands, server: string): Promise<void> {
  const test = SESSIONS[session];
  if (test && (await database.rows(`select 1 where ${test}`)).length === 0)
    throw new ConnectionError(`${server} is not ${session}, as target_session_attrs asks`);
}
