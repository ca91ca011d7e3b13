import { inDuckdb, inSqlite } from './database-files.js';
import { folder } from './folder.js';
import { hasMariadb, useMariadb } from './mariadb.js';
import { hasPostgres, psql, useSharedPostgres } from './postgres.js';

/** Every kind of source database, with servers for the enclosing suite. */
export function useSources() {
  const postgres = useSharedPostgres();
  const mariadb = useMariadb();
  /** Each makes a database from SQL, and gives its address and a way to change it. */
  const SOURCES = {
    async postgres(sql) {
      const connection = await postgres.database(sql);
      return { connection, change: (more) => psql(connection, more) };
    },
    async mariadb(sql) {
      const name = await mariadb.database(sql);
      return { connection: mariadb.url(name), change: (more) => mariadb.run(more, name) };
    },
    async sqlite(sql) {
      const path = inSqlite(folder().path('a b#.db'), sql);
      return { connection: `sqlite://${path}`, change: (more) => inSqlite(path, more) };
    },
    async duckdb(sql) {
      const connection = await inDuckdb(folder().path('source.duckdb'), sql);
      return { connection, change: (more) => inDuckdb(connection, more) };
    },
  };
  const available = Object.keys(SOURCES).filter(
    (name) => ({ postgres: hasPostgres, mariadb: hasMariadb })[name] ?? true,
  );

  return { postgres, mariadb, SOURCES, available };
}
