import { connect } from 'node:net';
import type { Client, ClientConfig, QueryResult } from 'pg';
import type { Queryable } from '../../engine/duckdb/session.js';
import {
  AccessError,
  asRowsmithError,
  ConfigError,
  ConnectionError,
  codeOf,
  messageOf,
  QueryError,
  RowsmithError,
} from '../../support/errors.js';
import { currentScope } from '../../support/scope.js';
import { redactEcho } from '../../support/secrets.js';
import { checkSession, logIn } from './demands.js';
import { connectionSettings } from './settings.js';

/** Makes the text form of every value the same on any server. */
export const sessionSettings = (set: 'set' | 'set local'): string => `
  ${set} timezone = 'UTC';
  ${set} datestyle = 'ISO, YMD';
  ${set} intervalstyle = 'postgres';
  ${set} extra_float_digits = 3;
  ${set} bytea_output = 'hex';
  ${set} standard_conforming_strings = on;
  ${set} client_encoding = 'UTF8'`;

const BOOLEAN = 16;
const SMALL_INTEGERS = [21, 23];
const CANCEL_REQUEST = 80877102;

/** The driver's own parsers round numbers and drop microseconds, so all else stays text. */
const types = {
  getTypeParser: (oid: number) => (text: string) =>
    oid === BOOLEAN ? text === 't' : SMALL_INTEGERS.includes(oid) ? Number(text) : text,
} as ClientConfig['types'];

/** Sorts a driver's error by what would mend it. */
export function postgresError(error: unknown, server: string): RowsmithError {
  if (error instanceof RowsmithError) return error;
  const { severity, detail, hint } = error as { severity?: string; detail?: string; hint?: string };
  const code = codeOf(error) ?? '';
  // A refused login repeats no password, and a gap in its well-known words would give one away.
  const message = severity && !code.startsWith('28') ? redactEcho(messageOf(error)) : messageOf(error) || code;
  const details = { cause: error, hint: redactEcho([detail, hint].filter(Boolean).join(' ')) || undefined };
  if (code.startsWith('28') || /^SASL/.test(message)) {
    const reason = /^SASL/.test(message) ? 'it asks for a password' : message;
    return new AccessError(`${server} refused the login: ${reason}`, {
      hint: 'Check the user and password, in the URL or in PGUSER and PGPASSWORD.',
    });
  }
  if (code === '42501')
    return new AccessError(`a privilege is missing on ${server}: ${message}`, {
      hint: 'Grant it, or connect as another user.',
      ...(details.hint && details),
    });
  if (code === '3D000') return new ConfigError(`${server}: ${message}`);
  if (/CERT|TLS|SELF_SIGNED|VERIFY/.test(code) || /does not support SSL/.test(message)) {
    return new AccessError(`${server} cannot be reached with TLS as asked: ${message}`, {
      hint: 'Check sslmode and sslrootcert.',
    });
  }
  // Lost connections, shutdowns, too many clients, deadlocks and lock timeouts may all pass.
  // So does a query of the catalog that meets a table as it is dropped.
  const hasRaced = code === 'XX000' && /^(could not open relation with OID|cache lookup failed)/.test(messageOf(error));
  if (severity && !hasRaced && !/^(08|57P|53300|40|55P03|55006)/.test(code)) return new QueryError(message, details);
  if (!severity && /^(ENOSPC|EACCES|EROFS|ENOENT)$/.test(code) && (error as { syscall?: string }).syscall !== 'connect')
    return asRowsmithError(error);
  return new ConnectionError(`${server} is out of reach: ${message}`, {
    cause: error,
    hint: 'Check the host and port, and that the server is running.',
  });
}

/** One connection to PostgreSQL. Its statements stop when the current scope is cancelled. */
export class Postgres implements Queryable {
  readonly client: Client;
  /** The configuration that connected. */
  readonly config: ClientConfig;
  /** Host, port and database, for messages. */
  readonly label: string;

  private constructor(client: Client, config: ClientConfig) {
    this.client = client;
    this.config = config;
    this.label = `PostgreSQL at ${config.host}:${config.port}/${config.database ?? config.user}`;
  }

  /** With `keepsSettings`, the session's settings are left alone, since a pooler would lend them to others. */
  static async connect(
    url: string,
    { keepsSettings, ...extra }: ClientConfig & { replication?: string; keepsSettings?: boolean } = {},
  ): Promise<Postgres> {
    const { default: pg } = await import('pg');
    const { configs, demands } = connectionSettings(url);
    for (const [index, config] of configs.entries()) {
      const postgres = new Postgres(new pg.Client({ ...config, ...extra, types }), config);
      // An idle connection that drops would end the process; the next statement reports it instead.
      postgres.client.on('error', () => {});
      try {
        await postgres.guarded(() => logIn(postgres.client, demands, postgres.label));
        if (!keepsSettings) await postgres.run(sessionSettings('set'));
        await checkSession(postgres, demands, postgres.label);
        return postgres;
      } catch (error) {
        await postgres.close();
        // A wrong password is never sent twice.
        const isAboutTls = /support SSL|no pg_hba.conf entry|pg_hba.conf rejects/.test(messageOf(error));
        if (!isAboutTls || index === configs.length - 1) throw error;
      }
    }
    throw new ConfigError('no way to connect was allowed');
  }

  async run(sql: string): Promise<number> {
    return (await this.query(sql)).rowCount ?? 0;
  }

  /** Booleans and integers up to 32 bits are parsed; everything else is text. */
  async rows<Row>(sql: string, values?: unknown[]): Promise<Row[]> {
    return (await this.query(sql, values)).rows as Row[];
  }

  /** The result of the last statement in `sql`. With `values`, even none, there may be only one statement. */
  query(sql: string, values?: unknown[]): Promise<QueryResult> {
    const request = { text: sql, values, ...(values && { queryMode: 'extended' }) };
    return this.guarded(async () => [await this.client.query(request)].flat().at(-1) as QueryResult);
  }

  /** Runs work on `client`, sorting its errors, and cutting the connection if the scope is cancelled. */
  async guarded<T>(work: () => Promise<T>): Promise<T> {
    const { signal } = currentScope();
    signal.throwIfAborted();
    const cancel = (): void => this.#cancel();
    signal.addEventListener('abort', cancel, { once: true });
    try {
      return await work();
    } catch (error) {
      throw signal.aborted ? signal.reason : postgresError(error, this.label);
    } finally {
      signal.removeEventListener('abort', cancel);
    }
  }

  /** Rolls back any open transaction. */
  async close(): Promise<void> {
    // A server that has gone silent never answers the goodbye.
    const timer = setTimeout(() => this.client.connection.stream.destroy(), 1000);
    await this.client.end().catch(() => {});
    clearTimeout(timer);
  }

  /** The server would not notice a closed socket until its statement ended, so it is also asked to stop. */
  #cancel(): void {
    const { processID, secretKey } = this.client as unknown as { processID: number | null; secretKey: number };
    const { host = '', port = 0 } = this.config;
    if (processID) {
      const request = Buffer.alloc(16);
      for (const [index, word] of [16, CANCEL_REQUEST, processID, secretKey].entries())
        request.writeInt32BE(word, index * 4);
      const socket = host.startsWith('/') ? connect(`${host}/.s.PGSQL.${port}`) : connect(port, host);
      socket.on('error', () => {}).end(request);
    }
    this.client.connection.stream.destroy();
  }
}

export async function withPostgres<T>(
  url: string,
  work: (postgres: Postgres) => Promise<T>,
  options?: { keepsSettings: boolean },
): Promise<T> {
  const postgres = await Postgres.connect(url, options);
  try {
    return await work(postgres);
  } finally {
    await postgres.close();
  }
}
