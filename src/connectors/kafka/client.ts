import { readFileSync } from 'node:fs';
import type { Kafka, SASLOptions } from 'kafkajs';
import { AccessError, ConfigError, ConnectionError, messageOf, RowsmithError } from '../../support/errors.js';
import { keepSecret } from '../../support/secrets.js';
import { withPeers } from '../shared/optional-packages.js';

export const SASL_MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512'] as const;

export interface KafkaSettings {
  /** `kafka://host:port[,host:port…][/topics]`. */
  url: string;
  /** True, or the paths of PEM files. */
  tls?: boolean | { ca?: string; cert?: string; key?: string };
  sasl?: { mechanism?: (typeof SASL_MECHANISMS)[number]; username: string; password: string };
}

export function parseKafkaUrl(url: string): { brokers: string[]; topics: string[] } {
  const [, brokers, topics = ''] = /^kafka:\/\/([^/@]+)(?:\/(.*))?$/i.exec(url) ?? [];
  if (!brokers)
    throw new ConfigError(`${url} is not a Kafka address`, {
      hint: 'Write kafka://host:9092, and put any login under sasl.',
    });
  return {
    brokers: brokers.split(',').map((broker) => (/:\d+$/.test(broker) ? broker : `${broker}:9092`)),
    topics: topics.split(',').filter(Boolean),
  };
}

export async function kafkaClient({ url, tls, sasl }: KafkaSettings): Promise<Kafka> {
  const { default: kafkajs } = await withPeers('Kafka', ['kafkajs'], () => import('kafkajs'));
  const files =
    typeof tls === 'object'
      ? Object.entries(tls).flatMap(([name, path]) => (path ? [[name, readFileSync(path)]] : []))
      : undefined;
  keepSecret(sasl?.password);
  return new kafkajs.Kafka({
    clientId: 'rowsmith',
    brokers: parseKafkaUrl(url).brokers,
    ssl: files ? Object.fromEntries(files) : tls,
    sasl: sasl && ({ ...sasl, mechanism: sasl.mechanism ?? 'plain' } as SASLOptions),
    connectionTimeout: 10_000,
    // The runner does the longer waiting, and says so.
    retry: { retries: 2 },
    logLevel: kafkajs.logLevel.NOTHING,
  });
}

export function kafkaError(error: unknown, url: string): RowsmithError {
  if (error instanceof RowsmithError) return error;
  const message = `${url}: ${messageOf(error)}`;
  if (/SASL|authoriz|authentic|certificate/i.test(message))
    return new AccessError(message, {
      hint: "Check sasl, tls and the user's right to read the topics.",
    });
  return new ConnectionError(message, { hint: 'Check the brokers, and whether they expect TLS.' });
}
