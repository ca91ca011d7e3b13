import { replaceInCode } from '../sql/lexer.js';
import { ident, literal } from '../sql/quote.js';
import { replaceTables } from '../sql/replace-tables.js';
import { ConfigError, QueryError } from '../support/errors.js';
import { escapeRegExp, suggest } from '../support/messages.js';
import { folded } from '../support/names.js';
import type { Dialect } from '../warehouse/dialect.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import type { ModelState } from '../warehouse/metadata/model-states.js';
import { ownerTable, readOwners } from '../warehouse/metadata/owners.js';
import type { QuerySite } from '../warehouse/model-site.js';
import { tableId } from '../warehouse/table-id.js';
import type { Macro } from './macros.js';
import { tableAt } from './model.js';
import { forgetModel, SETUP } from './model-run.js';
import { storedModels } from './predict.js';
import { macroTable } from './prepare.js';

/** An environment keeps its own copies of some models, in schemas named SCHEMA__NAME, and reads the rest from production. */

export type EnvironmentTable = ModelState & Required<Pick<ModelState, 'environment'>>;

/** PostgreSQL cuts longer names short, which could make two the same. */
const MAX_NAME_BYTES = 63;

const TABLE_LABEL = /(?<![\p{L}\d_$.])[\p{L}\d_]+\.[\p{L}\d_]+/gu;

export function checkEnvironmentName(name: string): void {
  if (!/^[a-z][a-z0-9_]*$/.test(name))
    throw new ConfigError(`"${name}" cannot name an environment`, { hint: 'Use lower-case letters, digits and _.' });
}

function suffixed(name: string, environment: string): string {
  const whole = `${name}__${environment}`;
  if (Buffer.byteLength(whole) <= MAX_NAME_BYTES) return whole;
  throw new ConfigError(`the name ${whole} is too long`, { hint: 'Give the environment a shorter name.' });
}

export const tableIn = (environment: string, { schema, name }: TableName): TableName => ({
  schema: suffixed(schema, environment),
  name,
});

/** The query, reading the environment's copy of each table in `copied`, which holds labels in lower case. */
export async function readingCopies(
  sql: string,
  environment: string,
  copied: ReadonlySet<string>,
  dialect: Dialect,
  searchSchema = dialect.defaultSchema,
): Promise<string> {
  return replaceTables(await dialect.parse(sql), (path) => {
    const table = tableAt(path, searchSchema);
    return copied.has(folded(tableLabel(table))) ? tableSql(tableIn(environment, table)) : undefined;
  });
}

/** An environment has its own macros too, since to replace one would change production's. They read its copies. */
export function macrosIn(
  environment: string,
  macros: readonly Macro[],
  copied: ReadonlySet<string>,
  { lexis }: Dialect,
): { macros: Macro[]; calling(sql: string): string } {
  const names = new Set(macros.map(({ name }) => name));
  const calls = new RegExp(`(?<![\\w$])(${[...names].map(escapeRegExp).join('|')})(?=\\s*\\()`, 'gi');
  const calling = (sql: string): string =>
    names.size === 0 ? sql : replaceInCode(sql, calls, (name) => suffixed(name, environment), lexis);
  const isCopied = (label: string): boolean => copied.has(folded(label));
  const moved = (label: string): string =>
    isCopied(label) ? label.replace(/^[^.]+/, (schema) => suffixed(schema, environment)) : label;
  const rewritten = (sql: string): string => replaceInCode(calling(sql), TABLE_LABEL, moved, lexis);
  // A body in dollar quotes is SQL too.
  const defining = (statement: string): string =>
    rewritten(statement).replace(
      /(\$\w*\$)(.*)\1/s,
      (_, quote: string, body: string) => quote + rewritten(body) + quote,
    );
  const renamed = macros.map((macro) => {
    const statement = defining(macro.statement);
    if (!folded(statement).includes(suffixed(macro.name, environment)))
      throw new ConfigError(`the macro ${macro.name} has its name in quotes, so an environment cannot have its own`, {
        place: macro.place,
      });
    const reads = macro.reads.map((table) => {
      if (!isCopied(tableLabel(table))) return table;
      const copy = tableIn(environment, table);
      if (folded(statement).includes(folded(tableLabel(copy)))) return copy;
      throw new ConfigError(
        `the macro ${macro.name} names ${tableLabel(table)} in quotes, so it cannot read the environment's copy`,
        { place: macro.place },
      );
    });
    const callsOwn = macro.calls.map((name) => (names.has(name) ? suffixed(name, environment) : name));
    return { ...macro, name: suffixed(macro.name, environment), statement, calls: callsOwn, reads };
  });
  return { macros: renamed, calling };
}

/**
 * Throws if the transaction that builds an environment's copy has written outside that environment, as a function that
 * its query calls can on PostgreSQL. The transaction's locks show where it has written.
 */
export async function refuseOutsideWrites(site: QuerySite, environment: string): Promise<void> {
  if (site.dialect.name !== 'postgres') return;
  const [written] = await site.rows<{ label: string }>(`
    select nspname || '.' || relname as label
    from pg_locks
    join pg_class on pg_class.oid = relation
    join pg_namespace on pg_namespace.oid = relnamespace
    where pid = pg_backend_pid() and mode in ('RowExclusiveLock', 'AccessExclusiveLock') and relkind in ('r', 'p', 'f', 'm', 'S')
      and nspname !~ ${literal(`^pg_|^rowsmith$|^${site.recordSchemas[0]}$|__${environment}$`)}`);
  if (written)
    throw new ConfigError(`the query writes to ${written.label}, which is outside the environment`, {
      hint: 'That was undone. Call no function that writes.',
    });
}

/** The tables of one environment, or of all. */
export async function environmentTables(warehouse: Warehouse, name?: string): Promise<EnvironmentTable[]> {
  const { states, present } = await warehouse.rehearse(storedModels);
  return [...states.values()]
    .filter((state): state is EnvironmentTable => state.environment !== undefined)
    .filter(
      ({ environment, table }) =>
        (name ?? environment.name) === environment.name && present.has(folded(tableLabel(table))),
    )
    .sort((a, b) => tableLabel(a.table).localeCompare(tableLabel(b.table)));
}

/** The tables of an environment that must exist. */
export async function existingTables(warehouse: Warehouse, name: string): Promise<EnvironmentTable[]> {
  const all = await environmentTables(warehouse);
  const own = all.filter(({ environment }) => environment.name === name);
  if (own.length > 0) return own;
  const hint =
    suggest(name, new Set(all.map(({ environment }) => environment.name))) ??
    `Build it with rowsmith run --env ${name}.`;
  throw new ConfigError(`the environment "${name}" has no tables`, { hint });
}

/** Drops these tables of an environment, with the views on them, and any schema that this leaves empty. */
export async function dropCopies(warehouse: Warehouse, copies: readonly EnvironmentTable[]): Promise<void> {
  if (copies.length === 0) return;
  await warehouse.build(SETUP, async (site) => {
    const loads = (await readOwners(site, 'load')).filter(({ kind }) => kind === 'load');
    // A load has since put rows of its own in the table.
    const own = copies.filter(({ table }) => !loads.some(({ name }) => name === folded(tableLabel(table))));
    const objects = await site.objects(own.map(({ table }) => table));
    for (const { table, definition } of objects.filter((object) => object !== undefined))
      await site.run(`drop ${definition === undefined ? 'table' : 'view'} if exists ${tableSql(table)} cascade`);
    for (const { table } of own) await forgetModel(site, tableId(table, site.dialect));
  });
  for (const schema of new Set(copies.map(({ table }) => table.schema)))
    await unlessInUse(warehouse, () => `drop schema ${ident(schema)}`);
  await warehouse.release();
}

export async function dropMacros(warehouse: Warehouse, environment: string): Promise<void> {
  const owners = await warehouse.build(SETUP, (site) => readOwners(site, 'macro'));
  // Format 2 did not record whose a macro was.
  const own = owners.filter(({ project, name }) =>
    project ? project.endsWith(`@${environment}`) : name.endsWith(`__${environment}`),
  );
  for (const name of new Set(own.map((macro) => macro.name)))
    await unlessInUse(
      warehouse,
      (site) => `drop function if exists ${ident(name)};
       delete from ${macroTable(site)} where name = ${literal(name)};
       delete from ${ownerTable(site)} where kind = 'macro' and name = ${literal(name)}`,
    );
}

async function unlessInUse(warehouse: Warehouse, statement: (site: QuerySite) => string): Promise<void> {
  await warehouse
    .build(SETUP, (site) => site.run(statement(site)))
    .catch((error: unknown) => {
      if (!(error instanceof QueryError)) throw error;
    });
}
