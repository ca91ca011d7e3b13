import { resolve } from 'node:path';
import { ConfigError } from '../engine/errors.js';
import { DuckDbWarehouse } from './duckdb/warehouse.js';
import type { Warehouse } from './warehouse.js';

export const DEFAULT_WAREHOUSE = 'warehouse.duckdb';

export const isUrl = (location: string): boolean => /^[a-z][\w+]*:\/\//i.test(location);

/** Nothing is touched until the warehouse is used. */
export function openWarehouse(location: string): Warehouse {
  if (isUrl(location)) throw new ConfigError(`${location} is not a warehouse`, { hint: 'Name a DuckDB file.' });
  return new DuckDbWarehouse(resolve(location));
}
