import { execFileSync, spawn } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { until } from './folder.js';
import { PROGRAMS } from './programs.js';
import { findProgram, freePort } from './servers.js';

const kcat = findProgram(PROGRAMS.kcat);
export const hasKafka = kcat !== undefined;

/** librdkafka's mock cluster, for one test. `send` takes Debezium changes as `[op, id, n]`; no op is a tombstone. */
export async function mockKafka() {
  const flags = ['-X', 'test.mock.num.brokers=1', '-t', 'keepalive', '-d', 'mock'];
  const mock = spawn(kcat, ['-C', '-b', `127.0.0.1:${await freePort()}`, ...flags]);
  onTestFinished(() => void mock.kill('SIGKILL'));
  let log = '';
  mock.stderr.on('data', (text) => (log = log.length < 1e5 ? log + text : log));
  await until(() => /bootstrap\.servers=[\d.:]+\s/.test(log));
  const broker = /bootstrap\.servers=([\d.:]+)/.exec(log)[1];
  let time = 1_700_000_000_000;
  const send = (...changes) => {
    const lines = changes.map(([op, id, n]) => {
      const value = {
        op,
        after: op === 'd' ? null : { id, n },
        source: { schema: 'diku_mod_users_storage', table: 'doc', ts_ms: time++ },
      };
      return `${JSON.stringify({ id })}|${op ? JSON.stringify(value) : ''}\n`;
    });
    execFileSync(kcat, ['-P', '-b', broker, '-t', 'shop.users.doc', '-K', '|', '-Z'], { input: lines.join('') });
  };
  return { broker, send };
}
