import { AsyncLocalStorage } from 'node:async_hooks';
import { join } from 'node:path';
import { BaseSqlClient, type SqlClientClass } from '../../../connectors/databases/client.js';
import type { Row } from '../../../engine/frame/rows.js';
import { ConfigError } from '../../../support/errors.js';
import type { RetryPolicy } from '../../../support/retry.js';
import { withScope } from '../../../support/scope.js';
import {
  type ExtractionFields,
  ExtractionInput,
  ExtractionOutput,
  ExtractionTaskInput,
  type TaskOutput,
  withDefaults,
} from './contracts.js';
import { Crawl } from './crawl.js';
import { ENTITIES, type Entity } from './entities.js';
import type { Mapped } from './map-entities.js';
import { uploadEntities } from './upload.js';

const running = new AsyncLocalStorage<ReadonlyMap<SqlApp, Crawl>>();

/**
 * Extracts a database's metadata to `raw/`, and maps it to entities in `transformed/`. A subclass sets a client and
 * SQL, and for each entity a mapper or a template. Inside a pipeline, each extract and transform is a checkpoint.
 *
 * @example
 * import { SqlApp } from 'rowsmith/catalog';
 *
 * class ShopApp extends SqlApp {
 *   override fetchDatabaseSql = 'select current_database() as database_name';
 *   override templates = { database: 'DATABASE' };
 * }
 * await new ShopApp().run({ credentials: 'postgres://reader@localhost/shop', outputPath: 'catalog' });
 */
export abstract class SqlApp {
  sqlClientClass: SqlClientClass = BaseSqlClient;
  /** The middle of the default connection qualified name. */
  connectorName = 'sql';

  fetchDatabaseSql: string | undefined;
  fetchSchemaSql: string | undefined;
  fetchTableSql: string | undefined;
  fetchColumnSql: string | undefined;
  fetchViewSql: string | undefined;
  fetchProcedureSql: string | undefined;
  fetchFunctionSql: string | undefined;
  /** What `{temp_table_regex_sql}` becomes, such as `AND table_name !~ '{exclude_table_regex}'`. */
  extractTempTableRegexTableSql: string | undefined;
  /** The same for the column query, where it must differ. */
  extractTempTableRegexColumnSql: string | undefined;
  probeSql = 'SELECT 1 AS probe';

  /** For entities whose mapper is not overridden: a template's path, or a built-in type such as `TABLE`. */
  templates: Partial<Record<Entity, string>> = {};
  /** For each extract and transform; times are in milliseconds. */
  retry: RetryPolicy = { attempts: 3, delay: 1000, maxDelay: 30_000 };
  /** @internal Identifies the app's source files, so that a retry maps again after an edit. */
  codeVersion = '';

  /** For tasks that are called outside `run`. */
  readonly #standing = new Crawl(this);

  constructor() {
    // Wrapping it here covers a subclass's `run` too: each call starts afresh, and ends only once its tasks have.
    const run = this.run.bind(this);
    this.run = (input) => {
      if (running.getStore()?.has(this)) return run(input);
      const crawl = new Crawl(this);
      const settled = async (): Promise<ExtractionOutput> => {
        try {
          return await run(new ExtractionInput(input));
        } finally {
          await crawl.settle();
        }
      };
      return running.run(new Map(running.getStore()).set(this, crawl), () => withScope({}, settled));
    };
  }

  /** Extracts every entity whose SQL is set, in parallel; then transforms them in parallel; then uploads. */
  async run(input: ExtractionFields): Promise<ExtractionOutput> {
    const task = this.buildTaskInput(ExtractionTaskInput, input);
    const kinds = ['Databases', 'Schemas', 'Tables', 'Columns', 'Views', 'Procedures', 'Functions'] as const;
    const counts = await Promise.all(
      kinds.map(async (kind) => [
        `${kind.toLowerCase()}Extracted`,
        (await this[`extract${kind}`](task)).totalRecordCount,
      ]),
    );
    await Promise.all(kinds.map((kind) => this[`transform${kind}`](task)));
    return new ExtractionOutput({
      ...Object.fromEntries(counts),
      filesUploaded: await this.upload(task),
      connectionQualifiedName: task.connectionQualifiedName,
      outputPath: task.outputPath,
      transformedDataPrefix: join(task.outputPath, 'transformed'),
    });
  }

  /** The input for the extract and transform methods: a run's input with its defaults filled in. */
  buildTaskInput<Input extends ExtractionTaskInput>(
    Input: new (fields: ExtractionFields) => Input,
    input: ExtractionFields,
  ): Input {
    return new Input(withDefaults(input, this.connectorName, this.#crawl.identity));
  }

  /** Copies the entity files to `uploadTo`, if that is set, each with a checksum. Returns how many there were. */
  async upload({ outputPath, uploadTo }: ExtractionTaskInput): Promise<number> {
    return uploadTo === undefined ? 0 : uploadEntities(outputPath, uploadTo);
  }

  /** Override it to turn a database's record into an asset, or into null to leave it out. */
  mapDatabase(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('database');
  }

  /** Override it to turn a schema's record into an asset, or into null to leave it out. */
  mapSchema(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('schema');
  }

  /** Override it to turn a table or view's record into an asset, or into null to leave it out. */
  mapTable(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('table');
  }

  /** Override it to turn a column's record into an asset, or into null to leave it out. */
  mapColumn(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('column');
  }

  /** Override it to turn a procedure's record into an asset, or into null to leave it out. */
  mapProcedure(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('procedure');
  }

  /** Override it to turn a function's record into an asset, or into null to leave it out. */
  mapFunction(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('function');
  }

  /** Runs `fetchDatabaseSql`, if it is set, and writes its records under `raw/`. */
  extractDatabases(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('database', input);
  }

  /** Runs `fetchSchemaSql`, if it is set, and writes its records under `raw/`. */
  extractSchemas(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('schema', input);
  }

  /** Runs `fetchTableSql`, if it is set, and writes its records under `raw/`. */
  extractTables(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('table', input);
  }

  /** Runs `fetchColumnSql`, if it is set, and writes its records under `raw/`. */
  extractColumns(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('column', input);
  }

  /** Runs `fetchViewSql`, if it is set, and writes its records under `raw/`. */
  extractViews(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('view', input);
  }

  /** Runs `fetchProcedureSql`, if it is set, and writes its records under `raw/`. */
  extractProcedures(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('procedure', input);
  }

  /** Runs `fetchFunctionSql`, if it is set, and writes its records under `raw/`. */
  extractFunctions(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('function', input);
  }

  /** Maps the extracted databases to entities under `transformed/`. */
  transformDatabases(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('database', input);
  }

  /** Maps the extracted schemas to entities under `transformed/`. */
  transformSchemas(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('schema', input);
  }

  /** Maps the extracted tables to entities under `transformed/`. */
  transformTables(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('table', input);
  }

  /** Maps the extracted columns to entities under `transformed/`. */
  transformColumns(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('column', input);
  }

  /** Maps the extracted views to entities under `transformed/`. */
  transformViews(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('view', input);
  }

  /** Maps the extracted procedures to entities under `transformed/`. */
  transformProcedures(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('procedure', input);
  }

  /** Maps the extracted functions to entities under `transformed/`. */
  transformFunctions(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('function', input);
  }

  /** @internal The template for an entity, unless a mapper serves it. */
  templateOf(entity: Entity): string | undefined {
    const { mapper } = ENTITIES[entity];
    if (this[mapper] !== SqlApp.prototype[mapper]) return undefined;
    return this.templates[entity] ?? (entity === 'view' ? this.templates.table : undefined);
  }

  get #crawl(): Crawl {
    return running.getStore()?.get(this) ?? this.#standing;
  }
}

function notImplemented(entity: Entity): ConfigError {
  return new ConfigError(`${ENTITIES[entity].mapper} is not implemented`, {
    hint: `Override it, or name a query template in templates.${entity}.`,
  });
}
