import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import type { Credentials } from '../../../connectors/databases/config.js';
import { enclosingStep } from '../../../steps/code/define.js';
import { ConfigError } from '../../../support/errors.js';
import { currentScope } from '../../../support/scope.js';
import { type Filter, filterValues } from './filters.js';

/** What goes into a run and its tasks, and what comes out. */

type Connection = string | { attributes?: { qualifiedName?: string; name?: string } };

export type ExtractionFields = Partial<ExtractionInput> & {
  /** A Connection entity, or one as JSON, in place of `connectionQualifiedName` and `connectionName`. */
  connection?: Connection;
  /** More of these fields, used where the top level has none. */
  metadata?: Readonly<Record<string, unknown>>;
};

/**
 * The fields under camelCase names. If one is given in several spellings, the hyphenated one has the lowest priority.
 */
function camelCased(fields: object): Record<string, unknown> {
  const entries = Object.entries(fields)
    .filter(([, value]) => value !== undefined && value !== null && value !== '')
    .sort(([a], [b]) => Number(b.includes('-')) - Number(a.includes('-')));
  return Object.fromEntries(
    entries.map(([key, value]) => [key.replace(/[-_](\w)/g, (_, letter: string) => letter.toUpperCase()), value]),
  );
}

function attributesOf(connection: Connection | undefined): { qualifiedName?: string; name?: string } {
  try {
    return (typeof connection === 'string' ? JSON.parse(connection) : connection)?.attributes ?? {};
  } catch {
    throw new ConfigError('connection is a Connection entity, or one as JSON', { hint: 'A URL goes in credentials.' });
  }
}

/** What a crawl is told: the credentials, the filters and where to write. */
export class ExtractionInput {
  credentials?: Credentials;
  connectionQualifiedName?: string;
  connectionName?: string;
  /** The folder for `raw/` and `transformed/`. */
  outputPath?: string;
  /** Where `upload` copies the entities. */
  uploadTo?: string;
  includeFilter?: Filter;
  excludeFilter?: Filter;
  tempTableRegex?: string;
  excludeEmptyTables?: boolean;
  excludeViews?: boolean;
  workflowId?: string;
  workflowRunId?: string;
  /** When the run began, in epoch milliseconds. Null leaves entities without `lastSyncRunAt` and `lastSyncRun`. */
  syncedAt?: number | null;

  /** Takes camelCase, snake_case or hyphenated names. */
  constructor({ metadata = {}, ...fields }: ExtractionFields = {}) {
    const { connection, ...own } = { ...camelCased(metadata), ...camelCased(fields) } as ExtractionFields;
    const { qualifiedName, name } = attributesOf(connection);
    Object.assign(
      this,
      { connectionQualifiedName: qualifiedName, connectionName: name, syncedAt: fields.syncedAt },
      own,
    );
    filterValues(this);
  }
}

/** A run's input with its defaults filled in. Spread it with another filter to extract a page. */
export class ExtractionTaskInput extends ExtractionInput {
  declare connectionQualifiedName: string;
  declare outputPath: string;
  declare workflowId: string;
  declare workflowRunId: string;
}

export interface RunIdentity {
  workflowRunId: string;
  syncedAt: number;
}

export function newRunIdentity(): RunIdentity {
  return { workflowRunId: enclosingStep()?.runId ?? randomUUID(), syncedAt: Date.now() };
}

export function withDefaults(given: ExtractionFields, connectorName: string, run: RunIdentity): ExtractionFields {
  const input = new ExtractionInput(given);
  const { workflowId = 'crawl', workflowRunId = run.workflowRunId, syncedAt = run.syncedAt } = input;
  const folder =
    input.outputPath ?? `local/tmp/artifacts/apps/${connectorName}/workflows/${workflowId}/${workflowRunId}`;
  return {
    ...input,
    workflowId,
    workflowRunId,
    syncedAt,
    connectionQualifiedName: input.connectionQualifiedName ?? `default/${connectorName}/1`,
    outputPath: resolve(currentScope().directory ?? '.', folder),
  };
}

/** What an extract or a transform wrote. */
export interface TaskOutput {
  typename: string;
  totalRecordCount: number;
  /** Undefined if it wrote no file. */
  path: string | undefined;
}

/** What a crawl did: how many records of each kind it extracted, and where it wrote them. */
export class ExtractionOutput {
  success = true;
  databasesExtracted = 0;
  schemasExtracted = 0;
  tablesExtracted = 0;
  columnsExtracted = 0;
  viewsExtracted = 0;
  proceduresExtracted = 0;
  functionsExtracted = 0;
  filesUploaded = 0;
  connectionQualifiedName = '';
  outputPath = '';
  transformedDataPrefix = '';

  constructor(fields: Partial<ExtractionOutput> = {}) {
    Object.assign(this, fields);
  }
}
