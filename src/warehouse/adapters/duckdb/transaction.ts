import { uniqueName } from '../../../engine/duckdb/scratch.js';
import { type Connection, countRows, hasRows } from '../../../engine/duckdb/session.js';
import { type Column, MAX_COLUMNS } from '../../../engine/frame/relation.js';
import { markNumbers } from '../../../engine/json/long-numbers.js';
import { changesValue, convert, TEXT } from '../../../engine/types/rules.js';
import { withoutComments } from '../../../sql/lexer.js';
import { ident, literal } from '../../../sql/quote.js';
import { GAPS } from '../../change-tracking.js';
import { mainOf, type TableName, tableSql } from '../../interface.js';
import type { Capabilities, HistoryTables, Staging, TableChanges, Transaction, TypeRules } from '../../transaction.js';
import { madeBy } from '../carry-over.js';
import { belongingsOf } from './belongings.js';
import type { ChangeRecorder } from './change-recorder.js';
import { DEFINE_MDBLOG, explainingDialect } from './postgres-functions.js';
import { hasZstd } from './storage.js';
import { writesOn } from './writes.js';

export async function columnsOf(connection: Connection, { schema, name }: TableName): Promise<Column[] | undefined> {
  // The first call of duckdb_columns() binds every built-in view, which a table that is not there yet does not need.
  const isNamed = `
    from (select database_name, table_name from duckdb_tables() union all select database_name, view_name from duckdb_views())
    where database_name = current_database() and lower(table_name) = lower(${literal(name)})`;
  if (!(await hasRows(isNamed, connection))) return undefined;
  const columns = await connection.rows<Column>(`
    select column_name as name, data_type as type
    from duckdb_columns()
    where database_name = current_database()
      and lower(schema_name) = lower(${literal(schema)}) and lower(table_name) = lower(${literal(name)})
    order by column_index`);
  return columns.length > 0 ? columns : undefined;
}

/** Each test is dearer than the last. Normalizing rounds long numbers, so those get a look of their own. */
function sameJson(a: string, b: string): string {
  return `case
    when cast(${a} as varchar) is not distinct from cast(${b} as varchar) then true
    when json_normalize(${a}) is distinct from json_normalize(${b}) then false
    else json_normalize(${markNumbers(a)}) = json_normalize(${markNumbers(b)})
  end`;
}

/** DuckDB looks in the schema `main` as well, where a table of the same name is someone else's. */
async function dropsNothingOwn(connection: Connection, schema: string, statement: string): Promise<boolean> {
  const drop = /^drop\s+(?:table|view)\s+if\s+exists\s+"?([\p{L}\p{N}_]+)"?(?:\s+(?:cascade|restrict))?$/iu;
  const [, name] = drop.exec(withoutComments(statement).trim()) ?? [];
  const own = `
    from information_schema.tables
    where lower(table_name) = lower(${literal(name)}) and (table_catalog = 'temp'
      or (table_catalog = current_database() and lower(table_schema) = lower(${literal(schema)})))`;
  return name !== undefined && !(await hasRows(own, connection));
}

/** DuckDB has no index without a name, and a query here gains nothing from one. */
export const UNNAMED_INDEX = /^create\s+index\s+on\b/i;

export async function searchIn(connection: Connection, schema: string): Promise<void> {
  const [{ name = '' } = {}] = await connection.rows<{ name?: string }>('select current_database() as name');
  await connection.run(`set search_path = ${literal(`${ident(name, schema)},${ident(name, 'main')}`)}`);
}

const CAPABILITIES: Capabilities = {
  maxNameBytes: 1024,
  maxColumns: MAX_COLUMNS,
  hasUsersAndGrants: false,
  hasUnboundedNumbers: false,
  dropsRepeatedJsonKeys: false,
  indexesKeys: false,
  currentIsView: true,
  storesStagedRows: false,
};

const TYPE_RULES: TypeRules = {
  columnName: (requested) => requested,
  storedType: ({ type }) => type,
  typeSql: (type) => type,
  sameJson,
};

export function transactionOn(connection: Connection, recorder: ChangeRecorder): Transaction {
  return {
    capabilities: CAPABILITIES,
    run: (sql) => connection.run(sql),
    rows: (sql) => connection.rows(sql),
    ...TYPE_RULES,
    ...stagingOn(connection),
    ...writesOn(connection, recorder),
    ...tableChangesOn(connection, recorder),
    ...historyTablesOn(connection),
  };
}

/** The warehouse is attached to the scratch database, so one connection serves as both. */
function stagingOn(connection: Connection): Staging {
  const queryable = {
    run: (sql: string) => connection.run(sql),
    rows: <Row>(sql: string) => connection.rows<Row>(sql),
  };
  const keep = async (sql: string): Promise<string> => {
    const table = `temp.main.${uniqueName('rowsmith_work')}`;
    await connection.run(`create temp table ${table} as ${sql}`);
    return table;
  };
  return {
    scratch: { ...queryable, keep },
    stage: async ({ sql }) => `(${sql})`,
    temporary: async (sql) => {
      const table = await keep(sql);
      return { table, rows: await countRows(`from ${table}`, connection) };
    },
    fetch: async (sql) => `select * from ${await keep(sql)}`,
  };
}

function tableChangesOn(connection: Connection, recorder: ChangeRecorder): TableChanges {
  return {
    columns: (table) => columnsOf(connection, table),
    addColumns: (table, definitions) => recorder.addColumns(table, definitions),
    changeType: async (table, column, type, trimsZeros) => {
      const name = ident(column.name);
      await recorder.reset(table, GAPS.retyped);
      const converted = convert(name, column.type, type);
      const isPadded = trimsZeros && type === TEXT && /^DECIMAL.*,[1-9]/.test(column.type);
      const value = isPadded ? `regexp_replace(${converted}, '\\.?0*$', '')` : converted;
      await connection.run(`alter table ${tableSql(table)} alter column ${name} type ${type} using ${value}`);
    },
    wouldChange: (table, column, type) =>
      hasRows(`from ${tableSql(table)} where ${changesValue(ident(column.name), column.type, type)}`, connection),
    // Here a size is part of the type, which schema evolution has seen to.
    makeRoom: async () => {},
    // A view here is bound anew each time that it is read, and there are no grants.
    keepingViews: (_table, work) => work(),
    rebuilding: (table, work) => recorder.beginReplacing(table).then(work),

    async setUp(table, statements, made) {
      for (const key of made.filter((one) => one.startsWith('index ')))
        await connection.run(`drop index if exists ${ident(table.schema, key.slice('index '.length))}`);
      return madeBy(
        () => belongingsOf(connection, table),
        async () => {
          for (const statement of statements) await explainingDialect(statement, (sql) => connection.run(sql));
          await recorder.beginEpoch();
        },
      );
    },
    runIn: async (schema, statement) => {
      if (UNNAMED_INDEX.test(statement) || (await dropsNothingOwn(connection, schema, statement))) return;
      await recorder.beginEpoch();
      await searchIn(connection, schema);
      await explainingDialect(statement, (sql) => connection.run(sql));
    },
  };
}

function historyTablesOn(connection: Connection): HistoryTables {
  return {
    defineMdblog: async () => void (await connection.run(DEFINE_MDBLOG)),
    createMain: async (current, definitions) => {
      // Documents repeat their keys, so zstd writes them faster than the default does, and in less than half the space.
      const compression = (await hasZstd(connection)) ? ' using compression zstd' : '';
      const columns = definitions.map((definition) => definition.replace(/ JSON$/, `$&${compression}`));
      await connection.run(`create table ${tableSql(mainOf(current))} (${columns.join(', ')})`);
    },
    showCurrent: async (current) => {
      await connection.run(
        `create or replace view ${tableSql(current)} as select * from ${tableSql(mainOf(current))} where __current`,
      );
    },
    // An index would slow every load and block type changes; a scan of the key column alone is quick.
    indexKey: async () => {},
  };
}
