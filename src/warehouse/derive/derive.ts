import { readFile, realpath } from 'node:fs/promises';
import { join, sep } from 'node:path';
import type { Column } from '../../engine/frame/relation.js';
import { ident } from '../../engine/sql/quote.js';
import { asRowsmithError, ConfigError, ConnectionError, DataError, explain, QueryError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { currentScope } from '../../support/scope.js';
import { addColumn } from '../console/tables.js';
import { type TableName, tableSql, type Warehouse } from '../interface.js';
import { createSchema } from '../load/schema-evolution.js';
import { restoreAccess } from '../metadata/grants.js';
import { Family } from '../metadata/managed-tables.js';
import { log, noteUpdates } from '../metadata/update-log.js';
import type { Transaction } from '../transaction.js';
import type { RepositoryLayout } from './repository.js';
import { checkOut, RUN_LIST, runListFolder, type SqlSource } from './repository.js';
import { parseSqlFile, type SqlFile } from './sql-file.js';

const textOf = async (path: string): Promise<string> => (await readFile(path, 'utf8')).replace(/^\uFEFF/, '');

/** Runs each listed file in a transaction of its own, and fails at the end if any of them did. Returns how many ran. */
export async function derive(
  warehouse: Warehouse,
  sources: readonly SqlSource[],
  layout: RepositoryLayout,
  onFile: (name: string) => void,
): Promise<number> {
  const failures: string[] = [];
  let files = 0;
  for (const source of sources) {
    const root = await checkOut(source);
    const folder = runListFolder(root, source.folder, layout);
    if (!folder) {
      throw new ConfigError(`${source.location} has no ${join(source.folder ?? '', RUN_LIST)}`, {
        hint: 'It lists the SQL files to run, one on a line, in order.',
      });
    }
    const names = (await textOf(join(folder, RUN_LIST))).split('\n').map((line) => line.trim());
    for (const name of names.filter((line) => line && !line.startsWith('#'))) {
      files++;
      onFile(name);
      try {
        const path = await realpath(join(folder, name));
        if (!path.startsWith((await realpath(root)) + sep))
          throw new ConfigError(`the file is outside ${source.location}`);
        await runFile(warehouse, source.schema, name, parseSqlFile(await textOf(path), name));
      } catch (thrown) {
        if (thrown instanceof ConnectionError || currentScope().signal.aborted) throw thrown;
        const error = asRowsmithError(thrown);
        const text = error.place ? explain(error) : `${name}: ${explain(error)}`;
        failures.push(text);
        await warehouse.transaction((transaction) =>
          log(transaction, 'WARNING', `runsql: external SQL failed: ${text}`),
        );
      }
    }
  }
  if (failures.length === 0) return files;
  throw new DataError(`${failures.length} of ${counted(files, 'file')} failed\n${failures.join('\n')}`, {
    hint: 'Their tables are as they were. The other files ran.',
  });
}

async function runFile(
  warehouse: Warehouse,
  schema: string,
  file: string,
  { table: name, requirements, statements }: SqlFile,
): Promise<void> {
  if (requirements.length > 0) {
    await warehouse.transaction(async (transaction) => {
      for (const { table, column } of requirements) await requireColumn(transaction, table, column);
    });
  }
  await warehouse.transaction(async (transaction) => {
    const began = performance.now();
    await createSchema(transaction, schema);
    const run = async (): Promise<void> => {
      for (const { text, line } of statements) {
        await transaction.runIn(schema, text).catch((error: unknown) => {
          throw error instanceof QueryError
            ? new QueryError(error.message, { place: { file, line }, hint: error.hint })
            : error;
        });
      }
    };
    if (name === undefined) await run();
    else {
      const table = { schema, name };
      await transaction.rebuilding(table, run, false);
      if (!(await transaction.columns(table)))
        throw new ConfigError(`its directive names the table ${name}, which it does not create`);
      await restoreAccess(transaction, [table]);
      await noteUpdates(transaction, [table], began);
    }
    await log(transaction, 'INFO', `external SQL ${file} ran in schema ${schema}`);
  });
}

/** Creates a column that no record has had yet, and its table too, so that a query of it can be built. */
async function requireColumn(transaction: Transaction, table: TableName, column: Column): Promise<void> {
  const columns = await transaction.columns(table);
  if (columns?.some(({ name }) => folded(name) === column.name)) return;
  const [, rootName = table.name, id] = (!columns && /^(.+?)__(.+)$/.exec(table.name)) || [];
  const root = { ...table, name: rootName };
  const known = await Family.find(transaction, root);
  const kind = known?.root.kind === 'history' || !(await transaction.columns(root)) ? 'history' : 'plain';
  const family = known ?? (await Family.open(transaction, root, kind));
  const entry =
    [family.root, ...family.members].find(({ name }) => folded(name) === table.name) ??
    (await family.add(id as string, { kind, parent: family.root.name, source: { column: '', path: [] } }));
  if (entry.kind === 'view')
    throw new ConfigError(`${family.label(entry)} is a view; require the column in ${entry.parent}`);
  if (entry.kind === 'history') await addColumn(transaction, family, entry, column);
  else {
    const definition = `${ident(column.name)} ${transaction.typeSql(transaction.storedType(column))}`;
    await transaction.run(
      columns
        ? `alter table ${tableSql(table)} add column ${definition}`
        : `create table ${tableSql(table)} (${definition})`,
    );
  }
  await family.save();
}
