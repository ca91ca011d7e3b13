import { execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from './support.mjs';

const DEBIAN = '/usr/lib/postgresql';

export const postgresProgram = (name) =>
  existsSync(DEBIAN) ? join(DEBIAN, readdirSync(DEBIAN).sort().at(-1), 'bin', name) : name;

/** A server for one job. Returns its URL. */
export async function startPostgres(defer) {
  const port = await freePort();
  const cwd = mkdtempSync(join(tmpdir(), 'rowsmith-bench-'));
  defer(() => rmSync(cwd, { recursive: true, force: true }));
  // PostgreSQL refuses to run as root.
  const owner = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;
  if (owner) chownSync(cwd, owner.uid, owner.gid);
  const call = (name, ...args) =>
    execFileSync(postgresProgram(name), ['-D', 'data', ...args], { cwd, stdio: 'ignore', ...owner });
  call('initdb', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--locale=C', '--no-sync');
  call('pg_ctl', '-w', '-l', 'log', '-o', `-p ${port} -h 127.0.0.1 -k '' -c fsync=off -c wal_level=logical`, 'start');
  defer(() => call('pg_ctl', '-w', '-m', 'immediate', 'stop'));
  return `postgres://postgres@127.0.0.1:${port}/postgres`;
}

export const psql = (url, statements) => [
  'psql',
  '-Xq',
  '-v',
  'ON_ERROR_STOP=1',
  url,
  ...statements.flatMap((sql) => ['-c', sql]),
];
