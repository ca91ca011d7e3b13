import { literal, literals } from '../../sql/quote.js';
import type { Transaction } from '../transaction.js';

/** A receipt is written with the rows that it describes, so that a repeated attempt can tell that they are there. */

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

/** What the log says of an erasure starts with this, and is kept for good. */
export const ERASURE_NOTE = 'erased ';

/** What stands in the place of a message that may have quoted an erased row. */
export const SCRUBBED = '(removed by rowsmith erase)';

/** Removes these runs' receipts, and the log from before an instant. */
export async function forgetRuns(transaction: Transaction, runIds: readonly string[], before: string): Promise<void> {
  await transaction.run(`
    delete from rowsmith.receipt where run_id in (${literals(runIds)});
    delete from rowsmith.log
    where log_time < cast(${literal(before)} as timestamptz) and not starts_with(message, ${literal(ERASURE_NOTE)})`);
}
