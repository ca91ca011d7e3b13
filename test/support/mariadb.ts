import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import mysql from 'mysql2/promise';
import { afterAll, beforeAll } from 'vitest';
import { PROGRAMS } from './programs.js';
import { findProgram, freePort, serverFolder, startServer } from './servers.js';

const mariadbd = findProgram(PROGRAMS.mariadb);

/** For `describe.skipIf(!hasMariadb)`. */
export const hasMariadb = mariadbd !== undefined;

/** A server of its own for the enclosing suite. `root` needs no password. */
export function useMariadb(flags: string[] = []) {
  let [folder, running, databases] = ['', undefined, 0];
  const server = {
    port: 0,
    url: (database = '', login = 'root') => `mysql://${login}@127.0.0.1:${server.port}/${database}`,
    async run(sql: string, database?: string) {
      const options = { host: '127.0.0.1', port: server.port, user: 'root', database, multipleStatements: true };
      const connection = await mysql.createConnection(options);
      await connection.query(sql).finally(() => connection.end());
    },
    /** Makes an empty database, runs `sql` in it, and returns its name. */
    async database(sql: string) {
      const name = `test_${++databases}`;
      await server.run(`create database ${name} character set utf8mb4; use ${name}; ${sql}`);
      return name;
    },
  };

  beforeAll(async () => {
    if (!hasMariadb) return;
    [folder, server.port] = [serverFolder(), await freePort()];
    const common = [
      '--no-defaults',
      `--datadir=${folder}`,
      `--user=${userInfo().username}`,
      '--skip-name-resolve',
      '--innodb-log-file-size=4M',
    ];
    const install = findProgram({ ...PROGRAMS.mariadb, name: 'mariadb-install-db' });
    execFileSync(install, [...common, '--auth-root-authentication-method=normal', '--skip-test-db'], { stdio: 'pipe' });
    const listening = ['--bind-address=127.0.0.1', `--port=${server.port}`, `--socket=${join(folder, 'socket')}`];
    running = await startServer(mariadbd, [...common, ...listening, ...flags], server.port);
  });
  afterAll(async () => {
    await running?.stop();
    if (folder) rmSync(folder, { recursive: true, force: true });
  });
  return server;
}
