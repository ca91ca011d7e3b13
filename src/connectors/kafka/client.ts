import { ConfigError } from '../../support/errors.js';

export const SASL_MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512'] as const;

export interface KafkaSettings {
  /** `kafka://host:port[,host:port…][/topics]`. */
  url: string;
  /** True, or the paths of PEM files. */
  tls?: boolean | { ca?: string; cert?: string; key?: string };
  sasl?: { mechanism?: (typeof SASL_MECHANISMS)[number]; user: string; password: string };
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

/** The client does not load on an older one. */
export function checkNodeForKafka(version = process.versions.node): void {
  if (version.localeCompare('22.22', 'en', { numeric: true }) < 0)
    throw new ConfigError(`Kafka needs Node 22.22 or later, and this is Node ${version}`, {
      hint: 'Run this project with a newer Node. Its stored offsets stay valid.',
    });
}
