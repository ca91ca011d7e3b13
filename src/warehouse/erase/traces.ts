import type { TableName, Warehouse } from '../interface.js';
import { isUrl } from '../open.js';

/** Removes what the database itself keeps of rows that have been deleted from these tables. Returns what it cannot. */
export async function removeTraces(warehouse: Warehouse, tables: readonly TableName[]): Promise<string[]> {
  await warehouse.release();
  if (isUrl(warehouse.label))
    return (await import('../adapters/postgres/statistics.js')).renewDerived(warehouse, tables);
  await (await import('../adapters/duckdb/rewrite-file.js')).rewriteFile(warehouse);
  return [];
}
