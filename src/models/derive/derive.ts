import { realpath } from 'node:fs/promises';
import { join, sep } from 'node:path';
import type { Column } from '../../engine/frame/relation.js';
import { ident, literal } from '../../sql/quote.js';
import type { RowsmithError } from '../../support/errors.js';
import { asRowsmithError, ConfigError, ConnectionError, DataError, explain, QueryError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { currentScope } from '../../support/scope.js';
import { readSourceText } from '../../support/source-text.js';
import { addColumn } from '../../warehouse/console/tables.js';
import type { Dialect } from '../../warehouse/dialect.js';
import { type TableName, tableSql, type Warehouse } from '../../warehouse/interface.js';
import { createSchema } from '../../warehouse/load/schema-evolution.js';
import { restoreAccess } from '../../warehouse/metadata/grants.js';
import { Family } from '../../warehouse/metadata/managed-tables.js';
import { provideMetadbIn } from '../../warehouse/metadata/metadb.js';
import { log, noteUpdates } from '../../warehouse/metadata/update-log.js';
import type { Transaction } from '../../warehouse/transaction.js';
import { buildModel } from '../build.js';
import type { ModelOutcome } from '../build-state.js';
import { placed } from '../model.js';
import { modelRunOn } from '../model-run.js';
import type { ModelForm } from './as-model.js';
import { modelFormOf } from './as-model.js';
import type { RepositoryLayout } from './repository.js';
import { checkOut, RUN_LIST, runListFolder, type SqlSource } from './repository.js';
import { parseSqlFile, type SqlFile } from './sql-file.js';

/** One line of a run list. A file that cannot be read has the error that it will fail with in its turn. */
export interface ListedFile {
  name: string;
  path: string;
  schema: string;
  content: SqlFile | RowsmithError;
  form?: ModelForm;
}

export async function listFiles(
  root: string,
  source: SqlSource,
  layout: RepositoryLayout,
  owner: { dialect: Dialect; project: string },
): Promise<ListedFile[]> {
  const { schema } = source;
  const folder = runListFolder(root, source.folder, layout);
  if (!folder) {
    throw new ConfigError(`${source.location} has no ${join(source.folder ?? '', RUN_LIST)}`, {
      hint: 'It lists the SQL files to run, one on a line, in order.',
    });
  }
  const names = readSourceText(join(folder, RUN_LIST))
    .split('\n')
    .map((line) => line.trim());
  const files: ListedFile[] = [];
  for (const name of names.filter((line) => line && !line.startsWith('#'))) {
    const path = join(folder, name);
    const read = async (): Promise<SqlFile> => {
      if (!(await realpath(path)).startsWith((await realpath(root)) + sep))
        throw new ConfigError(`the file is outside ${source.location}`);
      return parseSqlFile(readSourceText(path), name);
    };
    const content = await read().catch(asRowsmithError);
    files.push({
      name,
      path,
      schema,
      content,
      form: content instanceof Error ? undefined : await modelFormOf(content, { schema, ...owner }),
    });
  }
  // A table that two files make has no one query.
  const built = files.map(({ form }) => form?.model.table.name);
  return files.map((file, index) =>
    built.filter((name) => name === built[index]).length > 1 ? { ...file, form: undefined } : file,
  );
}

const FAILED = 'runsql: external SQL failed: ';

/** Runs a file, and logs how that went. `work` is what it does once the columns that it requires are there. */
export async function runListed<T>(
  warehouse: Warehouse,
  { name, schema, content, form }: ListedFile,
  work: (content: SqlFile) => Promise<T>,
): Promise<T> {
  const note = (severity: 'INFO' | 'WARNING', message: string): Promise<void> =>
    warehouse.build(form?.model.table ?? { schema, name }, (site) => log(site, severity, message));
  try {
    if (content instanceof Error) throw content;
    await provideMetadbIn(warehouse);
    await meetRequirements(warehouse, content.requirements);
    const result = await work(content);
    if ((result as ModelOutcome | undefined)?.refresh !== 'unchanged')
      await note('INFO', `external SQL ${name} ran in schema ${schema}`);
    return result;
  } catch (thrown) {
    if (thrown instanceof ConnectionError || currentScope().signal.aborted) throw thrown;
    await note('WARNING', FAILED + failureText(name, thrown));
    throw thrown;
  }
}

function failureText(name: string, thrown: unknown): string {
  const error = asRowsmithError(thrown);
  return error.place ? explain(error) : `${name}: ${explain(error)}`;
}

export function failedFiles(failures: readonly string[], files: number): DataError {
  return new DataError(`${failures.length} of ${counted(files, 'file')} failed\n${failures.join('\n')}`, {
    hint: 'Their tables are as they were. The files that do not read them ran.',
  });
}

/** What the log says of the latest failure of each of these files, since a moment. */
export async function loggedFailures(warehouse: Warehouse, names: readonly string[], since: string): Promise<string[]> {
  const lines = await warehouse.read((reader) =>
    reader.rows<{ message: string }>(`
      select message from rowsmith.log
      where starts_with(message, ${literal(FAILED)}) and log_time >= cast(${literal(since)} as timestamptz)
      order by log_time desc`),
  );
  const texts = lines.map(({ message }) => message.slice(FAILED.length));
  return names.map(
    (name) => texts.find((text) => text.startsWith(`${name}:`)) ?? `${name}: it reads a table whose file failed`,
  );
}

/** Runs each listed file in turn, and fails at the end if any of them did. Returns how many ran. */
export async function derive(
  warehouse: Warehouse,
  sources: readonly SqlSource[],
  layout: RepositoryLayout,
  { onFile, rebuild }: { onFile(name: string): void; rebuild?: string },
): Promise<number> {
  const failures: string[] = [];
  let count = 0;
  for (const source of sources) {
    const owner = { dialect: warehouse.dialect, project: `derive ${source.schema}` };
    for (const file of await listFiles(await checkOut(source), source, layout, owner)) {
      const { name, form } = file;
      count++;
      onFile(name);
      const work = (content: SqlFile): Promise<unknown> =>
        form
          ? buildModel(warehouse, form.model, { rebuild }).catch((error) =>
              Promise.reject(placed(error, { file: name, line: form.line })),
            )
          : runScriptFile(warehouse, file, content).finally(() => modelRunOn(warehouse).forget());
      await runListed(warehouse, file, work).catch((error: unknown) => {
        if (error instanceof ConnectionError || currentScope().signal.aborted) throw error;
        failures.push(failureText(name, error));
      });
    }
  }
  await modelRunOn(warehouse).finish();
  await warehouse.release();
  if (failures.length > 0) throw failedFiles(failures, count);
  return count;
}

/** Loads take turns with each other, so theirs is taken only if a column is really missing. */
async function meetRequirements(warehouse: Warehouse, requirements: SqlFile['requirements']): Promise<void> {
  if (requirements.length === 0) return;
  modelRunOn(warehouse).forget();
  const areMet = await warehouse.read(async (reader) => {
    for (const { table, column } of requirements)
      if (!(await reader.columns(table))?.some(({ name }) => folded(name) === column.name)) return false;
    return true;
  });
  if (areMet) return;
  await warehouse.transaction(async (transaction) => {
    await transaction.noteUnrecordedWrites();
    for (const { table, column } of requirements) await requireColumn(transaction, table, column);
  });
}

/** Runs a file that is no model, whole, in one transaction. */
export async function runScriptFile(
  warehouse: Warehouse,
  { name: file, schema }: ListedFile,
  { table: name, statements }: SqlFile,
): Promise<void> {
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
