import { DataError } from '../engine/errors.js';
import { literal } from '../engine/sql.js';
import type { Transaction } from './warehouse.js';

/** Receipts and positions: what makes a repeated attempt harmless. Both are written with the rows they describe. */

export interface Receipt {
  fingerprint: string;
  /** What the load reported, as JSON. */
  report: string;
}

const receiptOf = (runId: string, task: string): string => `run_id = ${literal(runId)} and task = ${literal(task)}`;

export async function findReceipt(transaction: Transaction, runId: string, task: string): Promise<Receipt | undefined> {
  const [receipt] = await transaction.rows<Receipt>(
    `select fingerprint, report from rowsmith.receipt where ${receiptOf(runId, task)}`,
  );
  return receipt;
}

export async function writeReceipt(
  transaction: Transaction,
  runId: string,
  task: string,
  receipt: Receipt,
): Promise<void> {
  await transaction.run(`delete from rowsmith.receipt where ${receiptOf(runId, task)}`);
  await transaction.run(`
    insert into rowsmith.receipt (run_id, task, fingerprint, report, committed_at)
    values (${literal(runId)}, ${literal(task)}, ${literal(receipt.fingerprint)}, ${literal(receipt.report)}, now())`);
}

export async function readPosition(transaction: Transaction, source: string): Promise<string | undefined> {
  const [row] = await transaction.rows<{ value: string }>(
    `select value from rowsmith.position where source = ${literal(source)}`,
  );
  return row?.value;
}

/** Compare and swap: fails, and so undoes the transaction, if another run has moved the position since it was read. */
export async function movePosition(
  transaction: Transaction,
  source: string,
  from: string | undefined,
  to: string | undefined,
): Promise<void> {
  if ((await readPosition(transaction, source)) !== from) {
    throw new DataError(`another run has loaded from ${source} since this one began`, {
      hint: 'This batch was not written. Run one at a time; the next run goes on from where the other stopped.',
    });
  }
  if (to === undefined || to === from) return;
  await transaction.run(`delete from rowsmith.position where source = ${literal(source)}`);
  await transaction.run(`
    insert into rowsmith.position (source, value, committed_at)
    values (${literal(source)}, ${literal(to)}, now())`);
}
