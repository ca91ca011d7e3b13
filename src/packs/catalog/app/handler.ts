import { type BaseSqlClient, withClient } from '../../../connectors/databases/client.js';
import type { Credentials } from '../../../connectors/databases/config.js';
import { Frame } from '../../../engine/frame/frame.js';
import { AccessError, asRowsmithError, ConfigError, DataError } from '../../../support/errors.js';
import { counted, suggest } from '../../../support/messages.js';
import { withDeadline } from '../../../support/scope.js';
import { ExtractionInput } from './contracts.js';
import { withLowerCaseNames } from './crawl.js';
import { type Filters, fillFilters } from './filters.js';
import type { SqlApp } from './sql-app.js';

/** What each method of `Handler` needs to reach the database. */
export interface HandlerInput {
  credentials: Credentials;
  /** Filters, spelled in any way that a run's input allows. */
  connectionConfig?: Readonly<Record<string, unknown>>;
  timeoutSeconds?: number;
}

/** Whether the credentials work, and if not, why. */
export interface AuthOutput {
  status: 'success' | 'invalid_credentials' | 'failed';
  message: string;
}

export interface PreflightCheck {
  name: string;
  passed: boolean;
  message: string;
  durationMs: number;
}

/** The outcome of each check. `not_ready` means that the login failed, and `partial` that another check did. */
export interface PreflightOutput {
  status: 'ready' | 'partial' | 'not_ready';
  message: string;
  totalDurationMs: number;
  checks: PreflightCheck[];
}

export interface SchemaName {
  TABLE_CATALOG: string;
  TABLE_SCHEMA: string;
}

const CONNECTIVITY = 'connectivityCheck';
/** Each of these checks passes if its query gives a row. */
const COUNTS = { databaseSchemaCheck: ['fetchSchemaSql', 'schema'], tablesCheck: ['fetchTableSql', 'table'] } as const;

/** What a set-up screen asks before a crawl: do the credentials work, will the crawl find anything, and what is there? */
export class Handler {
  readonly app: SqlApp;

  constructor({ app }: { app: SqlApp }) {
    this.app = app;
  }

  /** Logs in and runs the probe query. A failure is returned, not thrown. */
  async testAuth(input: HandlerInput): Promise<AuthOutput> {
    try {
      await this.#connected(input, 30, (client) => client.relation(this.app.probeSql));
      return { status: 'success', message: 'the credentials work' };
    } catch (thrown) {
      const error = asRowsmithError(thrown);
      const isLogin = error instanceof AccessError && error.message.includes('refused the login');
      return { status: isLogin ? 'invalid_credentials' : 'failed', message: error.message };
    }
  }

  /** Checks that the login works, and that the filters leave some schemas and tables. A failed login ends it. */
  async preflightCheck(input: HandlerInput & { checksToRun?: readonly string[] }): Promise<PreflightOutput> {
    const known = [CONNECTIVITY, ...Object.keys(COUNTS)];
    const wanted = input.checksToRun?.length ? input.checksToRun : known;
    const stranger = wanted.find((name) => !known.includes(name));
    if (stranger) throw new ConfigError(`there is no check "${stranger}"`, { hint: suggest(stranger, known) });
    const filters = new ExtractionInput(input.connectionConfig);
    const login = await timed(CONNECTIVITY, async () => {
      await this.#connected(input, 60, (client) => client.relation(this.app.probeSql));
      return 'connected';
    });
    const checks = [login];
    for (const [name, [member, noun]] of Object.entries(COUNTS)) {
      if (!login.passed || !wanted.includes(name)) continue;
      const count = async (client: BaseSqlClient): Promise<string> => {
        const rows = await (await this.#query(client, member, filters)).count();
        if (rows === 0) throw new DataError(`no ${noun} is visible and matches the filters`);
        return `found ${counted(rows, noun)}`;
      };
      checks.push(await timed(name, () => this.#connected(input, 60, count)));
    }
    const failed = checks.filter(({ passed }) => !passed);
    return {
      status: !login.passed ? 'not_ready' : failed.length > 0 ? 'partial' : 'ready',
      message: failed.map(({ message }) => message).join('; ') || 'every check passed',
      totalDurationMs: checks.reduce((sum, { durationMs }) => sum + durationMs, 0),
      checks,
    };
  }

  /** The schemas that the app's query gives, at most `maxObjects` (1,000 unless set). */
  fetchMetadata(input: HandlerInput & { maxObjects?: number }): Promise<SchemaName[]> {
    const filters = new ExtractionInput(input.connectionConfig);
    return this.#connected(input, 120, async (client) => {
      const schemas = await this.#query(client, 'fetchSchemaSql', filters);
      return schemas
        .sql<SchemaName>('select catalog_name as TABLE_CATALOG, schema_name as TABLE_SCHEMA from this order by all')
        .head(input.maxObjects ?? 1000)
        .toRows();
    });
  }

  async #query(client: BaseSqlClient, member: 'fetchSchemaSql' | 'fetchTableSql', filters: Filters): Promise<Frame> {
    const sql = this.app[member];
    if (!sql) throw new ConfigError(`the app sets no ${member}`);
    const filled = fillFilters(client.dialect, sql, filters, this.app.extractTempTableRegexTableSql);
    return Frame.of(withLowerCaseNames(await client.relation(filled)));
  }

  #connected<T>(input: HandlerInput, seconds: number, work: (client: BaseSqlClient) => Promise<T>): Promise<T> {
    return withDeadline((input.timeoutSeconds ?? seconds) * 1000, () =>
      withClient(this.app.sqlClientClass, input.credentials, work),
    );
  }
}

async function timed(name: string, check: () => Promise<string>): Promise<PreflightCheck> {
  const started = performance.now();
  const outcome = await check().then(
    (message) => ({ passed: true, message }),
    (error: unknown) => ({ passed: false, message: asRowsmithError(error).message }),
  );
  return { name, ...outcome, durationMs: Math.round(performance.now() - started) };
}
