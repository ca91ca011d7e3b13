import { execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PROGRAMS } from './programs.js';
import { findProgram } from './servers.js';

/** Making, starting and stopping the PostgreSQL server whose files are in a given folder. */

export const initdb = findProgram(PROGRAMS.postgres);

// PostgreSQL refuses to run as root.
export const owner = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

function call(folder: string, program: string, ...args: string[]) {
  execFileSync(join(dirname(initdb), program), ['-D', 'data', ...args], {
    cwd: folder,
    stdio: ['ignore', 'ignore', 'inherit'],
    ...owner,
  });
}

/** `postgres` needs no password; every other user does. */
export function createCluster(folder: string) {
  mkdirSync(folder, { recursive: true });
  if (owner) chownSync(folder, owner.uid, owner.gid);
  call(folder, 'initdb', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--locale=C', '--no-sync');
  writeFileSync(
    join(folder, 'data/pg_hba.conf'),
    'host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n',
  );
}

export function startCluster(folder: string, port: number, settings: Record<string, string> = {}) {
  const all = {
    port,
    listen_addresses: '127.0.0.1',
    unix_socket_directories: "''",
    wal_level: 'logical',
    max_replication_slots: 40,
    fsync: 'off',
    full_page_writes: 'off',
    ...settings,
  };
  const flags = Object.entries(all).map(([name, value]) => `-c ${name}=${value}`);
  call(folder, 'pg_ctl', '-w', '-l', 'log', '-o', flags.join(' '), 'start');
}

export function stopCluster(folder: string, mode = 'immediate') {
  if (existsSync(join(folder, 'data/postmaster.pid'))) call(folder, 'pg_ctl', '-w', '-m', mode, 'stop');
}

/** Where the server that test files share keeps its files, within the temporary folder of the test run. */
export const sharedFolder = (runFolder: string) => join(runFolder, 'shared-postgres');
