import { readFileSync } from 'node:fs';
import { withPeers } from '../../../connectors/shared/optional-packages.js';
import { AccessError, ConfigError, ConnectionError, messageOf, RowsmithError } from '../../../support/errors.js';
import { counted } from '../../../support/messages.js';
import { keepSecret, redactEcho } from '../../../support/secrets.js';
import type { Task } from '../../graph/split-into-tasks.js';

/** Named as in Temporal's own tools, whose `TEMPORAL_*` variables fill in what is unset. */
export interface TemporalSettings {
  address: string;
  namespace?: string;
  taskQueue?: string;
  apiKey?: string;
  tls?: boolean;
  tlsCertPath?: string;
  tlsKeyPath?: string;
  tlsCaPath?: string;
  tlsServerName?: string;
}

export interface TemporalTarget {
  namespace: string;
  taskQueue: string;
  connection: {
    address: string;
    apiKey?: string;
    tls:
      | false
      | {
          serverRootCACertificate?: Buffer;
          serverNameOverride?: string;
          clientCertPair?: { crt: Buffer; key: Buffer };
        };
  };
}

export function withTemporal<T>(load: () => Promise<T>): Promise<T> {
  return withPeers(
    'Temporal',
    ['client', 'worker', 'workflow', 'activity'].map((name) => `@temporalio/${name}`),
    load,
  );
}

export function temporalTarget(settings: TemporalSettings): TemporalTarget {
  const { env } = process;
  if (settings.address.includes('://'))
    throw new ConfigError(`${settings.address} is not an address of Temporal`, { hint: 'Write it as host:port.' });
  const file = (path: string | undefined): Buffer | undefined => (path ? readFileSync(path) : undefined);
  const apiKey = settings.apiKey ?? env.TEMPORAL_API_KEY;
  const crt = file(settings.tlsCertPath ?? env.TEMPORAL_TLS_CLIENT_CERT_PATH ?? env.TEMPORAL_TLS_CERT);
  const key = file(settings.tlsKeyPath ?? env.TEMPORAL_TLS_CLIENT_KEY_PATH ?? env.TEMPORAL_TLS_KEY);
  if (!crt !== !key) throw new ConfigError('a client certificate needs both --tls-cert-path and --tls-key-path');
  const serverRootCACertificate = file(
    settings.tlsCaPath ?? env.TEMPORAL_TLS_SERVER_CA_CERT_PATH ?? env.TEMPORAL_TLS_CA,
  );
  const serverNameOverride = settings.tlsServerName ?? env.TEMPORAL_TLS_SERVER_NAME;
  const asked = settings.tls ?? (env.TEMPORAL_TLS ? /^(true|1)$/i.test(env.TEMPORAL_TLS) : undefined);
  const usesTls = asked ?? Boolean(apiKey || crt || serverRootCACertificate || serverNameOverride);
  keepSecret(apiKey);
  return {
    namespace: settings.namespace ?? env.TEMPORAL_NAMESPACE ?? 'default',
    taskQueue: settings.taskQueue ?? env.TEMPORAL_TASK_QUEUE ?? 'rowsmith',
    connection: {
      address: settings.address,
      apiKey,
      tls: usesTls && { serverRootCACertificate, serverNameOverride, clientCertPair: crt && key && { crt, key } },
    },
  };
}

/** Temporal stalls a workflow that has more activities waiting. Its limits on history and payloads lie further off. */
const MAX_TASKS = 2000;

export function checkPlanFits(tasks: readonly Task[]): void {
  if (tasks.length <= MAX_TASKS) return;
  throw new ConfigError(
    `the run has ${counted(tasks.length, 'task')}, and Temporal takes ${counted(MAX_TASKS, 'task')}`,
    {
      hint: 'Lower fan_out, or run the project in parts with --select.',
    },
  );
}

export function outOfReach(error: unknown, { connection }: TemporalTarget): ConnectionError {
  const need = connection.tls ? 'takes TLS with these certificates' : 'does not need TLS';
  return new ConnectionError(`Temporal at ${connection.address} is out of reach: ${redactEcho(messageOf(error))}`, {
    hint: `Check the address, and that the server ${need}.`,
  });
}

/** The client's errors start with a gRPC code, and the worker's hold a dump of one. */
export function temporalError(error: unknown, { address }: TemporalSettings): RowsmithError {
  if (error instanceof RowsmithError) return error;
  const said = redactEcho(messageOf((error as Error).cause ?? error));
  const message = `Temporal at ${address}: ${/message: "(.*?)"/.exec(said)?.[1] ?? said.replace(/^\d+ [A-Z_]+: /, '')}`;
  if (/PERMISSION_?DENIED|UNAUTHENTICATED/i.test(said))
    return new AccessError(message, { hint: 'Check the API key or certificate, and --namespace.', cause: error });
  if (/namespace .* not found/i.test(said))
    return new ConfigError(message, { hint: 'Check --namespace.', cause: error });
  return /UNAVAILABLE|DEADLINE_EXCEEDED/.test(said)
    ? new ConnectionError(message, {
        hint: 'A run that began goes on there; rowsmith retry --temporal joins it.',
        cause: error,
      })
    : new RowsmithError(redactEcho(messageOf(error)), { cause: error });
}
