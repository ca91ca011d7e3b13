import { DataError } from '../../support/errors.js';
import type { TableReport } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import type { StagedLoad } from '../../warehouse/load/stage.js';
import type { Comparison } from '../../warehouse/load/stored-rows.js';
import { AppendedFiles } from '../../warehouse/metadata/appended-files.js';
import type { Transaction } from '../../warehouse/transaction.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { reach, stepNamed, stepsBehind } from '../graph/pipeline.js';
import type { RunContext } from '../graph/run-context.js';
import { hashOf, mentionedVars } from '../state/fingerprint.js';
import { findDoubling } from './doubled-files.js';
import type { Attempt } from './task-attempt.js';

/** A step never appends the same file twice, unless `--force` says that it is meant. */

/** The rows of these come from elsewhere. A file only says what to ask for, which may be the same every day. */
const isSource = ({ traits, forEach }: Step): boolean =>
  traits?.origin === 'api' || traits?.origin === 'database' || forEach !== undefined;

/** The vars by which the same file may give other rows. One that only chooses a file's name is not among them. */
async function shapingVars(pipeline: Pipeline, steps: readonly Step[]): Promise<unknown[]> {
  const names = new Set<string>();
  for (const step of steps.filter(({ traits }) => traits?.origin !== 'files'))
    for (const name of [...step.interpolatedVars, ...(await mentionedVars(step, pipeline.vars))]) names.add(name);
  return [...names].sort().map((name) => [name, pipeline.vars[name]]);
}

/** Applies a load, unless it would append files that this step has appended before. */
export async function applyOnce(
  { job: { pipeline }, readFiles }: Attempt,
  step: Step,
  load: StagedLoad,
  transaction: Transaction,
  { force, fullRefresh, log }: RunContext,
): Promise<TableReport[]> {
  const { append } = load;
  if (!append) return load.apply(transaction);
  const feeding = reach([step.name], (name) => {
    const other = stepNamed(pipeline, name);
    return isSource(other) ? [] : other.from.map((input) => input.step);
  });
  const readers = [...feeding].filter((name) => readFiles[name]?.length);
  if (readers.length === 0) return load.apply(transaction);

  const behind = stepsBehind(pipeline, step.name);
  const vars = await shapingVars(pipeline, behind);
  const reads = readers.map((name) =>
    (readFiles[name] ?? []).map((file) => ({ ...file, variant: hashOf([file.variant, vars]) })),
  );
  const ledger = await AppendedFiles.open(transaction, append.table, reads.flat());
  if (ledger.tableRows > 0 && append.rows > 0 && !force && !fullRefresh) {
    const isMadeOfFiles = behind.every(
      ({ name, action }) => name in readFiles || (action.role === 'compute' && action.lazy && !action.reads?.length),
    );
    const counts = new Map<string, number | undefined>();
    const countStored = async (comparison: Comparison = {}): Promise<number | undefined> => {
      const key = JSON.stringify(comparison);
      if (!counts.has(key)) counts.set(key, await append.countStored(transaction, comparison));
      return counts.get(key);
    };
    const hasVars = vars.length > 0;
    const doubling = await findDoubling(reads, { ...append, isMadeOfFiles, hasVars, countStored }, ledger);
    const table = tableLabel(append.table);
    if (doubling?.isWhole) {
      log.info(`${doubling.subject} has been appended to ${table} before, and is left out; --force appends it again`);
      return [{ table, rows: 0, effect: 'already appended' }];
    }
    if (doubling)
      throw new DataError(`${doubling.subject} has been appended to ${table} before, so its rows would be doubled`, {
        hint: 'Nothing was changed. Move it away, or read with only_new: true and a file_column, and run once with --full-refresh. If it is meant, add --force.',
      });
  }
  const reports = await load.apply(transaction);
  await ledger.add(append.rows);
  return reports;
}
