import { createHash } from 'node:crypto';
import type { Postgres } from '../../../connectors/postgres/connection.js';
import { readQuery } from '../../../connectors/postgres/read.js';
import { uniqueName } from '../../../engine/duckdb/scratch.js';
import { engine, hasRows, scratchTable } from '../../../engine/duckdb/session.js';
import type { Column, Relation } from '../../../engine/frame/relation.js';
import { TEXT } from '../../../engine/types/rules.js';
import { ident, idents, literal } from '../../../sql/quote.js';
import { QueryError } from '../../../support/errors.js';
import { counted } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';
import { ANY_NUMBER, mainOf, type TableName, tableSql } from '../../interface.js';
import type {
  Capabilities,
  HistoryTables,
  RowWrites,
  Staging,
  TableChanges,
  Transaction,
  TypeRules,
} from '../../transaction.js';
import { type Belonging, madeBy } from '../carry-over.js';
import { addColumnStatements, deleteStatement, insertStatement, updateStatement } from '../statements.js';
import { belongingsOf, dropBelongings } from './belongings.js';
import { NUL_SYMBOL } from './binary-rows.js';
import { copyInto } from './copy.js';
import { keepingTable, keepingViews, type Session } from './dependent-views.js';
import { makeRoom } from './narrow.js';
import { allowWrites } from './replica-identity.js';
import { columnsOf, storedType, typeSql } from './types.js';

/** Every table has these already. */
const SYSTEM_COLUMNS = ['tableoid', 'xmin', 'cmin', 'xmax', 'cmax', 'ctid'];

const UUID = "'^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'";

/** Going by way of text keeps a float's shortest spelling, and gives a JSON string without its quotes. */
function converted(value: string, from: string, to: string): string {
  if (from === 'JSON' && to === TEXT) return `coalesce(${value} #>> '{}', cast(${value} as text))`;
  return `cast(cast(${value} as text) as ${typeSql(to)})`;
}

async function wouldChange(postgres: Postgres, table: TableName, column: Column, type: string): Promise<boolean> {
  const value = ident(column.name);
  const changes =
    type === 'UUID' && column.type === TEXT
      ? `${value} !~* ${UUID}`
      : `${converted(converted(value, column.type, type), type, column.type)} is distinct from ${value}`;
  // There is no try_cast: a value that does not fit is an error.
  await postgres.run('savepoint trying');
  try {
    return await hasRows(`select 1 from ${tableSql(table)} where ${changes}`, postgres);
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    await postgres.run('rollback to trying');
    return true;
  }
}

/** A main table has two partitions: the current table, and the closed versions, which are kept out of sight. */
const MDBLOG = `mdblog(span interval default interval '24 hours') returns setof metadb.log language sql stable
  as 'select * from metadb.log where log_time >= now() - span order by log_time'`;

/** Since PostgreSQL 15, not every user may create a function in `public`. */
const DEFINE_MDBLOG = `
  create or replace function metadb.${MDBLOG};
  do $$ begin
    create or replace function public.${MDBLOG};
  exception when insufficient_privilege or invalid_schema_name then null;
  end $$`;

async function createMain(postgres: Postgres, current: TableName, definitions: readonly string[]): Promise<void> {
  const main = tableSql(mainOf(current));
  const hash = createHash('sha256').update(`${main}${Date.now()}`).digest('hex').slice(0, 16);
  await postgres.run(`
    create table ${main} (${definitions.join(', ')}) partition by list (__current);
    create table ${tableSql(current)} partition of ${main} for values in (true);
    create table rowsmith.closed_${hash} partition of ${main} for values in (false)`);
}

const CAPABILITIES: Capabilities = {
  maxNameBytes: 63,
  hasUsersAndGrants: true,
  hasUnboundedNumbers: true,
  dropsRepeatedJsonKeys: true,
  indexesKeys: true,
  currentIsView: false,
  storesStagedRows: true,
  // Leaves room for the system columns within PostgreSQL's 1,600.
  maxColumns: 1550,
};

const TYPE_RULES: TypeRules = {
  columnName: (requested) => (SYSTEM_COLUMNS.includes(requested) ? `${requested}_` : requested),
  storedType,
  typeSql,
  sameJson: (a, b) => `(cast(${a} as jsonb) is not distinct from cast(${b} as jsonb))`,
};

export function transactionOn(session: Session): Transaction {
  const { postgres } = session;
  const transaction: Transaction = {
    capabilities: CAPABILITIES,
    run: (sql) => postgres.run(sql),
    rows: (sql) => postgres.rows(sql),
    ...TYPE_RULES,
    ...stagingOn(postgres),
    ...writesOn(session),
    ...tableChangesOn(session),
    makeRoom: (table, rows) => makeRoom(postgres, transaction, table, rows),
    ...historyTablesOn(postgres),
  };
  return transaction;
}

async function copy(postgres: Postgres, table: string, relation: Relation): Promise<number> {
  const { rows, nuls } = await copyInto(postgres, table, relation);
  if (nuls > 0)
    warn(`${counted(nuls, 'NUL character')} stored as ${NUL_SYMBOL} (U+2400), since PostgreSQL cannot hold one`);
  return rows;
}

/** Triggers record the changes to a table that a live model reads, whoever makes them. */
function writesOn({ postgres, replacements, hasPublications }: Session): RowWrites {
  const write = (table: TableName, statement: string): Promise<number> =>
    postgres.run(hasPublications ? `${allowWrites(literal(tableSql(table)))}; ${statement}` : statement);
  return {
    insert: (table, relation) => copy(postgres, tableSql(table), relation),
    insertQuery: (table, columns, sql) => postgres.run(insertStatement(table, columns, sql)),
    update: (table, values, choice) => write(table, updateStatement(table, values, choice)),
    async delete(table, choice) {
      if (!choice) await replacements.begin(table);
      return write(table, deleteStatement(table, choice));
    },
    noteUnrecordedWrites: async () => {},
  };
}

function stagingOn(postgres: Postgres): Staging {
  const temporaryName = (): string => `pg_temp.${uniqueName('rowsmith_work')}`;
  return {
    scratch: { ...engine, keep: async (sql) => (await scratchTable(sql)).table },
    async stage(relation) {
      const table = temporaryName();
      const definitions = relation.columns.map(({ name, type }) => `${ident(name)} ${typeSql(type)}`);
      await postgres.run(`create temp table ${table} (${definitions.join(', ')}) on commit drop`);
      await copy(postgres, table, relation);
      // Unless the planner knows that a batch is small, it reads the whole history rather than its index.
      await postgres.run(`analyze ${table}`);
      return table;
    },

    async temporary(sql) {
      const table = temporaryName();
      const rows = await postgres.run(`create temp table ${table} on commit drop as ${sql}`);
      await postgres.run(`analyze ${table}`);
      return { table, rows };
    },
    fetch: async (sql) => (await readQuery(postgres, sql)).sql,
  };
}

function tableChangesOn(session: Session): Omit<TableChanges, 'makeRoom'> {
  const { postgres } = session;
  return {
    columns: (table) => columnsOf(postgres, table),
    addColumns: async (table, definitions) =>
      void (await postgres.run(addColumnStatements(tableSql(table), definitions))),
    async setUp(table, statements, made) {
      await dropBelongings(postgres, table, made);
      const list = (): Promise<Belonging[]> => belongingsOf(postgres, table, { keepsIndexes: true, isModel: true });
      return madeBy(list, async () => {
        for (const statement of statements) await postgres.run(statement);
      });
    },
    async runIn(schema, statement) {
      await postgres.run(`set local search_path = ${ident(schema)}`);
      await postgres.run(statement);
    },
    changeType(table, { name, type: from }, type, trimsZeros) {
      const text = converted(ident(name), from, type);
      const value =
        trimsZeros && from === ANY_NUMBER && type === TEXT ? `cast(trim_scale(${ident(name)}) as text)` : text;
      const statement = `alter table ${tableSql(table)} alter column ${ident(name)} type ${typeSql(type)} using ${value}`;
      return keepingViews(session, table, name, () => postgres.run(statement));
    },
    wouldChange: (table, column, type) => wouldChange(postgres, table, column, type),
    keepingViews: (table, work) => keepingViews(session, table, null, work),
    rebuilding: (table, work, keepsIndexes = true) =>
      keepingTable(session, table, work, { keepsIndexes }).then(() => {}),
  };
}

function historyTablesOn(postgres: Postgres): HistoryTables {
  return {
    defineMdblog: async () => void (await postgres.run(DEFINE_MDBLOG)),
    createMain: (current, definitions) => createMain(postgres, current, definitions),
    // A partition has its parent's columns already.
    showCurrent: async () => {},
    async indexKey(main, key) {
      const name = `rowsmith_key_${createHash('sha256').update(main.name).digest('hex').slice(0, 16)}`;
      await postgres.run(
        `create index if not exists ${name} on ${tableSql(main)} (${idents(key)}); analyze ${tableSql(main)}`,
      );
    },
  };
}
