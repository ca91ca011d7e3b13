import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { PROGRAMS } from '../../support/programs.js';
import { findProgram } from '../../support/servers.js';

export const dbt = findProgram(PROGRAMS.dbt);

/** Writes a dbt project whose profile `test` builds in the warehouse's schema `lib`, and returns what runs dbt on it. */
export function dbtProject(home, warehouse: string, files: Record<string, string>) {
  const url = warehouse.includes('://') && new URL(warehouse);
  const output = url
    ? {
        type: 'postgres',
        host: url.hostname,
        port: Number(url.port),
        user: url.username,
        password: url.password,
        dbname: url.pathname.slice(1),
      }
    : { type: 'duckdb', path: warehouse };
  const profiles = { test: { target: 'test', outputs: { test: { ...output, schema: 'lib' } } } };
  home.write({ ...files, 'profiles.yml': JSON.stringify(profiles) });
  const env = { ...process.env, DBT_SEND_ANONYMOUS_USAGE_STATS: 'false', DO_NOT_TRACK: '1' };
  return (...args: string[]) =>
    promisify(execFile)(dbt, args, { cwd: home.path(), env }).catch((error) => {
      throw new Error(`dbt ${args.join(' ')} failed:\n${error.stdout}${error.stderr}`);
    });
}
