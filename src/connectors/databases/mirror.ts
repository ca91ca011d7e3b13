import pLimit from 'p-limit';
import { engine } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import { project } from '../../engine/frame/operations.js';
import { type Column, materialize, namesOf, type Relation } from '../../engine/frame/relation.js';
import { ident } from '../../sql/quote.js';
import { ConfigError, DataError, QueryError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { distinctNames } from '../../support/names.js';
import { adjustScope, currentScope } from '../../support/scope.js';
import type { CatalogTable } from './catalog.js';
import type { BaseSqlClient } from './client.js';
import { readNewRows } from './cursor.js';
import { boundSql, type CursorState, endangers, inspectCursor, isComparable, probeSql } from './cursor-limit.js';
import type { Position } from './cursor-position.js';
import type { Census, Driver, OpenTransaction } from './driver.js';
import { outlastTransactions, UNLISTED } from './open-transactions.js';
import { idOf } from './table-patterns.js';

/** Reads many tables of one database, all as they were at one moment. */

/** Where one table stands. */
export interface TablePosition {
  /** The name of its output, which it keeps when another table of its name appears. */
  output: string;
  /** Its columns, their types and its key. If they change, it is read whole again. */
  layout: string;
  cursor?: Position;
  /** The types that its rows were last read with. */
  types?: Pick<Column, 'name' | 'type' | 'untyped'>[];
  /** How many rows it had. */
  rows?: number;
  /** Of the rows at and above the cursor, where the source can make one. */
  fingerprint?: string;
}

/** By `idOf` the table. */
export type MirrorPosition = Record<string, TablePosition>;

export interface MirrorRequest {
  tables: readonly CatalogTable[];
  cursor: string | undefined;
  position: MirrorPosition;
  /** Whether a row with a key may come twice. */
  mayRepeat: boolean;
  /** Only some rows of each table are wanted. */
  isPreview?: boolean;
  progress(text: string): void;
}

interface Plan {
  table: CatalogTable;
  sql: string;
  /** What follows FROM in a query of all its columns. */
  source: string;
  /** The name of its cursor; unset if it is read whole. */
  cursor?: string;
  next: TablePosition;
  state?: CursorState;
}

export async function readTables(
  client: BaseSqlClient,
  request: MirrorRequest,
): Promise<{ output: Map<string, Relation>; position: MirrorPosition }> {
  const driver = client.driver as Driver;
  const plans = plansOf(driver, request);
  const inspect = ({ source, cursor, next }: Plan): Promise<CursorState> =>
    inspectCursor(client, source, cursor as string, next.cursor && JSON.stringify(next.cursor));
  const isUnchanged = async (plan: Plan): Promise<boolean> => {
    if (plan.next.types === undefined || plan.next.fingerprint === undefined) return false;
    const { rows, fingerprint } = await censusOf(driver, plan);
    return rows === plan.next.rows && fingerprint === plan.next.fingerprint;
  };
  const output = new Map<string, Relation>();
  const position = Object.fromEntries(plans.map(({ table, next }) => [idOf(table), next]));

  const stored = plans.filter(({ table }) => !table.isOptional).map(({ sql }) => sql);
  await driver.snapshot(stored);
  const changed: Plan[] = [];
  for (const plan of plans) if (plan.cursor && !(await isUnchanged(plan))) changed.push(plan);
  let open: OpenTransaction[] = [];
  if (changed.length > 0) {
    for (const plan of changed) plan.state = await inspect(plan);
    const states = changed.map(({ state }) => state as CursorState);
    const probes = states.map((state) => probeSql(driver.dialect, state));
    open = await outlastTransactions(driver, probes, (one) => states.some((state) => endangers(state)(one)));
    await driver.snapshot(stored);
  }

  const readTable = async (plan: Plan, index: number): Promise<Relation> => {
    const { table, source, next } = plan;
    request.progress(`table ${index + 1} of ${plans.length}`);
    let relation: Relation;
    let keys: Relation | 'own' | undefined;
    if (plan.cursor && !plan.state && (changed.length === 0 || (await isUnchanged(plan)))) relation = unchanged(next);
    else if (plan.cursor) {
      const state = plan.state ?? (await inspect(plan));
      // If it changed only while others were waited for, transactions that have ended since may be missing from it.
      const late = plan.state
        ? []
        : [{ id: UNLISTED, hasWritten: true }, ...((await driver.openTransactions?.([])) ?? [])];
      [relation, keys] = await readChanged(client, plan, state, [...open, ...late], request.mayRepeat);
    } else {
      relation = await driver.read(`select * from ${source}${request.isPreview ? ' limit 10000' : ''}`);
      keys = table.key.length > 0 ? 'own' : undefined;
    }
    const names = distinctNames(table.columns.map(({ name }) => name));
    const key = table.key.map((name) => findColumn(relation.columns, names.get(name) ?? name)?.name ?? name);
    if (keys === 'own') {
      relation = await materialize(relation);
      keys = project(
        relation,
        key.map((name) => [name, name]),
      );
    }
    return {
      ...relation,
      key,
      source: { schema: table.schema, table: table.name, columns: namesOf(relation.columns) },
      allKeys: keys && { sql: keys.sql, columns: keys.columns, key },
    };
  };
  // One table is typed and stored while the next is fetched.
  const limit = pLimit(driver.kind === 'postgres' ? 2 : 1);
  let hasFailed = false;
  const reads = plans.map((plan, index) =>
    limit(async () => {
      if (hasFailed) return undefined;
      return about(plan.table, () => readTable(plan, index)).catch((error: unknown) => {
        hasFailed = true;
        throw error;
      });
    }),
  );
  await Promise.allSettled(reads);
  for (const [index, relation] of (await Promise.all(reads)).entries())
    if (relation) output.set((plans[index] as Plan).next.output, relation);
  return { output, position };
}

/** A message about a column or a value would not say whose it is. */
function about<T>({ name }: CatalogTable, work: () => Promise<T>): Promise<T> {
  const { warn } = currentScope();
  return adjustScope({ warn: (message) => warn(`${name}: ${message}`) }, work).catch((error: unknown) => {
    const Kind = [DataError, QueryError].find((kind) => error instanceof kind);
    const { message, hint, cause } = error as DataError;
    throw Kind ? new Kind(`${name}: ${message}`, { hint, cause }) : error;
  });
}

/**
 * A table's new rows, and all its keys if any may have gone. None has if it has grown by just the number of those rows.
 * If it has grown by more, some came in below the cursor, and it is read whole.
 */
async function readChanged(
  client: BaseSqlClient,
  plan: Plan,
  state: CursorState,
  open: readonly OpenTransaction[],
  mayRepeat: boolean,
): Promise<[Relation, keys: Relation | 'own' | undefined]> {
  const driver = client.driver as Driver;
  const { table, source, next } = plan;
  const before = next.rows;
  const read = await readNewRows(client, state, open, { hasKey: mayRepeat });
  const relation = await materialize(read.relation);
  next.cursor = read.position ?? next.cursor;
  next.types = relation.columns.map(({ name, type, untyped }) => ({ name, type, untyped }));
  const { rows = await countOf(driver, source), fingerprint } = await censusOf(driver, plan);
  Object.assign(next, { rows, fingerprint });

  if (rows === relation.rows && rows > 0) return [relation, 'own'];
  const expected = before === undefined ? undefined : before + relation.rows;
  if (rows === expected) return [relation, undefined];
  if (expected !== undefined && rows > expected && mayRepeat && state.last)
    return readChanged(client, plan, { ...state, saved: undefined, last: undefined }, open, mayRepeat);
  const key = table.key.map((name) => `source.${driver.dialect.ident(name)}`);
  return [relation, await materialize(await driver.read(`select ${key.join(', ')} from ${source}`))];
}

async function countOf(driver: Driver, source: string): Promise<number> {
  const { sql } = await driver.read(`select count(*) as n from ${source}`);
  return Number((await engine.rows<{ n: string }>(sql))[0]?.n);
}

function unchanged({ types = [] }: TablePosition): Relation {
  const sql = `select ${types.map(({ name, type }) => `cast(null as ${type}) as ${ident(name)}`).join(', ')} where false`;
  const columns = types.map((column) => ({ ...column, origins: [] }));
  return { sql, columns, key: [], extent: 'delta', rows: 0, isUnchanged: true };
}

function plansOf({ dialect }: Driver, { tables, cursor, position, isPreview }: MirrorRequest): Plan[] {
  if (cursor !== undefined && !tables.some(({ columns }) => findColumn(columns, cursor)))
    throw new ConfigError(`no table has the cursor "${cursor}"`, {
      hint: suggest(cursor, new Set(tables.flatMap(({ columns }) => namesOf(columns)))),
    });
  const taken = tables.flatMap((table) => position[idOf(table)]?.output ?? []);
  const requested = new Map(
    tables.map((table) => {
      const isShared = tables.some((other) => other !== table && other.name === table.name);
      const isBare = !isShared || (table.isDefault && !taken.includes(table.name));
      return [idOf(table), isBare ? table.name : `${table.schema}_${table.name}`];
    }),
  );
  const fresh = tables.map(idOf).filter((id) => !position[id]);
  const outputs = distinctNames(fresh, { clean: (id) => requested.get(id) as string, taken });
  return tables.map((table) => {
    const stored = position[idOf(table)];
    const layout = JSON.stringify([table.columns.map(Object.values), table.key]);
    // Without a key, an updated row would be added beside its earlier self.
    const column =
      cursor !== undefined && table.key.length > 0 && !isPreview ? findColumn(table.columns, cursor) : undefined;
    const output = stored?.output ?? (outputs.get(idOf(table)) as string);
    const sql = `${dialect.ident(table.schema)}.${dialect.ident(table.name)}`;
    const invisible = table.invisible.map((name) => `, ${dialect.ident(name)}`).join('');
    return {
      table,
      sql,
      source: `${invisible ? `(select *${invisible} from ${sql})` : sql} as source`,
      cursor: column?.name,
      next: column && stored?.layout === layout ? { ...stored } : { output, layout },
    };
  });
}

async function censusOf({ census, dialect }: Driver, { table, sql, next }: Plan): Promise<Census> {
  const { cursor, value, isNumber, holds } = next.cursor ?? {};
  if (table.isOptional || !census) return {};
  const column = `source.${dialect.ident(cursor ?? '')}`;
  const isBounded = value !== undefined && isComparable(holds);
  return census(sql, isBounded ? `${column} >= ${boundSql(dialect, value, isNumber)} or ${column} is null` : 'true');
}
