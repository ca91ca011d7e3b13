import { literal, literals } from '../../sql/quote.js';
import type { Reader } from '../interface.js';
import type { Transaction } from '../transaction.js';

/** The columns that each source had when it last filled a table. They commit with that load. */

const FIRST_FORMAT = 2;

export interface SourceSchema {
  step: string;
  /** The load's target: a table, or a schema. */
  target: string;
  /** The schema as JSON, in the step's own format. */
  value: string;
}

/** The schemas that were stored for these targets, newest first. */
export async function readSourceSchemas(reader: Reader, targets: readonly string[]): Promise<SourceSchema[]> {
  if (reader.format < FIRST_FORMAT || targets.length === 0) return [];
  return reader.rows<SourceSchema>(`
    select step, target, value
    from rowsmith.source_schema
    where target in (${literals(targets)})
    order by committed_at desc`);
}

export async function writeSourceSchema(
  transaction: Transaction,
  { step, target, value }: SourceSchema,
): Promise<void> {
  await deleteSourceSchemas(transaction, step, [target]);
  await transaction.run(`insert into rowsmith.source_schema values (${literals([step, target, value])}, now())`);
}

/** Returns how many there were. */
export async function deleteSourceSchemas(
  transaction: Transaction,
  step: string,
  targets: readonly string[],
): Promise<number> {
  if (targets.length === 0) return 0;
  return transaction.run(
    `delete from rowsmith.source_schema where step = ${literal(step)} and target in (${literals(targets)})`,
  );
}
