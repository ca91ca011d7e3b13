import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { isPostgresUrl } from '../connectors/postgres/url.js';
import { parseServerUrl } from '../connectors/shared/url.js';
import { ConfigError } from '../support/errors.js';
import { DUCKDB_DIALECT, POSTGRES_DIALECT } from './adapters/dialects.js';
import { DuckDbWarehouse } from './adapters/duckdb/warehouse.js';
import type { Dialect } from './dialect.js';
import type { Warehouse } from './interface.js';

export const DEFAULT_WAREHOUSE = 'warehouse.duckdb';

export const isUrl = (location: string): boolean => /^[a-z][\w+]*:\/\//i.test(location);

/** Another tool's way to name a database, such as `md:sales` or `host=db dbname=sales`. One letter is a drive. */
const NOT_A_PATH = /^[a-z][\w+]+:|^(host|dbname|service|server)=/i;

/** A URL as it is, or a file's whole path. What only looks like a path must not become a file of that name. */
export function locateWarehouse(location: string, directory = '.'): string {
  if (isUrl(location)) return location;
  if (location.startsWith(':memory:')) {
    throw new ConfigError('a warehouse cannot be kept in memory, since retries and positions rely on what it holds', {
      hint: 'Name a file in a temporary folder. To try one step, use runStep from rowsmith/testing.',
    });
  }
  const path = resolve(directory, location);
  if (existsSync(path)) return path;
  if (NOT_A_PATH.test(location)) {
    throw new ConfigError('the warehouse is neither a URL nor the path of a file', {
      hint: 'Write it like postgres://user@host/database, or warehouse.duckdb. Start an unusual path with ./',
    });
  }
  return location.startsWith('~/') ? resolve(homedir(), location.slice(2)) : path;
}

export const dialectOf = (location: string): Dialect => (isUrl(location) ? POSTGRES_DIALECT : DUCKDB_DIALECT);

/** Nothing is touched until the warehouse is used. */
export function openWarehouse(location: string): Warehouse {
  if (!isUrl(location)) return new DuckDbWarehouse(locateWarehouse(location));
  if (!isPostgresUrl(location))
    throw new ConfigError(`${location} is not a warehouse`, { hint: 'Name a DuckDB file, or a postgres:// URL.' });
  const { user, host = '', port, path = '' } = parseServerUrl(location);
  const label = `postgres://${user ? `${user}@` : ''}${host}${port ? `:${port}` : ''}/${path}`;
  // Loaded on first use, so that a run on DuckDB does not pay for it.
  let loaded: Promise<Warehouse> | undefined;
  const opened = (): Promise<Warehouse> => {
    loaded ??= import('./adapters/postgres/warehouse.js').then(
      (module) => new module.PostgresWarehouse(location, label),
    );
    return loaded;
  };
  return {
    label,
    dialect: POSTGRES_DIALECT,
    build: async (...request) => (await opened()).build(...request),
    jointly: async (...request) => (await opened()).jointly(...request),
    rehearse: async (work) => (await opened()).rehearse(work),
    release: async () => (await loaded)?.release(),
    transaction: async (work) => (await opened()).transaction(work),
    read: async (work) => (await opened()).read(work),
    query: async (...request) => (await opened()).query(...request),
    console: async (work, options) => (await opened()).console(work, options),
  };
}
