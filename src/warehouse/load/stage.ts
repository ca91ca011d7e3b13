import { hasRows } from '../../engine/duckdb/session.js';
import { allKeysOf, namesOf, type Relation } from '../../engine/frame/relation.js';
import { idents, literal } from '../../sql/quote.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { currentScope } from '../../support/scope.js';
import type { NestingRules } from '../../transform/nested/normalized-layout.js';
import { type TableName, type TableReport, tableLabel } from '../interface.js';
import { forgetAppendedFiles } from '../metadata/appended-files.js';
import { withoutErased } from '../metadata/erased-keys.js';
import { noteLoad } from '../metadata/owners.js';
import type { Transaction } from '../transaction.js';
import type { HistoryOptions } from './history/load.js';
import { intervalOf, refuseEmptyingInterval, refuseStrayRows } from './interval.js';
import { type Deletes, markDeleted, netChanges, withMarksHidden } from './merge-deletes.js';
import type { LoadMode } from './modes.js';
import { type Rows, shapeRows } from './prepare-rows.js';
import { applyPlain } from './replace-append-merge.js';
import { usableReplacement } from './replace-files.js';
import type { Circumstances } from './safety-stops.js';

export interface LoadOptions extends HistoryOptions, Circumstances {
  /** A condition for the rows that stand for a delete. */
  deleteWhen?: string;
  mode?: LoadMode;
  key?: readonly string[];
  /** Rebuilds the table from these rows alone, with their columns and types. History is never dropped. */
  fullRefresh?: boolean;
  normalize?: NestingRules;
  timeColumn?: string;
}

/** Rows that are prepared in the scratch database. Only `apply` needs the warehouse. */
export interface StagedLoad {
  /** Whether applying it twice gives the same table as applying it once. */
  isRepeatable: boolean;
  /** Set if it adds its rows to whatever the table has. */
  append?: { table: TableName; rows: Rows };
  apply(transaction: Transaction): Promise<TableReport[]>;
}

export function chooseMode(input: Relation, options: LoadOptions, table: string): LoadMode {
  const { extent, key, columns } = input;
  const hasKey = (options.key ?? key).length > 0;
  const usual = { snapshot: 'replace', delta: hasKey ? 'merge' : 'append', changes: 'history' } as const;
  const deletes = options.missing === 'delete';
  const mode = options.mode ?? (deletes && hasKey ? 'merge' : usual[extent]);
  if (extent === 'changes' && mode !== 'history' && mode !== 'merge') {
    throw new ConfigError(`changes cannot be loaded into ${table} with mode ${mode}`, {
      hint: 'Use mode merge for the current rows, or history for every version too.',
    });
  }
  if ((mode === 'replace' || mode === 'interval') && extent !== 'snapshot') {
    throw new ConfigError(`replacing ${table} with only the new rows would lose the old ones`, {
      hint: 'Use mode merge or append.',
    });
  }
  // A batch of nothing but truncates has no columns.
  const lacksKey = !hasKey && (extent !== 'changes' || columns.length > 0);
  if (mode === 'merge' && lacksKey)
    throw new ConfigError(`merging into ${table} needs a key`, { hint: 'Name its columns with key.' });
  if ((deletes || options.deleteWhen) && mode !== 'merge' && mode !== 'replace')
    throw new ConfigError(
      `${deletes ? 'missing: delete' : 'delete_when'} needs mode merge and a key, and the mode is ${mode}`,
    );
  if (deletes && extent !== 'snapshot' && !allKeysOf(input, options.key))
    throw new ConfigError(`missing: delete needs everything that the source has, and ${table} gets only what is new`, {
      hint: 'Read the source whole, mirror its tables with their own keys, or mark its deleted rows with delete_when.',
    });
  if (mode === 'history' && lacksKey)
    throw new ConfigError(`the history of ${table} needs a key`, { hint: 'Name its columns with key.' });
  const missing = deletes || (mode === 'merge' && options.missing === 'keep') ? undefined : options.missing;
  const { updatedAt, origin, mappings, keepHistory, timeColumn } = options;
  if (timeColumn && mode !== 'interval')
    throw new ConfigError(`time_column needs mode interval, and the mode is ${mode}`);
  const [stray] =
    Object.entries({ missing, updated_at: updatedAt, origin, mappings, keep_history: keepHistory }).find(
      ([, set]) => set,
    ) ?? [];
  if (stray && mode !== 'history') throw new ConfigError(`${stray} needs mode history, and the mode is ${mode}`);
  return mode;
}

export async function stageLoad(given: Relation, table: TableName, options: LoadOptions): Promise<StagedLoad> {
  const mode = chooseMode(given, options, tableLabel(table));
  if (given.completeAt !== undefined) return stageComplete(given, given.completeAt, table, { ...options, mode });
  const [input, deletes] = await withDeletes(given, mode, options);
  const replaces = await usableReplacement(input, mode, tableLabel(table), options.force);
  const shaped = await shapeRows(input, {
    key: options.key ?? (mode === 'merge' || mode === 'history' ? input.key : []),
    normalize: options.normalize,
    wanted: [options.updatedAt, options.timeColumn].filter((name) => name !== undefined),
    keepsHistory: mode === 'history',
    updatedAt: options.updatedAt,
    mayStayInFiles: !replaces && (mode === 'replace' || mode === 'append'),
  });
  const rows = withMarksHidden(shaped, deletes);
  const owned = async (transaction: Transaction, applying: Promise<TableReport[]>): Promise<TableReport[]> => {
    const reports = await applying;
    for (const { table: name, parent, effect } of reports)
      if (effect !== 'not created') await noteLoad(transaction, name, parent ? [] : rows.key);
    return reports;
  };
  if (mode === 'history') {
    const { stageHistory } = await import('./history/load.js');
    const addVersions = await stageHistory(rows, table, { ...options, replaces });
    return { isRepeatable: true, apply: (transaction) => owned(transaction, addVersions(transaction)) };
  }
  const interval = mode === 'interval' ? intervalOf(options.timeColumn, currentScope().vars) : undefined;
  if (interval) await refuseStrayRows(rows, interval);
  const request = { ...options, mode: mode === 'interval' ? 'append' : mode, interval, replaces, deletes } as const;
  return {
    isRepeatable: mode !== 'append',
    append: mode === 'append' ? { table, rows } : undefined,
    async apply(transaction) {
      if (mode === 'replace') await forgetAppendedFiles(transaction, table);
      if (interval && !options.force) await refuseEmptyingInterval(transaction, table, rows, interval, options);
      const kept = await withoutErased(transaction, table, rows);
      return owned(transaction, applyPlain(transaction, table, kept, request));
    },
  };
}

/** The input with its deletes marked, for a load without history. */
async function withDeletes(input: Relation, mode: LoadMode, options: LoadOptions): Promise<[Relation, Deletes]> {
  const { deleteWhen, key = input.key, normalize, rejects } = options;
  const allKeys = mode === 'merge' && options.missing !== 'keep' ? allKeysOf(input, key) : undefined;
  const missing = mode === 'merge' && options.missing === 'delete' && !allKeys;
  if (missing && rejects)
    throw new DataError(`missing: delete would delete the ${counted(rejects, 'rejected record')} as well`, {
      hint: 'Mend them, or load this input without it.',
    });
  const [net, deletes] =
    mode === 'merge' && input.extent === 'changes'
      ? await netChanges(input, key, Boolean(normalize))
      : [input, { missing, allKeys }];
  return deleteWhen && input.columns.length > 0 ? markDeleted(net, deletes, deleteWhen) : [net, deletes];
}

/** Stages changes that hold every row that the source had at an instant. Any other record is then deleted. */
async function stageComplete(input: Relation, at: string, table: TableName, options: LoadOptions): Promise<StagedLoad> {
  const isListed = `__op = 'upsert' and __at = cast(${literal(at)} as timestamptz)`;
  const part = { ...input, completeAt: undefined, table: undefined, rows: undefined };
  const changes = { ...part, sql: `select * from (${input.sql}) where not (${isListed})` };
  const sql = `select ${idents(namesOf(input.columns))} from (${input.sql}) where ${isListed}`;
  // A feed cannot be mended and read again, so a record whose row was rejected closes too.
  const closing = { ...options, missing: 'close', force: true, rejects: 0, startedAt: at } as const;
  if (options.mode === 'merge')
    return stageLoad({ ...part, sql, extent: 'snapshot' }, table, { ...closing, missing: 'delete' });
  const { withOffers } = await import('./history/unsent-values.js');
  const loads = [
    ...((await hasRows(changes.sql)) ? [await stageLoad(await withOffers(changes, sql), table, options)] : []),
    await stageLoad({ ...part, sql, extent: 'snapshot' }, table, closing),
  ];
  return {
    isRepeatable: true,
    async apply(transaction) {
      const reports: TableReport[] = [];
      for (const load of loads) reports.push(...(await load.apply(transaction)));
      return reports;
    },
  };
}
