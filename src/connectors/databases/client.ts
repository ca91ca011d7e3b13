import type { Relation } from '../../engine/frame/relation.js';
import { type Row, readRows } from '../../engine/frame/rows.js';
import { writeRows } from '../../engine/frame/write-rows.js';
import { ConfigError } from '../../support/errors.js';
import { unlessCancelled } from '../../support/scope.js';
import type { Credentials, DatabaseConfig } from './config.js';
import { type Dialect, nestable, UNKNOWN } from './dialect.js';
import type { Driver } from './driver.js';
import { type DatabaseKind, kindOf } from './location.js';

const DRIVERS: Record<DatabaseKind, () => Promise<{ openDriver(location: string): Promise<Driver> }>> = {
  postgres: () => import('./postgres.js'),
  mysql: () => import('./mysql.js'),
  sqlite: () => import('./sqlite.js'),
  duckdb: () => import('./duckdb.js'),
};

export type SqlClientClass = new () => BaseSqlClient;

/**
 * One read-only connection. As it stands it reaches PostgreSQL, MySQL, MariaDB, SQLite and DuckDB, by the URL's
 * scheme. For another source, override `connect`, `runQuery` and `close`.
 *
 * @example
 * import { BaseSqlClient, DatabaseConfig } from 'rowsmith/catalog';
 *
 * export default class ShopClient extends BaseSqlClient {
 *   override dbConfig = new DatabaseConfig({ template: 'postgresql://{username}:{password}@{host}/shop' });
 * }
 */
export class BaseSqlClient {
  /** Needed only where credentials come as fields rather than as a URL. */
  dbConfig: DatabaseConfig | undefined;
  #driver: Driver | undefined;

  /** Makes the URL and connects to it. */
  load(credentials: Credentials): Promise<void> {
    return this.connect(this.url(credentials));
  }

  /** Opens the connection. */
  async connect(url: string): Promise<void> {
    this.#driver = await (await DRIVERS[await kindOf(url)]()).openDriver(url);
  }

  /** The rows of one SELECT, a batch at a time. */
  async *runQuery(sql: string): AsyncIterable<readonly Row[]> {
    if (!this.#driver)
      throw new ConfigError('the client is not connected', {
        hint: 'Call load first; a subclass that overrides connect must also override runQuery.',
      });
    yield* readRows(await this.#driver.read(nestable(this.dialect, sql)));
  }

  /** Closes the connection, if it is open. */
  async close(): Promise<void> {
    await this.#driver?.close();
    this.#driver = undefined;
  }

  /** Text as the source needs it spelled between single quotes. */
  escape(text: string): string {
    return (this.#driver?.dialect ?? UNKNOWN).escape(text);
  }

  /** @internal */
  url(credentials: Credentials): string {
    if (typeof credentials === 'string') return credentials;
    if (this.dbConfig) return this.dbConfig.url(credentials);
    throw new ConfigError('the client has no dbConfig, so its credentials must be a URL');
  }

  /** @internal Undefined for a source of the user's own. */
  get driver(): Driver | undefined {
    return this.#driver;
  }

  /** @internal */
  get dialect(): Dialect {
    return { ...(this.#driver?.dialect ?? UNKNOWN), escape: (text) => this.escape(text) };
  }

  /** @internal The rows of one SELECT. They pass through JavaScript only if a subclass gives them. */
  relation(sql: string): Promise<Relation> {
    const isOwn = this.runQuery === BaseSqlClient.prototype.runQuery;
    const one = nestable(this.dialect, sql);
    return isOwn && this.#driver ? this.#driver.read(one) : unlessCancelled(writeRows(this.runQuery(one)));
  }
}

export async function withClient<T>(
  Client: SqlClientClass,
  credentials: Credentials,
  work: (client: BaseSqlClient) => Promise<T>,
): Promise<T> {
  const client = new Client();
  await client.load(credentials);
  try {
    return await work(client);
  } finally {
    await client.close();
  }
}
