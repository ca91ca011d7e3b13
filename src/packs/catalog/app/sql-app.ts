import { AsyncLocalStorage } from 'node:async_hooks';
import { join } from 'node:path';
import { BaseSqlClient, type SqlClientClass } from '../../../connectors/databases/client.js';
import type { Row } from '../../../engine/frame/rows.js';
import type { RetryPolicy } from '../../../run/graph/step-kind.js';
import { ConfigError } from '../../../support/errors.js';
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

  mapDatabase(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('database');
  }

  mapSchema(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('schema');
  }

  /** Maps views too. */
  mapTable(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('table');
  }

  mapColumn(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('column');
  }

  mapProcedure(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('procedure');
  }

  mapFunction(_record: Row, _connectionQn: string): Mapped | Promise<Mapped> {
    throw notImplemented('function');
  }

  extractDatabases(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('database', input);
  }

  extractSchemas(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('schema', input);
  }

  extractTables(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('table', input);
  }

  extractColumns(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('column', input);
  }

  extractViews(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('view', input);
  }

  extractProcedures(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('procedure', input);
  }

  extractFunctions(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.extract('function', input);
  }

  transformDatabases(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('database', input);
  }

  transformSchemas(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('schema', input);
  }

  transformTables(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('table', input);
  }

  transformColumns(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('column', input);
  }

  transformViews(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('view', input);
  }

  transformProcedures(input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#crawl.transform('procedure', input);
  }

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
