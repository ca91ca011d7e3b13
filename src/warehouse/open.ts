import { resolve } from 'node:path';
import { isPostgresUrl } from '../connectors/postgres/settings.js';
import { parseServerUrl } from '../connectors/url.js';
import { ConfigError } from '../engine/errors.js';
import { DuckDbWarehouse } from './duckdb/warehouse.js';
import type { Warehouse } from './warehouse.js';

export const DEFAULT_WAREHOUSE = 'warehouse.duckdb';

export const isUrl = (location: string): boolean => /^[a-z][\w+]*:\/\//i.test(location);

/** Nothing is touched until the warehouse is used. */
export function openWarehouse(location: string): Warehouse {
  if (!isUrl(location)) return new DuckDbWarehouse(resolve(location));
  if (!isPostgresUrl(location))
    throw new ConfigError(`${location} is not a warehouse`, { hint: 'Name a DuckDB file, or a postgres:// URL.' });
  const { user, host = '', port, path = '' } = parseServerUrl(location);
  const label = `postgres://${user ? `${user}@` : ''}${host}${port ? `:${port}` : ''}/${path}`;
  // Loaded on first use, so that a run on DuckDB does not pay for it.
  const opened = async (): Promise<Warehouse> =>
    new (await import('./postgres/warehouse.js')).PostgresWarehouse(location, label);
  return {
    label,
    transaction: async (work) => (await opened()).transaction(work),
    query: async (tables, build) => (await opened()).query(tables, build),
    console: async (work, options) => (await opened()).console(work, options),
  };
}
