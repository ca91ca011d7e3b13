import { literals } from '../../sql/quote.js';
import type { Grants } from '../grant-statements.js';
import { grantStatements } from '../grant-statements.js';
import type { TableName, TableReport } from '../interface.js';
import { mainOf, tableLabel } from '../interface.js';
import { recordsOf } from '../metadata/managed-tables.js';
import type { Transaction } from '../transaction.js';
import type { StagedLoad } from './stage.js';

/** A load's grants and `after_build`. They take effect in its own transaction, so no reader sees the table without them. */

export interface TableSetup {
  grants?: Grants;
  afterBuild?: readonly string[];
}

/** What was last applied, what its statements made, and the other tables that got its grants. */
type Applied = TableSetup & { made: string[]; beside?: string[] };

export function withSetup(load: StagedLoad, table: TableName, setup: TableSetup): StagedLoad {
  return {
    ...load,
    async apply(transaction) {
      const isNew = setup.afterBuild !== undefined && !(await transaction.columns(table));
      const reports = await load.apply(transaction);
      await applySetup(transaction, table, setup, { reports, isNew });
      return reports;
    },
  };
}

async function applySetup(
  transaction: Transaction,
  table: TableName,
  { grants, afterBuild }: TableSetup,
  { reports, isNew }: { reports: readonly TableReport[]; isNew: boolean },
): Promise<void> {
  const [stored] = await transaction.rows<{ record: string }>(
    `select record from rowsmith.table_setup where ${recordsOf(table)}`,
  );
  if ((!stored && !grants && !afterBuild) || !(await transaction.columns(table))) return;
  const earlier = JSON.parse(stored?.record ?? '{"made": []}') as Applied;
  const isApplied = !isNew && String(afterBuild) === String(earlier.afterBuild);
  const made = isApplied ? earlier.made : await transaction.setUp(table, afterBuild ?? [], earlier.made);

  const hasGrants = transaction.capabilities.hasUsersAndGrants;
  const beside = hasGrants ? await tablesBeside(transaction, table, reports, earlier.beside) : [];
  if (hasGrants) {
    // A policy covers only its own table, so those beside it, with its older versions or its nested values, stay closed.
    for (const one of [table, ...beside])
      for (const statement of grantStatements(one, one === table || !afterBuild ? grants : {}, earlier.grants, true))
        await transaction.run(statement);
  }
  const record = JSON.stringify({ grants, afterBuild, made, beside: beside.map(({ name }) => name) } satisfies Applied);
  if (record !== stored?.record)
    await transaction.run(`
      delete from rowsmith.table_setup where ${recordsOf(table)};
      insert into rowsmith.table_setup values (${literals([table.schema, table.name, record])})`);
}

async function tablesBeside(
  transaction: Transaction,
  table: TableName,
  reports: readonly TableReport[],
  earlier: readonly string[] = [],
): Promise<TableName[]> {
  const children = reports
    .filter((report) => report.table !== tableLabel(table))
    .map((report) => ({ ...table, name: report.table.slice(table.schema.length + 1) }));
  const names = [...children, ...[table, ...children].map(mainOf)].map(({ name }) => name);
  const found: TableName[] = [];
  for (const name of new Set([...earlier, ...names]))
    if (await transaction.columns({ ...table, name })) found.push({ ...table, name });
  return found;
}
