import { isIP, type Socket } from 'node:net';
import { promisify } from 'node:util';
import mysql, { type Connection, type ConnectionOptions, type FieldPacket, type PrepareStatementInfo } from 'mysql2';
import type { Relation } from '../../engine/frame/relation.js';
import { environment } from '../../support/environment.js';
import {
  AccessError,
  ConfigError,
  ConnectionError,
  codeOf,
  messageOf,
  QueryError,
  RowsmithError,
} from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { unlessCancelled } from '../../support/scope.js';
import { keepSecret, redactEcho } from '../../support/secrets.js';
import { connectTimeout, namedFile } from '../shared/parameters.js';
import { parseServerUrl } from '../shared/url.js';
import { mysqlDialect } from './dialect.js';
import type { Driver } from './driver.js';
import { storeRows } from './mysql-rows.js';
import { openTransactions } from './mysql-transactions.js';

const PARAMETERS = ['password', 'socket', 'ssl-mode', 'ssl-ca', 'server-public-key-path', 'connect_timeout', 'charset'];
const SSL_MODES = ['PREFERRED', 'DISABLED', 'REQUIRED', 'VERIFY_CA', 'VERIFY_IDENTITY'];

const LOGIN_REFUSED = [1045, 1130, 1698, 1862, 3118, 4151];
const PRIVILEGE_MISSING = [1044, 1142, 1143, 1227, 1345, 1370];
const NEEDS_GLOBAL_PRIVILEGE = 1227;
const UNKNOWN_DATABASE = 1049;
/** Too many connections, a shutdown, a lock timeout, a deadlock, a killed connection. */
const PASSING = [1040, 1053, 1205, 1213, 1927];

/** The options to try, in order. There are two where `ssl-mode` allows a connection without TLS. */
function optionsFor(url: string): ConnectionOptions[] {
  const {
    user,
    password = environment().MYSQL_PWD,
    host = 'localhost',
    port = 3306,
    path,
    parameters,
  } = parseServerUrl(url);
  const stranger = [...parameters.keys()].find((name) => !PARAMETERS.includes(name));
  if (stranger)
    throw new ConfigError(`the URL has an unknown parameter "${stranger}"`, { hint: suggest(stranger, PARAMETERS) });
  const mode = parameters.get('ssl-mode')?.toUpperCase() ?? (parameters.has('ssl-ca') ? 'VERIFY_CA' : 'PREFERRED');
  if (!SSL_MODES.includes(mode))
    throw new ConfigError(`"${mode}" is not an ssl-mode`, { hint: suggest(mode, SSL_MODES) });
  // The driver would check the certificate against "localhost".
  if (mode === 'VERIFY_IDENTITY' && isIP(host))
    throw new ConfigError('VERIFY_IDENTITY needs a host name, not an address', { hint: 'Use the name, or VERIFY_CA.' });
  const file = (name: string): Buffer | undefined => {
    const named = parameters.get(name);
    return named ? namedFile(name, named) : undefined;
  };
  keepSecret(environment().MYSQL_PWD);
  const plain: ConnectionOptions = {
    host,
    port,
    user,
    password,
    database: path,
    socketPath: parameters.get('socket') ?? undefined,
    connectTimeout: connectTimeout(parameters.get('connect_timeout')),
    serverPublicKey: file('server-public-key-path'),
    // The driver's defaults round big numbers and drop microseconds.
    supportBigNumbers: true,
    bigNumberStrings: true,
    dateStrings: true,
    jsonStrings: true,
    rowsAsArray: true,
    charset: 'utf8mb4_general_ci',
    flags: ['-LOCAL_FILES'],
  };
  const ssl = {
    ca: file('ssl-ca'),
    rejectUnauthorized: mode.startsWith('VERIFY'),
    verifyIdentity: mode === 'VERIFY_IDENTITY',
  };
  if (mode === 'DISABLED') return [plain];
  return mode === 'PREFERRED' ? [{ ...plain, ssl }, plain] : [{ ...plain, ssl }];
}

/** Sorts a driver's error by what would mend it. */
function mysqlError(error: unknown, server: string): unknown {
  const { errno = 0, sqlState, syscall } = error as { errno?: number; sqlState?: string; syscall?: string };
  if (error instanceof RowsmithError || codeOf(error) === 'ENOSPC' || syscall === 'open') return error;
  // A refused login repeats no password, and a gap in its well-known words would give one away.
  const mayEcho = sqlState && !LOGIN_REFUSED.includes(errno);
  const message = mayEcho ? redactEcho(messageOf(error)) : messageOf(error) || `${codeOf(error)}`;
  if (LOGIN_REFUSED.includes(errno)) {
    return new AccessError(`${server} refused the login: ${message}`, {
      hint: 'Check the user and password, in the URL or in MYSQL_PWD.',
    });
  }
  if (PRIVILEGE_MISSING.includes(errno)) {
    return new AccessError(`a privilege is missing on ${server}: ${message}`, {
      hint: 'Grant it, or connect as another user.',
    });
  }
  if (errno === UNKNOWN_DATABASE) return new ConfigError(`${server}: ${message}`);
  if (/SSL|CERT/.test(`${codeOf(error)}`)) {
    return new AccessError(`${server} cannot be reached with TLS as asked: ${message}`, {
      hint: 'Check ssl-mode and ssl-ca.',
      cause: error,
    });
  }
  if (message.includes('RSA public key')) {
    return new AccessError(`${server} takes this user's password only over TLS, or encrypted with its public key`, {
      hint: 'Turn TLS on, or name a copy of its public_key.pem with server-public-key-path.',
    });
  }
  // Such as a column named __proto__, which the driver refuses.
  const isDriversOwn = message.startsWith('The field name');
  if (isDriversOwn || (sqlState && !PASSING.includes(errno))) return new QueryError(message, { cause: error });
  return new ConnectionError(`${server} is out of reach: ${message}`, {
    cause: error,
    hint: 'Check the host and port, and that the server is running.',
  });
}

export async function openDriver(url: string): Promise<Driver> {
  const [first, second] = optionsFor(url) as [ConnectionOptions, ConnectionOptions?];
  return connect(first).catch((error: Error) => {
    if (second && codeOf(error.cause) === 'HANDSHAKE_NO_SSL_SUPPORT') return connect(second);
    throw error;
  });
}

async function connect(options: ConnectionOptions): Promise<Driver> {
  const connection = mysql.createConnection(options);
  // A query's stream would wait for ever once the connection has gone.
  const lost = new Promise<never>((_, reject) => connection.on('error', reject));
  lost.catch(() => {});
  const cut = (): void => {
    connection.destroy();
    (connection as unknown as { stream: Socket }).stream.destroy();
  };
  const guarded = <T>(work: Promise<T>): Promise<T> =>
    unlessCancelled(Promise.race([work, lost])).catch((error: unknown) => {
      // There is another way to what needs such a privilege.
      if ((error as { errno?: number })?.errno !== NEEDS_GLOBAL_PRIVILEGE) cut();
      throw mysqlError(error, `MySQL at ${options.socketPath ?? `${options.host}:${options.port}`}`);
    });
  const run = (sql: string): Promise<unknown> =>
    guarded(promisify<string, unknown>(connection.query).call(connection, sql));

  // A server may be set to cut every result short, without a word.
  await run(`set session time_zone = '+00:00', group_concat_max_len = 16777216, net_write_timeout = 3600,
    sql_select_limit = 18446744073709551615`);
  await run('set session transaction read only');
  const rowsOf = (sql: string): Promise<string[][]> => run(sql) as Promise<string[][]>;
  const [[mode = ''] = []] = await rowsOf('select @@sql_mode');
  return {
    kind: 'mysql',
    dialect: mysqlDialect(!mode.includes('NO_BACKSLASH_ESCAPES')),
    async snapshot() {
      await run('commit');
      await run('set session transaction isolation level repeatable read');
      await run('start transaction with consistent snapshot');
    },
    present: async () => Number((await rowsOf('select unix_timestamp(now(6))'))[0]?.[0]) * 1000,
    openTransactions: (probes) => openTransactions(rowsOf, probes),
    read: (sql) => guarded(read(connection, sql, lost)),
    close: () => new Promise<void>((done) => connection.end(() => done())).finally(cut),
  };
}

/** As a prepared statement, since the text protocol rounds a FLOAT to six digits. */
async function read(connection: Connection, sql: string, lost: Promise<never>): Promise<Relation> {
  const statement = await promisify<string, PrepareStatementInfo>(connection.prepare).call(connection, sql);
  const { columns } = statement as unknown as { columns: FieldPacket[] };
  if (columns.length === 0) throw new ConfigError('the SQL must be one SELECT statement');
  // The driver would parse a shape into an object without its coordinate system. Any cast slows every column.
  const typeCast: mysql.TypeCast = (field, next) => (field.type === 'GEOMETRY' ? field.buffer() : next());
  const hasShapes = columns.some(({ columnType }) => columnType === mysql.Types.GEOMETRY);
  const query = connection.execute({ sql, ...(hasShapes && { typeCast }) });
  let fields = columns;
  query.on('fields', (sent: FieldPacket[]) => {
    fields = sent;
  });
  const rows = query.stream({ highWaterMark: 2048 });
  lost.catch((error: Error) => rows.destroy(error));
  return storeRows(
    rows,
    () => fields,
    async (aggregates, isOverRows) => {
      const items = aggregates.map((aggregate) => `cast(${aggregate} as char)`);
      const asked = `select ${items.join(', ')} from (\n${sql}\n) as source where ${isOverRows}`;
      const [values] = (await promisify<string, unknown>(connection.query).call(connection, asked)) as [string[]];
      return values;
    },
  );
}
