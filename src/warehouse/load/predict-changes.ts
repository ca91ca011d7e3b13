import { engine, scratchTable } from '../../engine/duckdb/session.js';
import { matchColumns } from '../../engine/frame/match-columns.js';
import type { Column, Relation } from '../../engine/frame/relation.js';
import { INSTANT, TEXT, wideningCandidates } from '../../engine/types/rules.js';
import { ident } from '../../sql/quote.js';
import { type TableName, tableLabel, type Warehouse } from '../interface.js';
import { MissingTableError } from '../metadata/managed-tables.js';
import { normalizedChildren } from './child-tables.js';
import type { LoadMode } from './modes.js';
import { columnFor, SYSTEM_COLUMNS, shapeRows } from './prepare-rows.js';
import { chooseMode, type LoadOptions } from './stage.js';

/** What a load would do, worked out without writing. */

export interface TableForecast {
  table: TableName;
  /** Unset if the mode depends on an input that is not known at plan time. */
  mode?: LoadMode;
  /** Undefined if the columns depend on rows that the plan does not read. */
  columns: readonly Column[] | undefined;
  /** The load also fills child tables, whose names are not known yet. */
  hasUnseenChildren?: boolean;
}

export interface TableChange {
  table: string;
  effect: 'create' | 'load' | 'refresh' | LoadMode;
  added: string[];
  /** The narrowest type that could do; the stored values may call for a wider one. */
  widened: { column: string; from: string; to: string }[];
  hasUnseenChildren: boolean;
}

const SYSTEM_TYPES: Record<string, string> = { __id: 'BIGINT', __start: INSTANT, __end: INSTANT, __current: 'BOOLEAN' };

export async function forecastLoad(
  input: Relation,
  table: TableName,
  options: LoadOptions,
  hasRows: boolean,
): Promise<TableForecast[]> {
  const mode = chooseMode(input, options, tableLabel(table));
  const system = SYSTEM_COLUMNS.map((name): Column => ({ name, type: SYSTEM_TYPES[name] ?? TEXT, origins: [] }));
  const own = mode === 'history' ? system : [];
  const key = options.key ?? (mode === 'merge' || mode === 'history' ? input.key : []);
  if (!options.normalize) {
    for (const name of input.columns.length > 0 ? key : []) columnFor(input, name);
    const columns = input.columns.map((column) =>
      /^STRUCT|^MAP|\]$/.test(column.type) ? { ...column, type: 'JSON' } : column,
    );
    return [{ table, mode, columns: [...own, ...columns], hasUnseenChildren: Boolean(options.mappings) }];
  }
  if (!hasRows) return [{ table, mode, columns: undefined, hasUnseenChildren: true }];

  const rows = await shapeRows(input, { key, normalize: options.normalize, keepsHistory: mode === 'history' });
  // A load without a key gives its children a row number, or an id if that tells the rows apart.
  const pointers =
    rows.key.length > 0 ? rows.key : rows.columns.filter(({ name }) => name === 'id').map(({ name }) => name);
  const fields = pointers.map((name) => ({ ...columnFor(rows, name), sql: ident(name) }));
  const keep = async (sql: string): Promise<string> => (await scratchTable(sql)).table;
  const children = await normalizedChildren({ scratch: { ...engine, keep } }, rows, fields, ['__place']);
  const traced = (column: Column): Column => {
    const [first, ...path] = column.cutFrom ?? [];
    const whole = input.columns.find(({ name, spelling }) => (spelling ?? name) === first);
    const pointer = fields.find(({ name }) => column.name === `__root__${name}`);
    if (pointer) return { ...column, origins: traced(pointer).origins };
    return whole ? { ...column, origins: whole.origins?.map((origin) => ({ ...origin, path })) } : column;
  };
  return [
    { table, mode, columns: [...own, ...rows.columns.map(traced)] },
    ...children.map(({ id, columns }) => ({
      table: { ...table, name: `${table.name}__${id}` },
      mode,
      columns: [...own, ...columns.map(traced)],
    })),
  ];
}

/** A table's columns as they stand; undefined if there is no such table. */
export async function storedColumns(warehouse: Warehouse, table: TableName): Promise<readonly Column[] | undefined> {
  const empty = async ([relation]: Relation[]): Promise<Relation> => ({
    ...(relation as Relation),
    sql: `select * from (${relation?.sql}) limit 0`,
    rows: undefined,
    table: undefined,
  });
  try {
    return (await warehouse.query([table], empty, false)).columns;
  } catch (error) {
    if (error instanceof MissingTableError) return undefined;
    throw error;
  }
}

/** The table's columns after the load, and the changes that lead there. No column is narrowed or dropped. */
export function applyForecast(
  { table, mode, columns: incoming, hasUnseenChildren = false }: TableForecast,
  stored: readonly Column[] | undefined,
): { columns: readonly Column[] | undefined; change: TableChange } {
  const matches = matchColumns(incoming ?? [], stored ?? []);
  const incomingFor = new Map([...matches].map(([fresh, column]) => [column, fresh]));
  const widened: TableChange['widened'] = [];
  const kept = (stored ?? []).map((column): Column => {
    const fresh = incomingFor.get(column);
    const isSettled = !fresh || fresh.untyped || column.type === TEXT || fresh.type === column.type;
    const type = isSettled ? column.type : (wideningCandidates(column.type, fresh.type)[0] ?? TEXT);
    if (type !== column.type) widened.push({ column: column.name, from: column.type, to: type });
    return { name: column.name, type, origins: fresh?.origins, fields: fresh?.fields };
  });
  const added = (incoming ?? []).filter((column) => !matches.has(column));
  const effect = stored ? (mode ?? 'load') : 'create';
  return {
    columns: incoming && [...kept, ...added],
    change: {
      table: tableLabel(table),
      effect,
      added: stored ? added.map(({ name }) => name) : [],
      widened,
      hasUnseenChildren,
    },
  };
}
