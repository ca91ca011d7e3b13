import { readFileSync } from 'node:fs';
import { withPeers } from '../../connectors/peers.js';
import { keepSecret } from '../../engine/secrets.js';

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
  const file = (path: string | undefined): Buffer | undefined => (path ? readFileSync(path) : undefined);
  const apiKey = settings.apiKey ?? env.TEMPORAL_API_KEY;
  const crt = file(settings.tlsCertPath ?? env.TEMPORAL_TLS_CLIENT_CERT_PATH ?? env.TEMPORAL_TLS_CERT);
  const key = file(settings.tlsKeyPath ?? env.TEMPORAL_TLS_CLIENT_KEY_PATH ?? env.TEMPORAL_TLS_KEY);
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
