import { existsSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import type { ClientConfig } from 'pg';
import { ConfigError } from '../../engine/errors.js';
import { keepSecret } from '../../engine/secrets.js';
import { suggest } from '../../engine/words.js';
import { connectTimeout, namedFile } from '../parameters.js';
import { parseServerUrl } from '../url.js';

/** Connection settings as psql reads them: from the URL, then from `PG*` variables. The driver reads `~/.pgpass`. */

const VARIABLES = {
  host: 'PGHOST',
  port: 'PGPORT',
  user: 'PGUSER',
  password: 'PGPASSWORD',
  dbname: 'PGDATABASE',
  options: 'PGOPTIONS',
  application_name: 'PGAPPNAME',
  connect_timeout: 'PGCONNECT_TIMEOUT',
  channel_binding: 'PGCHANNELBINDING',
  sslmode: 'PGSSLMODE',
  sslrootcert: 'PGSSLROOTCERT',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
};
type Setting = (name: keyof typeof VARIABLES) => string | undefined;

/** For each `sslmode`, whether each try uses TLS. */
const TRIES: Record<string, boolean[] | undefined> = {
  disable: [false],
  allow: [false, true],
  prefer: [true, false],
  require: [true],
  'verify-ca': [true],
  'verify-full': [true],
};

export const isPostgresUrl = (location: string): boolean => /^postgres(ql)?(\+\w+)?:\/\//i.test(location);

/** The configurations to try, in order. There are two where `sslmode` allows a connection with or without TLS. */
export function clientConfigs(url: string): ClientConfig[] {
  const { user, password, host, port, path, parameters } = parseServerUrl(url);
  for (const name of parameters.keys()) {
    if (!Object.hasOwn(VARIABLES, name))
      throw new ConfigError(`the URL has an unknown parameter "${name}"`, {
        hint: suggest(name, Object.keys(VARIABLES)),
      });
  }
  const inUrl: Record<string, string | undefined> = { user, password, host, port: port?.toString(), dbname: path };
  const setting: Setting = (name) => parameters.get(name) || inUrl[name] || process.env[VARIABLES[name]] || undefined;
  const mode = setting('sslmode') ?? 'prefer';
  const tries = Object.hasOwn(TRIES, mode) ? TRIES[mode] : undefined;
  if (!tries) throw new ConfigError(`"${mode}" is not an sslmode`, { hint: suggest(mode, Object.keys(TRIES)) });
  if (!password) keepSecret(setting('password'));

  const config: ClientConfig = {
    host: setting('host') ?? 'localhost',
    port: Number(setting('port') ?? 5432),
    user: setting('user') ?? userInfo().username,
    password: setting('password'),
    database: setting('dbname'),
    options: setting('options'),
    application_name: setting('application_name') ?? 'rowsmith',
    connectionTimeoutMillis: connectTimeout(setting('connect_timeout')),
    enableChannelBinding: setting('channel_binding') !== 'disable',
    keepAlive: true,
    keepAliveInitialDelayMillis: 30_000,
  };
  const isSocket = config.host?.startsWith('/');
  return (isSocket ? [false] : tries).map((usesTls) => ({ ...config, ssl: usesTls && tlsOptions(mode, setting) }));
}

function tlsOptions(mode: string, setting: Setting): ConnectionOptions {
  const file = (name: 'sslrootcert' | 'sslcert' | 'sslkey', usual: string): Buffer | undefined => {
    const path = setting(name) ?? join(homedir(), '.postgresql', usual);
    return setting(name) || existsSync(path) ? namedFile(name, path) : undefined;
  };
  const usesSystemRoots = setting('sslrootcert') === 'system';
  const ca = usesSystemRoots ? undefined : file('sslrootcert', 'root.crt');
  if (mode === 'verify-ca' && !ca) throw new ConfigError('sslmode verify-ca needs sslrootcert');
  const checksName = mode === 'verify-full' || usesSystemRoots;
  return {
    ca,
    cert: file('sslcert', 'postgresql.crt'),
    key: file('sslkey', 'postgresql.key'),
    rejectUnauthorized: checksName || ca !== undefined,
    ...(!checksName && { checkServerIdentity: () => undefined }),
  };
}
