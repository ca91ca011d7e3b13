// Both warehouses behind one face, so that a job is written once.
import { cpSync, existsSync, mkdtempSync, rmSync, statSync, utimesSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { psql, startPostgres } from './postgres.mjs';
import { benchPath, run } from './support.mjs';

export function scratchFolder(defer) {
  const folder = mkdtempSync(join(tmpdir(), 'rowsmith-bench-'));
  defer(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

function duckdb(defer) {
  const folder = scratchFolder(defer);
  const pathOf = (name) => join(folder, `${name}.duckdb`);
  const copy = (from, to) => {
    rmSync(pathOf(to), { force: true });
    if (!from || !existsSync(pathOf(from))) return;
    cpSync(pathOf(from), pathOf(to));
    // A file with another time of change counts as written by someone else.
    const { atime, mtime } = statSync(pathOf(from));
    utimesSync(pathOf(to), atime, mtime);
    run(['sync', pathOf(to)]);
  };
  return {
    name: 'DuckDB',
    url: pathOf('work'),
    client: (statements) => [process.execPath, benchPath('floor.mjs'), 'sql', statements.join(';\n'), pathOf('work')],
    save: (name) => copy('work', name),
    restore: (name) => copy(name, 'work'),
  };
}

async function postgres(defer) {
  const server = await startPostgres(defer);
  const url = server.replace(/postgres$/, 'work');
  const copy = (from = 'template0', to) =>
    run(
      psql(server, [
        `drop database if exists ${to}`,
        `create database ${to} template ${from} strategy file_copy`,
        'checkpoint',
      ]),
    );
  copy(undefined, 'work');
  return {
    name: 'PostgreSQL',
    url,
    client: (statements) => psql(url, statements),
    save(name) {
      run(psql(url, ['vacuum analyze']));
      copy('work', name);
    },
    restore: (name) => copy(name, 'work'),
  };
}

/**
 * Yields each warehouse, or the one that is named. `client` is the command of a plain client, `save` keeps the
 * warehouse's state under a name, and `restore` brings it back, or with no name empties it.
 */
export async function* warehouses({ warehouse, defer }) {
  for (const [name, start] of Object.entries({ duckdb, postgres })) {
    if ((warehouse ?? name) === name) yield await start(defer);
  }
}

/** How a profile of dbt's names the warehouse at `url`. */
export const dbtOutput = (url) =>
  URL.canParse(url)
    ? {
        type: 'postgres',
        host: '127.0.0.1',
        port: Number(new URL(url).port),
        user: 'postgres',
        password: '',
        dbname: 'work',
      }
    : { type: 'duckdb', path: url };
