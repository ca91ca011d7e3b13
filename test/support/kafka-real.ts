import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import kafkajs from 'kafkajs';
import { afterAll, beforeAll } from 'vitest';
import { until } from './folder.js';
import { kafkaBroker, kafkaConnect } from './kafka-server.mjs';
import { PROGRAMS } from './programs.js';
import { findProgram, freePort, serverFolder } from './servers.js';

const kcat = findProgram(PROGRAMS.kcat);
export const hasBroker = [PROGRAMS.kafka, PROGRAMS.java, PROGRAMS.kcat].every(findProgram);

export const LOGIN = { user: 'reader', password: 'a-test-password' };
const SECURITY = 'org.apache.kafka.common.security';

function secureSettings(folder: string, { ca, server }) {
  const keystore = join(folder, 'server.pem');
  writeFileSync(keystore, [server.key, server.cert].map((path) => readFileSync(path, 'utf8')).join(''));
  const jaas = (mechanism: string) => `listener.name.sasl_ssl.${mechanism}.sasl.jaas.config`;
  return {
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.location': keystore,
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': ca,
    'listener.name.ssl.ssl.client.auth': 'required',
    'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512',
    [jaas('plain')]: `${SECURITY}.plain.PlainLoginModule required user_${LOGIN.user}="${LOGIN.password}";`,
    [jaas('scram-sha-256')]: `${SECURITY}.scram.ScramLoginModule required;`,
    [jaas('scram-sha-512')]: `${SECURITY}.scram.ScramLoginModule required;`,
  };
}

/** A real broker for the enclosing suite. With certificates, it also listens with SSL and SASL_SSL. */
export function useBroker(settings = {}, certificates = undefined) {
  const broker = {
    folder: '',
    ports: {} as Record<string, number>,
    service: undefined,
    address: (protocol = 'PLAINTEXT') => `127.0.0.1:${broker.ports[protocol]}`,
    client: () =>
      new kafkajs.Kafka({
        brokers: [broker.address()],
        logLevel: kafkajs.logLevel.NOTHING,
        connectionTimeout: 30_000,
        retry: { retries: 10 },
      }),
    async admin(work) {
      const admin = broker.client().admin();
      await admin.connect();
      return work(admin).finally(() => admin.disconnect());
    },
    /** Makes a topic, and waits until its partitions answer. */
    async topic(topic: string, config = {}, numPartitions = 1) {
      const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }));
      const topics = [{ topic, numPartitions, configEntries }];
      await until(() => broker.admin((admin) => admin.createTopics({ topics, waitForLeaders: false })));
      await until(() => broker.admin((admin) => admin.fetchTopicOffsets(topic)));
    },
    kcat: (args: string[], input = '') =>
      execFileSync(kcat, ['-b', broker.address(), '-m', '60', ...args], {
        input,
        encoding: 'utf8',
        maxBuffer: 2 ** 28,
        stdio: 'pipe',
      }),
  };
  beforeAll(async () => {
    if (!hasBroker) return;
    broker.folder = serverFolder();
    for (const name of ['CONTROLLER', 'PLAINTEXT', ...(certificates ? ['SSL', 'SASL_SSL'] : [])])
      broker.ports[name] = await freePort();
    const scram = [256, 512].flatMap((bits) => [
      '--add-scram',
      `SCRAM-SHA-${bits}=[name=${LOGIN.user},password=${LOGIN.password}]`,
    ]);
    const all = { ...(certificates && secureSettings(broker.folder, certificates)), ...settings };
    broker.service = kafkaBroker(broker.folder, broker.ports, all, scram);
    await broker.service.start();
  });
  afterAll(async () => {
    await broker.service?.kill();
    if (broker.folder) rmSync(broker.folder, { recursive: true, force: true });
  });
  return broker;
}

/** Kafka Connect with Debezium, for a suite that has called `useBroker`. */
export function useConnect(broker, settings = {}) {
  let port = 0;
  const call = async (method: string, path: string, body = undefined) => {
    const options = { method, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
    const response = await fetch(`http://127.0.0.1:${port}/connectors/${path}`, options);
    if (!response.ok) throw new Error(await response.text());
  };
  const connect = {
    service: undefined,
    /** Starts a connector, whose topics have its name as their prefix. */
    add: (name: string, config) => until(() => call('PUT', `${name}/config`, { 'topic.prefix': name, ...config }), 180),
    remove: (name: string) => call('DELETE', name),
  };
  beforeAll(async () => {
    if (!hasBroker) return;
    port = await freePort();
    connect.service = kafkaConnect(broker.folder, broker.address(), port, settings);
    await connect.service.start();
  });
  afterAll(() => connect.service?.kill());
  return connect;
}
