import { dirname } from 'node:path';
import type { DuckDBConnection, DuckDBResult, DuckDBType } from '@duckdb/node-api';
import { refuseIgnoredFilters } from '../../sql/pivot-filters.js';
import { literal } from '../../sql/quote.js';
import { messageOf, QueryError, RowsmithError, SYSTEM_HINTS } from '../../support/errors.js';
import { currentScope, defer, type Scalar, uninterrupted } from '../../support/scope.js';
import { checkVersions, versionsIn } from './file-versions.js';
import { currentEngine, openInstance, perEngine } from './instance.js';
import { uniqueName } from './scratch.js';

/** A connection or database that runs SQL. Use `rows` for counts and names, and `readRows` for users' data. */
export interface Queryable {
  /** Returns how many rows the statement changed. */
  run(sql: string): Promise<number>;
  /** BIGINT, DECIMAL and time values come as text. */
  rows<Row>(sql: string): Promise<Row[]>;
}

const parameters = perEngine(() => new Map<string, Scalar>());

/** A placeholder for `value`. The value is bound in any statement that contains the placeholder. */
export function parameter(value: Scalar): string {
  const name = uniqueName('rowsmith_parameter');
  const values = parameters().set(name, value);
  defer(() => values.delete(name));
  return `$${name}`;
}

function valuesFor(sql: string): Record<string, Scalar> | undefined {
  const names = sql.match(/(?<=\$)rowsmith_parameter_\d+/g)?.filter((name) => parameters().has(name));
  return names?.length ? Object.fromEntries(names.map((name) => [name, parameters().get(name) ?? null])) : undefined;
}

/** Every statement passes here on its way to DuckDB. */
function toSend(sql: string): [sql: string, values: Record<string, Scalar> | undefined] {
  refuseIgnoredFilters(sql);
  return [sql, valuesFor(sql)];
}

/** The statement with a literal for each placeholder, for when it is itself passed as text. */
export const withValuesInPlace = (sql: string): string =>
  sql.replace(/\$(rowsmith_parameter_\d+)/g, (_, name: string) => `(${literal(parameters().get(name))})`);

/** Marks a SQL fragment, so that the message of an error in it starts with `label`, whichever query it ends up in. */
export function attributed(sql: string, label: string): string {
  return `\n/* rowsmith_from ${Buffer.from(label).toString('base64url')} */ ${sql}\n/* rowsmith_from */`;
}

function labelAt(sql: string, line: number): string {
  const marks = sql
    .split('\n', line)
    .join('\n')
    .match(/(?<=\/\* rowsmith_from )[\w-]*/g);
  const label = Buffer.from(marks?.at(-1) ?? '', 'base64url').toString();
  return label && `${label}: `;
}

function queryError(error: unknown, sql: string): RowsmithError {
  if (error instanceof RowsmithError) return error;
  // The excerpt after "LINE n:" would show generated SQL, which the user never wrote.
  const [finding = '', line = 0] = messageOf(error).split(/\n+LINE (\d+):/);
  const message =
    labelAt(sql, Number(line)) + finding.replace(/\nTry setting 'auto_detect'.*/, '').replaceAll('\n\t', '\n  ');
  const full = /Could not write file \\?"(.*?)\\?": No space left/.exec(message)?.[1];
  if (full)
    return new QueryError(`the disk that holds ${dirname(full)} is full`, { hint: SYSTEM_HINTS.ENOSPC, cause: error });
  if (!message.includes('Out of Memory Error')) return new QueryError(message, { cause: error });
  return new QueryError(message.split('\n')[0] ?? message, { hint: 'Raise --memory-limit, or lower --threads.' });
}

/** One connection to the engine, for statements that must share a transaction or settings. */
export class Connection implements Queryable {
  readonly #native: DuckDBConnection;
  readonly #onClose: () => void;

  private constructor(native: DuckDBConnection, onClose: () => void) {
    this.#native = native;
    this.#onClose = onClose;
  }

  /**
   * Connects to a new DuckDB instance, which shares nothing with the scratch database and closes with the connection.
   */
  static async openApart(): Promise<Connection> {
    const own = await openInstance(currentEngine().settings, { isApart: true });
    return new Connection(await own.connect(), () => own.closeSync());
  }

  static async open(): Promise<Connection> {
    const owner = currentEngine();
    owner.connections++;
    const native = await (await owner.instance()).connect();
    const { directory, timeZone } = currentScope();
    if (timeZone) await native.run(`set TimeZone = ${literal(timeZone)}`);
    if (directory && directory !== process.cwd()) await native.run(`set file_search_path = ${literal(directory)}`);
    return new Connection(native, () => owner.connections--);
  }

  run(sql: string): Promise<number> {
    return this.#cancellable(sql, async () => (await this.#native.run(...toSend(sql))).rowsChanged);
  }

  rows<Row>(sql: string): Promise<Row[]> {
    return this.#cancellable(sql, async () => {
      const result = await this.#native.runAndReadAll(...toSend(sql));
      return result.getRowObjectsJson() as Row[];
    });
  }

  /** The names and full types of a query's columns, without running it. */
  types(sql: string): Promise<{ name: string; type: DuckDBType }[]> {
    const empty = `select * from (${sql}) limit 0`;
    return this.#cancellable(empty, async () => {
      const result = await this.#native.run(...toSend(empty));
      return result.columnNames().map((name, index) => ({ name, type: result.columnType(index) }));
    });
  }

  /** Streams a query whose first column is text, a chunk at a time. */
  async *texts(sql: string): AsyncGenerator<string[]> {
    const result: DuckDBResult = await this.#cancellable(sql, () => this.#native.stream(...toSend(sql)));
    const files = versionsIn(sql);
    let isRead = false;
    try {
      while (!isRead) {
        const chunk = await this.#cancellable(sql, () => result.fetchChunk(), files);
        if (chunk?.rowCount) yield chunk.getColumnValues(0) as string[];
        else isRead = true;
      }
    } finally {
      // The query goes on between fetches, and closing blocks the process until it stops.
      if (!isRead) this.#native.interrupt();
      result.closeSync();
    }
  }

  /** Rolls back any open transaction. */
  close(): void {
    this.#native.closeSync();
    this.#onClose();
  }

  async #cancellable<T>(sql: string, work: () => Promise<T>, files = versionsIn(sql)): Promise<T> {
    const { signal } = currentScope();
    signal.throwIfAborted();
    let timer: NodeJS.Timeout | undefined;
    // An interrupt is lost if it comes before execution starts, so it is repeated.
    const interrupt = (): void => {
      timer = setInterval(() => this.#native.interrupt(), 10);
    };
    signal.addEventListener('abort', interrupt, { once: true });
    try {
      // If a file changed during the query, report that: it explains any other error.
      return await work().finally(() => checkVersions(files));
    } catch (error) {
      throw signal.aborted ? signal.reason : queryError(error, sql);
    } finally {
      signal.removeEventListener('abort', interrupt);
      clearInterval(timer);
    }
  }
}

export async function withConnection<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
  const connection = await Connection.open();
  try {
    return await work(connection);
  } finally {
    connection.close();
  }
}

/** The scratch database. Each call has a connection of its own, so calls may overlap. */
export const engine: Queryable & Pick<Connection, 'types'> = {
  types: (sql) => withConnection((connection) => connection.types(sql)),
  run: (sql) => withConnection((connection) => connection.run(sql)),
  rows: (sql) => withConnection((connection) => connection.rows(sql)),
};

const definitions = perEngine(() => new Map<string, Promise<unknown>>());

/** Runs statements that create macros or types, once for each engine. */
export async function defineOnce(sql: string): Promise<void> {
  const defined = definitions();
  if (!defined.has(sql)) {
    currentEngine().preventReuse();
    // Other steps may be waiting for it, so one step's cancellation must not stop it.
    const work = uninterrupted(() => engine.run(sql));
    defined.set(sql, work);
    work.catch(() => defined.delete(sql));
  }
  await defined.get(sql);
}

export async function countRows(sql: string, database: Queryable = engine): Promise<number> {
  const [row] = await database.rows<{ n: string }>(`select count(*) as n from (${sql}) as counted`);
  return Number(row?.n);
}

export async function hasRows(sql: string, database: Queryable = engine): Promise<boolean> {
  return (await database.rows(`select 1 as found from (${sql}) as probed limit 1`)).length > 0;
}

/** Stores a query's rows, in order, in a table that lasts as long as the current scope. */
export async function scratchTable(sql: string): Promise<{ table: string; rows: number }> {
  const table = `memory.main.${uniqueName('scratch')}`;
  defer(() => engine.run(`drop table if exists ${table}`));
  return { table, rows: await engine.run(`create table ${table} as ${sql}`) };
}
