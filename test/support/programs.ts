import { installKafka, JARS } from './kafka-server.mjs';
import { type Program, subfolders } from './servers.js';

/** Kafka's client needs a later Node than the rest. On an older one, newer-node.test.ts runs these files. */
export const KAFKA_TESTS = ['kafka/broker', 'debezium/connect'].map((name) => `test/connectors/${name}.test.ts`);
export const IS_NODE_TOO_OLD_FOR_KAFKA = process.versions.node.localeCompare('22.22', 'en', { numeric: true }) < 0;

export const PROGRAMS = {
  postgres: {
    name: 'initdb',
    folders: process.env.ROWSMITH_TEST_POSTGRES?.split(':') ?? subfolders('/usr/lib/postgresql', 'bin'),
    apt: ['postgresql'],
    conda: 'postgresql=15.18',
  },
  pgbouncer: { name: 'pgbouncer', apt: ['pgbouncer'] },
  mariadb: { name: 'mariadbd', apt: ['mariadb-server-core', 'mariadb-client-core'] },
  temporal: { name: 'temporal', conda: 'temporalio-cli=1.7.0' },
  seaweed: { name: 'weed', conda: 'seaweedfs=4.18' },
  rclone: { name: 'rclone', conda: 'rclone=1.73.3' },
  sftpServer: { name: 'sftp-server', folders: ['/usr/lib/openssh', '/usr/libexec'], apt: ['openssh-sftp-server'] },
  chromium: { name: 'chromium', apt: ['chromium'] },
  openssl: { name: 'openssl', apt: ['openssl'] },
  script: { name: 'script', apt: ['bsdutils'] },
  zsh: { name: 'zsh', apt: ['zsh'], conda: 'zsh=5.9' },
  libreOffice: { name: 'localc', apt: ['libreoffice-calc'] },
  kcat: { name: 'kcat', apt: ['kcat'] },
  dbt: { name: 'dbt', pip: ['dbt-core==1.10.13', 'dbt-duckdb==1.9.6', 'dbt-postgres==1.9.1'] },
  java: { name: 'java', apt: ['default-jre-headless'] },
  kafka: { name: 'kafka_2.13-4.1.2.jar', folders: [JARS], apt: ['maven'], install: installKafka },
  node: { name: 'node', conda: 'nodejs=22.22.3', isPinned: IS_NODE_TOO_OLD_FOR_KAFKA },
  tapPostgres: {
    name: 'tap-postgres',
    pip: ['meltanolabs-tap-postgres==0.10.0', 'singer-sdk==0.54.9', 'sqlalchemy==2.0.51'],
  },
  targetPostgres: {
    name: 'target-postgres',
    pip: ['meltanolabs-target-postgres==0.8.1', 'singer-sdk==0.54.9', 'sqlalchemy==2.1.10'],
  },
  targetCsv: { name: 'target-csv', pip: ['meltanolabs-target-csv==0.5.0', 'singer-sdk==0.54.9'] },
} satisfies Record<string, Program>;
