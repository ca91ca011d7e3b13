// Installing and starting Apache Kafka and Kafka Connect. Plain JavaScript, since the benchmark uses it too.
import { execFileSync, spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const POM = fileURLToPath(new URL('../fixtures/kafka/pom.xml', import.meta.url));
const CACHE = process.env.ROWSMITH_TEST_SERVERS ?? join(homedir(), '.cache', 'rowsmith-test-servers');
const SMALL_JVM = ['-Xmx400m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData'];

export const JARS = join(CACHE, `kafka-${createHash('sha256').update(readFileSync(POM)).digest('hex').slice(0, 8)}`);

export function installKafka() {
  if (existsSync(JARS)) return;
  const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';
  const draft = `${JARS}.${process.pid}`;
  execFileSync('mvn', ['-B', '-q', '-f', POM, goal, `-DoutputDirectory=${draft}`], {
    env: { ...process.env, MAVEN_OPTS: SMALL_JVM.join(' ') },
    stdio: ['ignore', 2, 2],
  });
  // Another run of the tests may have installed them meanwhile.
  if (existsSync(JARS)) rmSync(draft, { recursive: true });
  else renameSync(draft, JARS);
}

const javaArguments = (main, ...rest) => [
  ...SMALL_JVM,
  '-Djava.awt.headless=true',
  '-cp',
  join(JARS, '*'),
  main,
  ...rest,
];

function writeProperties(path, properties) {
  writeFileSync(
    path,
    Object.entries(properties)
      .map((entry) => `${entry.join('=')}\n`)
      .join(''),
  );
  return path;
}

/** A Java program that can be killed and started again. `start` waits until it has logged `ready`. */
function service(args, ready) {
  let [child, log] = [undefined, ''];
  const kill = () => child?.kill('SIGKILL');
  return {
    log: () => log,
    start: () =>
      new Promise((resolve, reject) => {
        log = '';
        child = spawn('java', args, { stdio: ['ignore', 'ignore', 'pipe'] });
        process.once('exit', kill);
        child.once('error', reject).once('exit', () => reject(new Error(`${args.at(-2)} ended:\n${log.slice(-6000)}`)));
        child.stderr.on('data', (text) => {
          log = (log + text).slice(-200_000);
          if (log.includes(ready)) resolve();
        });
      }),
    async kill() {
      process.off('exit', kill);
      if (child?.exitCode !== null || child.signalCode) return;
      kill();
      await once(child, 'exit');
    },
  };
}

/** One broker that is its own controller. `ports` has CONTROLLER, PLAINTEXT and any other protocols to listen with. */
export function kafkaBroker(folder, ports, settings = {}, formatFlags = []) {
  const listeners = (names) => names.map((name) => `${name}://127.0.0.1:${ports[name]}`).join(',');
  const names = Object.keys(ports);
  const file = writeProperties(join(folder, 'broker.properties'), {
    'process.roles': 'broker,controller',
    'node.id': 1,
    'controller.quorum.voters': `1@127.0.0.1:${ports.CONTROLLER}`,
    'controller.listener.names': 'CONTROLLER',
    listeners: listeners(names),
    'advertised.listeners': listeners(names.filter((name) => name !== 'CONTROLLER')),
    'listener.security.protocol.map': names.map((name) => `${name}:${name === 'CONTROLLER' ? 'PLAINTEXT' : name}`),
    'log.dirs': join(folder, 'data'),
    'log.cleaner.dedupe.buffer.size': 2 ** 22,
    'log.index.size.max.bytes': 2 ** 18,
    'offsets.topic.replication.factor': 1,
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
    'transaction.state.log.num.partitions': 1,
    'group.initial.rebalance.delay.ms': 0,
    ...settings,
  });
  const cluster = `--cluster-id=${randomBytes(16).toString('base64url')}`;
  execFileSync('java', javaArguments('kafka.tools.StorageTool', 'format', cluster, '-c', file, ...formatFlags), {
    stdio: 'pipe',
  });
  return service(javaArguments('kafka.Kafka', file), 'Kafka Server started');
}

/** A standalone worker, with its REST interface on `port`. It forgets its connectors when it ends, but not their offsets. */
export function kafkaConnect(folder, broker, port, settings = {}) {
  const file = writeProperties(join(folder, 'connect.properties'), {
    'bootstrap.servers': broker,
    listeners: `http://127.0.0.1:${port}`,
    'key.converter': 'org.apache.kafka.connect.json.JsonConverter',
    'value.converter': 'org.apache.kafka.connect.json.JsonConverter',
    'offset.storage.file.filename': join(folder, 'offsets'),
    'plugin.discovery': 'service_load',
    ...settings,
  });
  return service(javaArguments('org.apache.kafka.connect.cli.ConnectStandalone', file), 'Kafka Connect started');
}
