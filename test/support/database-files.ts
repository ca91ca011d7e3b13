import { DuckDBInstance } from '@duckdb/node-api';
import Database from 'libsql';

/** Runs SQL in a SQLite file, making it if need be. */
export function inSqlite(path: string, sql: string) {
  const database = new Database(path);
  database.exec(sql);
  database.close();
  return path;
}

/** Runs SQL in a DuckDB file, making it if need be. */
export async function inDuckdb(path: string, sql: string) {
  const instance = await DuckDBInstance.create(path);
  const connection = await instance.connect();
  await connection.run(sql);
  connection.closeSync();
  instance.closeSync();
  return path;
}
