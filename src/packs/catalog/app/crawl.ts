import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { copyFile, readFile, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { SqlClientClass } from '../../../connectors/databases/client.js';
import { type BaseSqlClient, withClient } from '../../../connectors/databases/client.js';
import { readSources } from '../../../connectors/files/read.js';
import { sourceFile } from '../../../connectors/files/source.js';
import { writeRelation } from '../../../connectors/files/write.js';
import { scratchPath } from '../../../engine/duckdb/scratch.js';
import { Frame } from '../../../engine/frame/frame.js';
import { rename } from '../../../engine/frame/operations.js';
import { namesOf, type Relation } from '../../../engine/frame/relation.js';
import type { Row } from '../../../engine/frame/rows.js';
import { KeptFile } from '../../../run/state/checkpoint.js';
import { hashOf } from '../../../run/state/fingerprint.js';
import { enclosingStep } from '../../../steps/code/define.js';
import { removeAbandonedDrafts, writeAtomically } from '../../../support/atomic-file.js';
import { asRowsmithError, ConfigError } from '../../../support/errors.js';
import type { RetryPolicy } from '../../../support/retry.js';
import { withRetries } from '../../../support/retry.js';
import { warn, withDeadline, withScope } from '../../../support/scope.js';
import { withoutSecrets } from '../../../support/secrets.js';
import { applyTemplate } from '../../../transform/template/apply.js';
import { defaultAttributes } from '../../../transform/template/attributes.js';
import { templateAt } from '../../../transform/template/folders.js';
import { loadTemplate } from '../../../transform/template/template.js';
import { type ExtractionTaskInput, newRunIdentity, type TaskOutput } from './contracts.js';
import { ENTITIES, type Entity, entitiesPath, rawPath } from './entities.js';
import { checkFiltersMatch, fillFilters, filterRegex, filterValues } from './filters.js';
import type { Mapped } from './map-entities.js';
import { LINE, mapRecords } from './map-entities.js';

const PROBE_MILLISECONDS = 120_000;
/** The order of a catalog's rows does not matter, and keeping it would double the memory that a large one needs. */
const JSON_LINES = { format: 'jsonl', anyOrder: true } as const;
const TABLE_KEY = ['table_catalog', 'table_schema', 'table_name'];

type Members = (typeof ENTITIES)[Entity];

/** What a crawl reads of a `SqlApp`. */
interface App
  extends Record<Members['sql'], string | undefined>,
    Record<Members['mapper'], (record: Row, connectionQualifiedName: string) => Mapped | Promise<Mapped>> {
  sqlClientClass: SqlClientClass;
  extractTempTableRegexTableSql: string | undefined;
  extractTempTableRegexColumnSql: string | undefined;
  probeSql: string;
  retry: RetryPolicy;
  codeVersion: string;
  templateOf(entity: Entity): string | undefined;
}

/** One run of an app: its tasks, each a checkpoint when there is a pipeline around it. */
export class Crawl {
  readonly identity = newRunIdentity();
  readonly #app: App;
  readonly #pending: Promise<unknown>[] = [];
  readonly #probes = new Map<string, Promise<unknown>>();
  /** For each raw file, the pages that are in it, and the write that is under way. */
  readonly #raw = new Map<string, { pages: Set<string>; written: Promise<void> }>();

  constructor(app: App) {
    this.#app = app;
  }

  /** Waits for the running tasks, so that one failure does not cost the others their checkpoints. */
  async settle(): Promise<void> {
    await Promise.allSettled(this.#pending);
  }

  extract(entity: Entity, input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#tracked(this.#extract(entity, input));
  }

  transform(entity: Entity, input: ExtractionTaskInput): Promise<TaskOutput> {
    return this.#tracked(this.#transform(entity, input));
  }

  #tracked<T>(task: Promise<T>): Promise<T> {
    this.#pending.push(task);
    return task;
  }

  async #extract(entity: Entity, input: ExtractionTaskInput): Promise<TaskOutput> {
    const { folder: typename, sql: member, isCore } = ENTITIES[entity];
    const [sql, path] = [this.#app[member], rawPath(input.outputPath, entity)];
    if (!sql) {
      if (isCore) warn(`${member} is not set, so no ${entity} is extracted`);
      await rm(path, { force: true });
      return { typename, totalRecordCount: 0, path: undefined };
    }
    const { extractTempTableRegexTableSql: forTables, extractTempTableRegexColumnSql: forColumns } = this.#app;
    const fragment = (entity === 'column' && forColumns) || forTables;
    const source = await this.#probe(input);
    await this.#checkFilters(source, input);
    const page = hashOf([source, sql, fragment, filterValues(input)]);
    const file = await this.#task(`extract ${entity}`, page, async () => {
      const draft = scratchPath('.jsonl');
      const rows = await withScope({}, async () => {
        const relation = await this.#connected(input, (client) =>
          client.relation(fillFilters(client.dialect, sql, input, fragment)),
        );
        return writeRelation(withLowerCaseNames(relation), draft, JSON_LINES);
      });
      return new KeptFile(draft, rows);
    });
    await this.#addPage(path, page, file.path);
    return { typename, totalRecordCount: file.rows, path };
  }

  #connected<T>({ credentials }: ExtractionTaskInput, work: (client: BaseSqlClient) => Promise<T>): Promise<T> {
    return withClient(this.#app.sqlClientClass, credentials ?? {}, work);
  }

  /** Logs in once, and never again on failure, so that a wrong password cannot lock the account. Names the source. */
  async #probe(input: ExtractionTaskInput): Promise<string> {
    if (!input.credentials)
      throw new ConfigError('the input has no credentials', { hint: 'Give a URL, or the fields of the dbConfig.' });
    const source = withoutSecrets(new this.#app.sqlClientClass().url(input.credentials));
    const probe = async (): Promise<void> => {
      try {
        await withDeadline(PROBE_MILLISECONDS, () =>
          this.#connected(input, (client) => client.relation(this.#app.probeSql)),
        );
      } catch (error) {
        throw Object.assign(asRowsmithError(error), { retryable: false });
      }
    };
    if (!this.#probes.has(source)) this.#probes.set(source, this.#task('probe', source, probe));
    await this.#probes.get(source);
    return source;
  }

  /** Once for each source and its filters, against all its schemas. */
  async #checkFilters(source: string, input: ExtractionTaskInput): Promise<void> {
    const sql = this.#app[ENTITIES.schema.sql];
    const filters = [filterRegex(input.includeFilter), filterRegex(input.excludeFilter)];
    if (!sql || filters.every((filter) => filter === undefined)) return;
    const check = async (): Promise<void> => {
      const listing = await this.#connected(input, (client) => client.relation(fillFilters(client.dialect, sql, {})));
      const rows = await Frame.of(withLowerCaseNames(listing)).toRows();
      if (rows.some((row) => row.schema_name === undefined || row.catalog_name === undefined)) return;
      checkFiltersMatch(
        input,
        rows.map((row) => ({ database: String(row.catalog_name), schema: String(row.schema_name) })),
      );
    };
    const id = hashOf([source, filters.map(String)]);
    if (!this.#probes.has(id)) this.#probes.set(id, this.#task('filters', id, check));
    await this.#probes.get(id);
  }

  /** A run's first extract of an entity replaces its raw file, and each different one after that adds to it. */
  #addPage(path: string, page: string, file: string): Promise<void> {
    const raw = this.#raw.get(path) ?? { pages: new Set<string>(), written: removeAbandonedDrafts(dirname(path)) };
    this.#raw.set(path, raw);
    if (raw.pages.has(page)) return raw.written;
    const isFirst = raw.pages.add(page).size === 1;
    raw.written = raw.written.then(() =>
      isFirst
        ? writeAtomically(path, (draft) => copyFile(file, draft))
        : pipeline(createReadStream(file), createWriteStream(path, { flags: 'a' })),
    );
    return raw.written;
  }

  async #transform(entity: Entity, input: ExtractionTaskInput): Promise<TaskOutput> {
    const [raw, path] = [rawPath(input.outputPath, entity), entitiesPath(input.outputPath, entity)];
    const { folder: typename, mapper, sql } = ENTITIES[entity];
    if (this.#app[sql] && !existsSync(raw))
      throw new ConfigError(`there is no ${raw}`, { hint: `Extract the ${entity}s first.` });
    const named = this.#app.templateOf(entity);
    const template = named && templateAt(named);
    const work = async (): Promise<number> => {
      const count = this.#app[sql] ? await withScope({}, () => this.#writeEntities(entity, input, template)) : 0;
      if (count === 0) await rm(path, { force: true });
      return count;
    };
    const { credentials, syncedAt, uploadTo, ...settings } = input;
    const pages = [raw, rawPath(input.outputPath, 'view')].map((file) =>
      [...(this.#raw.get(file)?.pages ?? [])].sort(),
    );
    const code = template
      ? await readFile(template, 'utf8').catch(() => '')
      : [String(this.#app[mapper]), this.#app.codeVersion];
    let count = await this.#task(`transform ${entity}`, hashOf([settings, pages, code]), work);
    if (count > 0 && !existsSync(path)) count = await work();
    return { typename, totalRecordCount: count, path: count > 0 ? path : undefined };
  }

  async #writeEntities(entity: Entity, input: ExtractionTaskInput, template: string | undefined): Promise<number> {
    const [rawFile, path] = [rawPath(input.outputPath, entity), entitiesPath(input.outputPath, entity)];
    const views = rawPath(input.outputPath, 'view');
    let records = await readRecords(rawFile);
    if (records.rows === 0) return 0;
    if (!template) {
      const columns = [...records.columns, { name: LINE, type: 'BIGINT' }];
      records = { ...records, columns, sql: `select *, row_number() over () as ${LINE} from (${records.sql})` };
    }
    if (entity === 'table' && this.#raw.has(views)) records = without(records, await readRecords(views));
    if (template) {
      const compiled = await loadTemplate(template);
      const entities = await applyTemplate(compiled, records, this.#attributes(input), { quiet: compiled.isBuiltIn });
      return writeRelation(entities, path, JSON_LINES);
    }
    const name = ENTITIES[entity].mapper;
    return mapRecords(
      records,
      {
        name,
        map: (record) => this.#app[name](record, input.connectionQualifiedName),
        rawFile,
        connectionName: input.connectionName,
        hasOverloads: entity === 'procedure' || entity === 'function',
      },
      path,
    );
  }

  #attributes(input: ExtractionTaskInput): ReturnType<typeof defaultAttributes> {
    const given = {
      connection_qualified_name: input.connectionQualifiedName,
      connection_name: input.connectionName,
      tenant_id: input.connectionQualifiedName.split('/')[0],
      workflow_id: input.workflowId,
      workflow_run_id: input.syncedAt === null ? null : input.workflowRunId,
    };
    return defaultAttributes(given, input.syncedAt);
  }

  #task<T>(name: string, args: string, work: () => Promise<T>): Promise<T> {
    const step = enclosingStep();
    const attempts = (): Promise<T> =>
      withRetries(this.#app.retry, work, (error, delay) =>
        step?.log.info(`${name}: ${error.message}; trying again in ${delay / 1000} s`),
      );
    return step ? step.task(name, args, attempts) : attempts();
  }
}

async function readRecords(path: string): Promise<Relation> {
  return readSources([await sourceFile(path)], { format: 'jsonl', inferTypes: false });
}

/** MySQL and Snowflake give `TABLE_NAME` where mappers and templates read `table_name`. */
export function withLowerCaseNames(relation: Relation): Relation {
  const names = namesOf(relation.columns).filter((name) => name === name.toUpperCase() && name !== name.toLowerCase());
  return names.length > 0
    ? rename(relation, Object.fromEntries(names.map((name) => [name, name.toLowerCase()])))
    : relation;
}

/** `information_schema.tables` also lists views. One that the view query gives too is written once, as a view. */
function without(tables: Relation, views: Relation): Relation {
  const hasKey = ({ columns }: Relation): boolean => TABLE_KEY.every((name) => namesOf(columns).includes(name));
  if (!hasKey(tables) || !hasKey(views)) return tables;
  const same = TABLE_KEY.map((name) => `t.${name} is not distinct from v.${name}`).join(' and ');
  const sql = `
    select t.* exclude (__position)
    from (select *, row_number() over () as __position from (${tables.sql})) as t
    anti join (${views.sql}) as v on ${same}
    order by __position`;
  return { ...tables, sql, rows: undefined };
}
