import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll, vi } from 'vitest';
import { createCluster, initdb, owner, sharedFolder, startCluster, stopCluster } from './postgres-server.js';
import { PROGRAMS } from './programs.js';
import { findProgram, freePort, serverFolder, startServer } from './servers.js';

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

/** The addresses of a server whose port is not known yet. `made` gathers the names of its new databases. */
function addresses(made: string[] = []) {
  const server = {
    port: 0,
    url: (database = 'postgres', login = 'postgres') => `postgres://${login}@127.0.0.1:${server.port}/${database}`,
    /** Makes an empty database, runs `sql` in it, and returns its URL. */
    async database(sql = '') {
      const name = `test_${randomBytes(4).readUInt32BE()}`;
      await psql(server.url(), `create database ${name}`);
      made.push(name);
      if (sql) await psql(server.url(name), sql);
      return server.url(name);
    },
  };
  return server;
}

/** The first test file that asks starts the server, so a run that needs none has none. The global setup stops it. */
async function sharedPort() {
  const folder = sharedFolder(tmpdir());
  const portFile = join(folder, 'port');
  if (mkdirSync(folder, { recursive: true })) {
    const port = await freePort();
    createCluster(folder);
    startCluster(folder, port);
    writeFileSync(portFile, `${port}`);
  }
  return vi.waitUntil(() => existsSync(portFile) && Number(readFileSync(portFile, 'utf8')), { timeout: 120_000 });
}

const pgbouncer = findProgram(PROGRAMS.pgbouncer);
export const hasPooler = hasPostgres && pgbouncer !== undefined;

/** PgBouncer in transaction mode, which lends each transaction another session. `through` gives a database's URL there. */
export function usePooler(server: { port: number }) {
  const pooler = { port: 0, through: (url: string) => url.replace(`:${server.port}/`, `:${pooler.port}/`) };
  beforeAll(async () => {
    if (!hasPooler) return undefined;
    const folder = serverFolder();
    pooler.port = await freePort();
    chmodSync(folder, 0o755);
    writeFileSync(join(folder, 'users'), '"postgres" ""\n');
    writeFileSync(
      join(folder, 'pgbouncer.ini'),
      `[databases]\n* = host=127.0.0.1 port=${server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ${pooler.port}
unix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\nserver_idle_timeout = 1\n`,
    );
    const { stop } = await startServer(pgbouncer, ['pgbouncer.ini'], pooler.port, { cwd: folder, ...owner });
    return () => stop().then(() => rmSync(folder, { recursive: true }));
  });
  return pooler;
}

/** The server that test files share, for a suite that keeps within databases of its own. */
export function useSharedPostgres() {
  const made: string[] = [];
  const server = addresses(made);
  beforeAll(async () => {
    if (hasPostgres) server.port = await sharedPort();
  });
  afterAll(async () => {
    for (const name of made) await psql(server.url(), `drop database if exists ${name} with (force)`);
  });
  return server;
}

/** A server of its own, for a suite that stops or configures it, or makes users or replication slots. */
export function usePostgres(settings: Record<string, string> = {}) {
  const server = Object.assign(addresses(), {
    folder: '',
    start: () => startCluster(server.folder, server.port, settings),
    stop: (mode = 'immediate') => stopCluster(server.folder, mode),
  });
  beforeAll(async () => {
    if (!hasPostgres) return;
    server.port = await freePort();
    server.folder = serverFolder();
    createCluster(server.folder);
    server.start();
  });
  afterAll(() => {
    if (!server.folder) return;
    server.stop();
    rmSync(server.folder, { recursive: true, force: true });
  });
  return server;
}
