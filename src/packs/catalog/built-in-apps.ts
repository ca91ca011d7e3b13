import { fileURLToPath } from 'node:url';
import { BaseSqlClient, DatabaseConfig, readSqlFiles, SqlApp } from './app/index.js';

/** Apps that need no code: the SQL in `assets/sql`, mapped by the built-in templates. */

type DatabaseKind = 'postgres' | 'mysql' | 'sqlite' | 'duckdb';
type SqlClientClass = new () => BaseSqlClient;

function clientFor(config: ConstructorParameters<typeof DatabaseConfig>[0]): SqlClientClass {
  return class extends BaseSqlClient {
    override dbConfig = new DatabaseConfig(config);
  };
}

const SERVER = '{username}:{password}@{host}:{port}/{database}';

const CLIENTS: Record<DatabaseKind, SqlClientClass> = {
  postgres: clientFor({
    template: `postgres://${SERVER}`,
    required: ['username', 'host', 'database'],
    parameters: ['sslmode'],
  }),
  mysql: clientFor({ template: `mysql://${SERVER}`, required: ['username', 'host'], parameters: ['ssl-mode'] }),
  sqlite: clientFor({ template: 'sqlite://{database}', required: ['database'] }),
  duckdb: clientFor({ template: 'duckdb://{database}', required: ['database'] }),
};

abstract class ReadyApp extends SqlApp {
  constructor(kind: DatabaseKind) {
    super();
    const files = readSqlFiles(fileURLToPath(new URL(`../../../assets/sql/${kind}`, import.meta.url)));
    // Every query starts with the same filtered definitions, so that no entity refers to one that was filtered out.
    const query = (name: string): string | undefined => files.get(name) && `${files.get('SCOPE')}\n${files.get(name)}`;
    this.connectorName = kind;
    this.sqlClientClass = CLIENTS[kind];
    this.fetchDatabaseSql = query('DATABASES');
    this.fetchSchemaSql = query('SCHEMAS');
    this.fetchTableSql = query('TABLES');
    this.fetchViewSql = query('VIEWS');
    this.fetchColumnSql = query('COLUMNS');
    this.fetchProcedureSql = query('PROCEDURES');
    this.fetchFunctionSql = query('FUNCTIONS');
    this.templates = {
      database: 'DATABASE',
      schema: 'SCHEMA',
      table: 'TABLE',
      column: 'COLUMN',
      procedure: 'EXTRAS-PROCEDURE',
      function: 'FUNCTION',
    };
  }
}

/** The ready crawler for PostgreSQL. */
export class PostgresApp extends ReadyApp {
  constructor() {
    super('postgres');
  }
}

/** The ready crawler for MySQL and MariaDB. */
export class MySqlApp extends ReadyApp {
  constructor() {
    super('mysql');
  }
}

/** The ready crawler for a SQLite file. */
export class SqliteApp extends ReadyApp {
  constructor() {
    super('sqlite');
  }
}

/** The ready crawler for a DuckDB file. */
export class DuckDbApp extends ReadyApp {
  constructor() {
    super('duckdb');
  }
}

export const READY_APPS: Record<DatabaseKind, new () => SqlApp> = {
  postgres: PostgresApp,
  mysql: MySqlApp,
  sqlite: SqliteApp,
  duckdb: DuckDbApp,
};
