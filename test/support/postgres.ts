import { execFileSync } from 'node:child_process';
import { chownSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll } from 'vitest';
import { PROGRAMS } from './programs.js';
import { findProgram, freePort, serverFolder } from './servers.js';

const initdb = findProgram(PROGRAMS.postgres, 'PostgreSQL');

/** For `describe.skipIf(!hasPostgres)`. */
export const hasPostgres = initdb !== undefined;

/** Runs SQL and returns the rows of its last statement. */
export async function psql(url: string, sql: string) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  try {
    return [await client.query(sql)].flat().at(-1).rows;
  } finally {
    await client.end();
  }
}

/** A server of its own for the enclosing suite. `postgres` needs no password; every other user does. */
export function usePostgres(settings: Record<string, string> = {}) {
  // PostgreSQL refuses to run as root.
  const owner = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;
  let databases = 0;
  const call = (program: string, ...args: string[]) =>
    execFileSync(join(dirname(initdb), program), ['-D', 'data', ...args], {
      cwd: server.folder,
      stdio: ['ignore', 'ignore', 'inherit'],
      ...owner,
    });

  const server = {
    port: 0,
    folder: '',
    url: (database = 'postgres', login = 'postgres') => `postgres://${login}@127.0.0.1:${server.port}/${database}`,
    /** Makes an empty database, runs `sql` in it, and returns its URL. */
    async database(sql = '') {
      const name = `test_${++databases}`;
      await psql(server.url(), `create database ${name}`);
      if (sql) await psql(server.url(name), sql);
      return server.url(name);
    },
    start() {
      const all = {
        port: server.port,
        listen_addresses: '127.0.0.1',
        unix_socket_directories: "''",
        wal_level: 'logical',
        max_replication_slots: 40,
        fsync: 'off',
        ...settings,
      };
      call(
        'pg_ctl',
        '-w',
        '-l',
        'log',
        '-o',
        Object.entries(all)
          .map(([name, value]) => `-c ${name}=${value}`)
          .join(' '),
        'start',
      );
    },
    stop: (mode = 'immediate') => call('pg_ctl', '-w', '-m', mode, 'stop'),
  };

  beforeAll(async () => {
    if (!hasPostgres) return;
    server.port = await freePort();
    server.folder = serverFolder();
    if (owner) chownSync(server.folder, owner.uid, owner.gid);
    call('initdb', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--locale=C', '--no-sync');
    writeFileSync(
      join(server.folder, 'data/pg_hba.conf'),
      'host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n',
    );
    server.start();
  });
  afterAll(() => {
    if (!server.folder) return;
    server.stop();
    rmSync(server.folder, { recursive: true, force: true });
  });
  return server;
}
