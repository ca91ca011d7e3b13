import { z } from 'zod';
import { sourceAddress } from '../../connectors/databases/address.js';
import { BaseSqlClient, type SqlClientClass, withClient } from '../../connectors/databases/client.js';
import { positionAt, readSince } from '../../connectors/databases/cursor.js';
import { type Dialect, sourceLiteral } from '../../connectors/databases/dialect.js';
import { kindOfUrl, refuseWarehouse } from '../../connectors/databases/location.js';
import { parseQuery } from '../../engine/duckdb/parse.js';
import { columnNamed, type Relation } from '../../engine/frame/relation.js';
import { columnName, listOf, scalar, sqlText, text } from '../../project/option-types.js';
import { type Action, NO_INPUTS } from '../../run/graph/action.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { OptionError, type StepSite, stepKind } from '../../run/graph/step-kind.js';
import { replaceInCode, withoutComments } from '../../sql/lexer.js';
import type { VarUses } from '../../sql/var-uses.js';
import { varUses } from '../../sql/var-uses.js';
import { ConfigError, messageOf } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { callUserCode } from '../code/call.js';
import { lastSchema, widenToLast } from '../shared/schema-drift.js';
import { withSqlText } from '../transforms/sql.js';
import { tablesAction } from './extract-tables.js';

const VARIABLE = /(?<![\w$])\$[A-Za-z_]\w*/g;

/** A URL or a database file; or fields for a client's `dbConfig`. */
export const credentials = z.union([text, z.record(z.string(), scalar)]);

const schema = z.object({
  extract: z
    .union([sqlText, z.object({ tables: listOf(text), except: listOf(text).optional() })])
    .describe(
      "One SELECT in the source's own SQL, or a .sql file that holds one; or { tables, except }, with * for any text, for an output from each table.",
    ),
  connection: credentials.describe('A postgres:// or mysql:// URL, or a SQLite or DuckDB file.'),
  client: text.optional().describe('A .ts or .js file that exports a subclass of BaseSqlClient, for another source.'),
  cursor: columnName.optional().describe('A column that only grows. Each run reads just the rows that are new.'),
  key: listOf(columnName).optional().describe('The columns that identify a row, for a load to merge by.'),
});

export const extract = stepKind({
  name: 'extract',
  traits: { origin: 'database' },
  options: schema,
  async prepare(options, site) {
    if (!options.client) checkConnection(options.connection);
    if (typeof options.extract !== 'string') {
      const stray = (['client', 'key'] as const).find((name) => options[name] !== undefined);
      if (stray) throw new OptionError([stray], "it does not go with tables, which come from the source's catalog");
      return tablesAction(options.extract, options.connection as string, options.cursor);
    }
    const own = options.client ? await importSubclass(options.client, site, BaseSqlClient) : undefined;
    const action = await withSqlText(options.extract, site, async (sql) => ({
      ...actionFor(sql, own?.Class ?? BaseSqlClient, options, site),
      vars: await varUsesIn(sql, site),
    }));
    return { ...action, files: async () => [...((await action.files?.()) ?? []), ...(own?.files ?? [])] };
  },
});

function checkConnection(connection: z.output<typeof credentials>): void {
  if (typeof connection !== 'string')
    throw new OptionError(['connection'], 'without a client, this is a URL or a file');
  try {
    kindOfUrl(connection);
  } catch (error) {
    throw new OptionError(['connection'], messageOf(error), { hint: (error as ConfigError).hint });
  }
}

/** The class that a user's file exports: its default export, or else its only subclass of `Base`. */
export async function importSubclass<T extends object>(
  path: string,
  site: StepSite,
  Base: abstract new () => T,
): Promise<{ Class: new () => T; files: string[] }> {
  const { exports, files } = await site.importModule(path);
  const isSubclass = (value: unknown): value is new () => T =>
    typeof value === 'function' && value.prototype instanceof Base;
  const [Class, other] = isSubclass(exports.default) ? [exports.default] : Object.values(exports).filter(isSubclass);
  if (Class && !other) return { Class, files };
  throw new ConfigError(`${path} exports ${other ? 'several subclasses' : 'no subclass'} of ${Base.name}`, {
    hint: `Write: export default class extends ${Base.name} { ... }`,
  });
}

/** A query in a dialect that DuckDB cannot parse is taken to choose its rows by every var that it names. */
async function varUsesIn(sql: string, { vars }: StepSite): Promise<VarUses> {
  const named = [...sql.matchAll(new RegExp(VARIABLE, 'g'))].map(([match]) => match.slice(1));
  const all = { selecting: named.filter((name) => Object.hasOwn(vars, name)), computing: [] };
  return all.selecting.length === 0
    ? all
    : parseQuery(sql).then(
        ({ syntax }) => varUses(syntax),
        () => all,
      );
}

/** The same for two spellings of a query that differ only in comments and layout. */
function bareQuery(sql: string): string {
  const spaced = withoutComments(sql).replace(/('[^']*')|[\s;]+/g, (_, text?: string) => text ?? ' ');
  return spaced.trim();
}

/** COPY takes no parameters, so each `$name` becomes a literal, quoted by the source's own rules. */
function withVars(dialect: Dialect, sql: string, { vars }: StepSite): string {
  return replaceInCode(
    sql,
    VARIABLE,
    (match) => {
      const name = match.slice(1);
      if (Object.hasOwn(vars, name)) return sourceLiteral(dialect, vars[name] ?? null);
      throw new ConfigError(`there is no var "${name}"`, {
        hint: suggest(name, Object.keys(vars)) ?? `Add it under vars, or pass --var ${name}=VALUE.`,
      });
    },
    dialect.lexis,
  );
}

function actionFor(sql: string, Client: SqlClientClass, options: z.output<typeof schema>, site: StepSite): Action {
  const { connection, cursor, key = [] } = options;
  const connected = <T>(context: RunContext, work: (client: BaseSqlClient, sql: string) => Promise<T>): Promise<T> =>
    callUserCode(context, () => {
      refuseWarehouse(connection, context.warehouse.label);
      return withClient(Client, connection, (client) => work(client, withVars(client.dialect, sql, site)));
    });
  const settled = async (read: Relation, context: RunContext): Promise<Relation> => {
    const relation = await widenToLast(read, await lastSchema(context, { sql }), context, { sql });
    return { ...relation, key: relation.columns.length > 0 ? key.map((name) => columnNamed(relation, name).name) : [] };
  };
  if (cursor === undefined) {
    return {
      role: 'compute',
      lazy: false,
      inputs: NO_INPUTS,
      run: async (_, context) => settled(await connected(context, (client, query) => client.relation(query)), context),
    };
  }
  return {
    role: 'stream',
    inputs: NO_INPUTS,
    givesOnlyNewRows: true,
    positionAt: (value, stored) => positionAt(cursor, value, stored),
    source: async () => ({ location: sourceAddress(connection), definition: { sql: bareQuery(sql), cursor } }),
    async *batches({ position: stored }, context) {
      const { relation, position } = await connected(context, (client, query) =>
        readSince(client, query, cursor, stored, {
          hasKey: context.takesRepeats && (key.length > 0 || context.isKeyed),
        }),
      );
      yield { output: await settled(relation, context), position, isLast: true };
    },
  };
}
