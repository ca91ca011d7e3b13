import type { Connection } from '../../../engine/duckdb/session.js';
import { DUCKDB_LEXIS } from '../../../engine/sql/lexer.js';
import { parseQuery } from '../../../engine/sql/parse.js';
import { isKeyword, isParentheses, isSymbol, spanOf, textOf, wordsOf } from '../../../models/analysis/words.js';
import { duckDbFunction } from '../../../sql/functions.js';
import { replaceTables } from '../../../sql/replace-tables.js';
import { folded } from '../../../support/names.js';
import type { TableName } from '../../interface.js';
import { tableSql } from '../../interface.js';
import type { FunctionFacts, NativeColumn, StoredObject } from '../../model-site.js';
import type { Attachment } from './lock.js';
import { hasAmbiguousJoins, withSteadyJoins } from './stored-joins.js';

/** What a model asks of DuckDB's catalog. Each query of it reads the whole, so the answers are kept with the attachment. */

interface Listed {
  table: TableName;
  /** For a view, its CREATE statement or its query. */
  view?: string;
  hasIndexes?: boolean;
  object?: StoredObject;
}

const VOLATILE = new Set(
  `current_connection_id current_database current_date current_localtime current_localtimestamp current_query
  current_query_id current_schema current_schemas current_setting current_transaction_id currval gen_random_uuid
  get_current_time get_current_timestamp getenv getvariable in_search_path nextval now random setseed setval sleep_ms
  stats today transaction_timestamp txid_current uuid uuidv4 uuidv7 vector_type write_log ago`.split(/\s+/),
);

const keyOf = (table: TableName): string => folded(tableSql(table));

export async function describeQuery(connection: Connection, sql: string): Promise<NativeColumn[]> {
  const columns = await connection.rows<{ column_name: string; column_type: string }>(`describe\n${sql}\n`);
  return columns.map(({ column_name: name, column_type }) => {
    // A table's column takes this type for a bare null.
    const type = column_type === '"NULL"' ? 'INTEGER' : column_type;
    return { name, type, nativeType: type };
  });
}

export class DuckDbCatalog {
  readonly #connection: Connection;
  readonly #memo: Map<string, unknown>;

  constructor(connection: Connection, { memo }: Attachment) {
    this.#connection = connection;
    this.#memo = memo;
  }

  async find(table: TableName): Promise<Listed | undefined> {
    return (await this.#listing()).get(keyOf(table));
  }

  async hasTablesIn(schema: string): Promise<boolean> {
    for (const { table } of (await this.#listing()).values()) if (table.schema === schema) return true;
    return false;
  }

  /** Keeps the listing true to a table or view that a model has made. */
  async note(listed: Listed): Promise<void> {
    (await this.#listing()).set(keyOf(listed.table), listed);
  }

  async object(table: TableName): Promise<StoredObject | undefined> {
    const listed = await this.find(table);
    if (!listed) return undefined;
    if (listed.view === undefined) {
      const columns =
        listed.object?.columns ?? (await describeQuery(this.#connection, `select * from ${tableSql(table)}`));
      listed.object = { table: listed.table, columns, isTrackable: true };
      return listed.object;
    }
    // A view is bound anew each time, and one that no longer binds can still be replaced.
    return { table: listed.table, columns: [], isTrackable: false, ...(await this.#view(listed.table, listed.view)) };
  }

  async functions(names: readonly string[]): Promise<FunctionFacts[]> {
    const macros = await this.#remembered('macros', () => this.#macros());
    return names.flatMap((name): FunctionFacts[] => {
      const own = macros.filter((macro) => macro.name === name);
      if (own.length > 0) return own;
      return [{ name, isAggregate: duckDbFunction(name).isAggregate, isVolatile: VOLATILE.has(name) }];
    });
  }

  forgetFunctions(): void {
    this.#memo.delete('macros');
  }

  async #macros(): Promise<FunctionFacts[]> {
    const rows = await this.#connection.rows<{ name: string; parameters: string; body: string | null }>(`
      select lower(function_name) as name, cast(parameters as text) as parameters, macro_definition as body
      from duckdb_functions()
      where not internal
      order by all`);
    const macros: FunctionFacts[] = [];
    for (const { name, parameters, body } of rows) {
      const spelled = await withSteadyJoins(this.#connection, `SELECT (${body})`);
      macros.push({ name, body: body ?? undefined, definition: parameters + spelled });
    }
    return macros;
  }

  #listing(): Promise<Map<string, Listed>> {
    return this.#remembered('listing', async () => {
      const rows = await this.#connection.rows<TableName & { view: string | null; indexed: boolean }>(`
        select schema_name as schema, table_name as name, null as view, index_count > 0 as indexed
        from duckdb_tables()
        where database_name = current_database()
        union all
        select schema_name, view_name, sql, false
        from duckdb_views()
        where database_name = current_database() and not internal`);
      return new Map(
        rows.map(({ view, indexed, ...table }) => [
          keyOf(table),
          { table, view: view ?? undefined, hasIndexes: indexed },
        ]),
      );
    });
  }

  /** A view's query, with its own names for its columns, and a schema for each table: its own, if that has the table. */
  async #view({ schema }: TableName, statement: string): Promise<Pick<StoredObject, 'definition' | 'isAmbiguous'>> {
    const words = wordsOf(statement, DUCKDB_LEXIS);
    const as = isKeyword(words[0], 'create') ? words.findIndex((word) => isKeyword(word, 'as')) : -1;
    const body = textOf(statement, spanOf(words.slice(as + 1).filter((word) => !isSymbol(word, ';'))));
    const names = words[as - 1];
    const sql = isParentheses(names) ? `select * from (${body}) as renamed${textOf(statement, names)}` : body;
    const listing = await this.#listing();
    return this.#remembered(`view ${schema} ${sql}`, async () => {
      const steady = await withSteadyJoins(this.#connection, sql);
      const parsed = await parseQuery(steady).catch(() => undefined);
      const qualified = ([name = '', other]: string[]): string | undefined =>
        other === undefined
          ? tableSql({ schema: listing.has(keyOf({ schema, name })) ? schema : 'main', name })
          : undefined;
      if (!parsed) return { definition: steady };
      return { definition: await replaceTables(parsed, qualified), isAmbiguous: hasAmbiguousJoins(parsed.tree) };
    });
  }

  async #remembered<T>(key: string, find: () => Promise<T>): Promise<T> {
    if (!this.#memo.has(key)) this.#memo.set(key, await find());
    return this.#memo.get(key) as T;
  }
}
