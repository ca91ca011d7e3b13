import { countRows, hasRows } from '../../engine/duckdb/session.js';
import { namesOf } from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { describeOwner } from '../../support/owner.js';
import { currentScope, warn } from '../../support/scope.js';
import type { TableName } from '../interface.js';
import { tableLabel, tableSql } from '../interface.js';
import { forgetAppendedFiles } from '../metadata/appended-files.js';
import { readOwners } from '../metadata/owners.js';
import type { Position } from '../metadata/positions.js';
import { deletePosition, forgetOtherPositions, readPositions, tablesFilledBy } from '../metadata/positions.js';
import { findReceipt, writeReceipt } from '../metadata/receipts.js';
import type { Transaction } from '../transaction.js';
import { MAX_MISSING } from './history/events.js';
import type { Rows } from './prepare-rows.js';
import { comparable } from './stored-rows.js';

/** The checks that keep a load without history from losing or doubling rows. `--force` goes past each. */

/** A source that reads from its beginning, since it has no position. */
export interface FreshStart {
  source: string;
  /** Whether a position is one of the same project's, whose rows are expected beside its own. */
  isKnown(position: Position): boolean;
}

export interface EmptyFile {
  label: string;
  /** It lacked even a header, as a failed export does, beside others that gave rows. */
  isCut?: boolean;
}

export interface Circumstances {
  runId?: string;
  force?: boolean;
  freshStart?: FreshStart;
  /** The files behind the rows that were empty. */
  emptyFiles?: readonly EmptyFile[];
}

/** Whether this load is the one that rebuilds the table in its run. Later loads of that run add to it. */
export async function claimRebuild(transaction: Transaction, table: TableName, runId = ''): Promise<boolean> {
  const task = `rebuild of ${folded(tableLabel(table))}`;
  if (await findReceipt(transaction, runId, task)) return false;
  await writeReceipt(transaction, runId, task, { fingerprint: '', report: '{}' });
  await forgetAppendedFiles(transaction, table);
  await forgetOtherPositions(transaction, tableLabel(table), runId);
  return true;
}

export async function refuseEmptying(
  transaction: Transaction,
  table: TableName,
  rows: Rows,
  { emptyFiles = [] }: Circumstances,
): Promise<void> {
  const labels = emptyFiles.filter(({ isCut = false }) => isCut === rows.rows > 0).map(({ label }) => label);
  if (labels.length === 0) return;
  const stored = await countRows(`select 1 from ${tableSql(table)}`, transaction);
  if (stored <= rows.rows) return;
  if (rows.rows > 0)
    throw new DataError(
      `${someOf(labels)} has no bytes, and ${tableLabel(table)} would go from ${counted(stored, 'row')} to ${rows.rows}`,
      { hint: 'Nothing was changed. Export it again; if it should be empty, remove it or run with --force.' },
    );
  throw new DataError(
    `${someOf(labels)} has no rows, and would empty ${tableLabel(table)}, which has ${counted(stored, 'row')}`,
    {
      hint: 'Nothing was changed. Check the file; if the table should be empty, run with --force.',
    },
  );
}

/** Another project's incremental source would go on from its position, and never give the replaced rows again. */
export async function claimReplacement(transaction: Transaction, table: TableName, force = false): Promise<void> {
  const [label, { owner }] = [tableLabel(table), currentScope()];
  for (const rival of owner ? await readOwners(transaction, 'load', label) : []) {
    if (owner?.isSameProject(rival)) continue;
    for (const position of await readPositions(transaction)) {
      const isTheirs =
        position.id.startsWith(`${rival.project}/`) && !owner?.isSameProject({ ...rival, home: position.home });
      if (!isTheirs || !tablesFilledBy(position).map(folded).includes(folded(label))) continue;
      if (!force)
        throw new DataError(
          `${label} is filled by ${describeOwner(rival)}, which would not load the replaced rows again`,
          {
            hint: 'Nothing was changed. Use another table, or mode append or merge. With --force, that source starts from its beginning.',
          },
        );
      await deletePosition(transaction, position.id);
    }
  }
}

/** A file may be cut short, but a database's list of its keys is not, so a small table may lose a few rows. */
export const mirrorMayLose = (total: number): number => Math.max(total * MAX_MISSING, 4);

/** A table that was appended to or merged into may hold rows that the source no longer has. A mirror's may go. */
export async function refuseLosingRows(
  transaction: Transaction,
  table: TableName,
  rows: Rows,
  isMirror: boolean,
): Promise<void> {
  const sides = await comparable(transaction, table, rows, rows.key.length > 0 ? rows.key : namesOf(rows.columns));
  const except = rows.key.length > 0 ? 'except' : 'except all';
  const lost = await countRows(
    sides ? `${sides.stored} ${except} ${sides.incoming}` : `select 1 from ${tableSql(table)}`,
    transaction,
  );
  if (lost === 0) return;
  const total = await countRows(`select 1 from ${tableSql(table)}`, transaction);
  if (isMirror && rows.rows > 0 && lost <= mirrorMayLose(total)) return;
  throw new DataError(
    `rebuilding ${tableLabel(table)} would drop ${counted(lost, 'row')} that the source does not give now`,
    {
      hint: 'Nothing was changed. If they should go, or this run makes them in another form, add --force.',
    },
  );
}

/** A source without a position gives everything, some of which a filled table may have already. */
export async function refuseDoubling(
  transaction: Transaction,
  table: TableName,
  rows: Rows,
  { source, isKnown }: FreshStart,
): Promise<void> {
  const label = tableLabel(table);
  if (rows.rows === 0 || !(await hasRows(`select 1 from ${tableSql(table)}`, transaction))) return;
  const sides = await comparable(transaction, table, rows, namesOf(rows.columns));
  const doubled = sides ? await countRows(`${sides.incoming} intersect ${sides.stored}`, transaction) : 0;
  if (doubled > 0) {
    throw new DataError(
      `${source} has no position, and would append ${counted(doubled, 'row')} that ${label} has already`,
      {
        hint: `Nothing was changed. Give it a position that rowsmith state lists, with: rowsmith state move POSITION --to ${source}. Or rebuild the table with --full-refresh, or append anyway with --force.`,
      },
    );
  }
  const fillers = (await readPositions(transaction)).filter(isKnown);
  if (!fillers.flatMap(tablesFilledBy).map(folded).includes(folded(label)))
    warn(`${source} has no position, so all its rows are appended to ${label}, which has rows already`);
}
