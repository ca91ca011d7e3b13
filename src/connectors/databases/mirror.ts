import pLimit from 'p-limit';
import { engine, hasRows } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import { project } from '../../engine/frame/operations.js';
import { type Column, materialize, namesOf, type Relation, type StoredRelation } from '../../engine/frame/relation.js';
import { ident } from '../../sql/quote.js';
import { ConfigError, DataError, QueryError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { distinctNames } from '../../support/names.js';
import { adjustScope, currentScope, warn } from '../../support/scope.js';
import type { CatalogTable } from './catalog.js';
import type { BaseSqlClient } from './client.js';
import { readNewRows } from './cursor.js';
import { type CursorState, endangers, inspectCursor, probeSql } from './cursor-limit.js';
import type { Position } from './cursor-position.js';
import type { Census, Driver, OpenTransaction } from './driver.js';
import { keyListOf, listedHashes } from './key-list.js';
import { differences, hashesOf, keyHash, listOfHashes, sketchOf } from './key-sketch.js';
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
  /** Of all its rows, where the source can make one. */
  fingerprint?: string;
  /** A sketch of its keys. */
  keys?: string;
  /** Or a list of them, if its rows may not come twice, as they would when a sketch fails. */
  keyList?: string;
}

/** By `idOf` the table. */
export type MirrorPosition = Record<string, TablePosition>;

export interface MirrorRequest {
  tables: readonly CatalogTable[];
  cursor: string | undefined;
  position: MirrorPosition;
  /** Whether a row with a key may come twice. */
  mayRepeat: boolean;
  /** Go on even if a row that came in below the cursor could be missed. */
  force: boolean;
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

/** All of a table's keys: as read apart, or those of the rows themselves. Undefined if none has gone. */
type Keys = Relation | 'own' | undefined;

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
    let keys: Keys;
    if (plan.cursor && !plan.state && (changed.length === 0 || (await isUnchanged(plan)))) relation = unchanged(next);
    else if (plan.cursor) {
      const state = plan.state ?? (await inspect(plan));
      // If it changed only while others were waited for, transactions that have ended since may be missing from it.
      const late = plan.state
        ? []
        : [{ id: UNLISTED, hasWritten: true }, ...((await driver.openTransactions?.([])) ?? [])];
      [relation, keys] = await readChanged(client, plan, state, [...open, ...late], request);
    } else {
      relation = await driver.read(`select * from ${source}${request.isPreview ? ' limit 10000' : ''}`);
      keys = table.key.length > 0 ? 'own' : undefined;
    }
    const key = keyIn(relation, table);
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
      allKeys: key.length > 0 ? { key, listed: keys && { sql: keys.sql, columns: keys.columns } } : undefined,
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
  const outer = currentScope();
  return adjustScope({ warn: (message) => outer.warn(`${name}: ${message}`) }, work).catch((error: unknown) => {
    const Kind = [DataError, QueryError].find((kind) => error instanceof kind);
    const { message, hint, cause } = error as DataError;
    throw Kind ? new Kind(`${name}: ${message}`, { hint, cause }) : error;
  });
}

function keyIn({ columns }: Relation, table: CatalogTable): string[] {
  const names = distinctNames(table.columns.map(({ name }) => name));
  return table.key.map((name) => findColumn(columns, names.get(name) ?? name)?.name ?? name);
}

/** A table's new rows, with those that came in below the cursor. Only its keys show these, and the deleted ones. */
async function readChanged(
  client: BaseSqlClient,
  plan: Plan,
  state: CursorState,
  open: readonly OpenTransaction[],
  { mayRepeat, force }: MirrorRequest,
): Promise<[Relation, Keys]> {
  const driver = client.driver as Driver;
  const { table, source, next } = plan;
  const before = { ...next };
  const read = await readNewRows(client, state, open, { hasKey: mayRepeat });
  const fresh = await materialize(read.relation);
  const key = keyIn(fresh, table);
  next.cursor = read.position ?? next.cursor;
  next.types = fresh.columns.map(({ name, type, untyped }) => ({ name, type, untyped }));
  const { rows = await countOf(driver, source), fingerprint } = await censusOf(driver, plan);
  Object.assign(next, { rows, fingerprint });
  const remember = async (all: Relation, names: readonly string[]): Promise<void> => {
    next.keyList = mayRepeat ? undefined : await keyListOf(all, names, rows);
    next.keys = next.keyList ? undefined : await sketchOf(hashesOf(all, names), rows, !mayRepeat);
  };
  if (rows === fresh.rows) {
    await remember(fresh, key);
    return [fresh, 'own'];
  }

  const listed = table.key.map((name) => `source.${driver.dialect.ident(name)}`);
  const keys = await materialize(await driver.read(`select ${listed.join(', ')} from ${source}`));
  await remember(keys, namesOf(keys.columns));
  const found = before.keyList
    ? await compareByList(before.keyList, keys, hashesOf(fresh, key))
    : await compareBySketch(before, hashesOf(keys, namesOf(keys.columns)), rows, fresh, key, !mayRepeat);
  if (found && !found.late) return [fresh, found.hasGone ? keys : undefined];
  if (!found && !mayRepeat) {
    const doubt = 'too many keys have changed to tell whether a row came in below the cursor';
    if (!force)
      throw new DataError(doubt, {
        hint: 'Nothing was loaded. Run once with --force to go on without such rows. A load with mode merge or history never misses them.',
      });
    warn(`${doubt}; such a row is not appended`);
    return [fresh, keys];
  }
  const whole: Relation = { ...(await driver.read(`select * from ${source}`)), extent: 'delta' };
  if (!found) return [whole, keys];
  const wanted = `${hashesOf(fresh, key)} union all ${found.late}`;
  const sql = `select * from (${whole.sql}) where ${keyHash(key)} in (${wanted})`;
  return [{ ...whole, sql, rows: undefined, table: undefined }, keys];
}

/** How a table's keys differ from the last run's. */
interface KeyChanges {
  /** A query of the hashes of those that are neither the last run's nor among the fresh rows. Unset if there are none. */
  late?: string;
  hasGone: boolean;
}

/** Undefined if the sketch cannot tell. `insists` on telling where it would be quicker to read the table whole. */
async function compareBySketch(
  before: TablePosition,
  all: string,
  rows: number,
  fresh: StoredRelation,
  key: readonly string[],
  insists: boolean,
): Promise<KeyChanges | undefined> {
  if (before.keys === undefined) return undefined;
  // The better this guess at the inserted rows, the fewer differences are left for the sketch to hold.
  const highest = `order by ${key.map((name) => `${ident('fresh', name)} desc`).join(', ')}`;
  const inserted = `select ${keyHash(key)} from (${fresh.sql}) as fresh ${highest} limit ${Math.max(0, rows - (before.rows ?? 0))}`;
  const besides = (guess: string): Promise<bigint[] | undefined> =>
    differences(before.keys as string, `from (${all}) where hash not in (${guess})`);
  // New keys that are random, or that came with deletes, are not just the highest.
  let changed = (await besides(inserted)) ?? (await besides(hashesOf(fresh, key)));
  // Among many updates, only the sketch itself can say which of the fresh rows are new.
  if (insists) changed ??= await differences(before.keys, all, hashesOf(fresh, key));
  if (!changed?.length) return changed && { hasGone: false };
  const present = await engine.rows<{ hash: string; isFresh: boolean }>(`
    select hash::varchar as hash, hash in (${hashesOf(fresh, key)}) as "isFresh"
    from (${listOfHashes(changed)}) where hash in (${all})`);
  const late = present.filter(({ isFresh }) => !isFresh).map(({ hash }) => hash);
  return { late: late.length > 0 ? listOfHashes(late) : undefined, hasGone: present.length < changed.length };
}

/** Undefined if the keys are no longer spelled as they were listed. */
async function compareByList(list: string, keys: Relation, fresh: string): Promise<KeyChanges | undefined> {
  const names = namesOf(keys.columns);
  const earlier = await listedHashes(list, keys, names);
  if (earlier === undefined) return undefined;
  const all = hashesOf(keys, names);
  const late = `from (${all} except ${earlier} except ${fresh})`;
  return { late: (await hasRows(late)) ? late : undefined, hasGone: await hasRows(`${earlier} except ${all}`) };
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

const censusOf = async ({ census }: Driver, { table, sql }: Plan): Promise<Census> =>
  table.isOptional || !census ? {} : census(sql);
