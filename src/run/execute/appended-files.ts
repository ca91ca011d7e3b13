import { DataError } from '../../support/errors.js';
import { someOf } from '../../support/messages.js';
import type { TableReport } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import type { StagedLoad } from '../../warehouse/load/stage.js';
import { AppendedFiles } from '../../warehouse/metadata/appended-files.js';
import type { Transaction } from '../../warehouse/transaction.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { reach, stepNamed, stepsBehind } from '../graph/pipeline.js';
import type { ReadFile, RunContext } from '../graph/run-context.js';
import { hashOf, mentionedVars } from '../state/fingerprint.js';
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
  const reads = [...feeding].flatMap((name) => (readFiles[name]?.length ? [readFiles[name]] : []));
  if (reads.length === 0) return load.apply(transaction);

  const behind = stepsBehind(pipeline, step.name);
  const vars = await shapingVars(pipeline, behind);
  const idOf = (file: ReadFile): string => hashOf([file.hash, vars]);
  const files = reads.flat();
  const ledger = await AppendedFiles.open(transaction, append.table, files.map(idOf));
  const isOld = (file: ReadFile): boolean => ledger.has(idOf(file));
  const old = files.filter(isOld);
  if (old.length > 0 && append.rows > 0 && !force && !fullRefresh) {
    const [table, names] = [tableLabel(append.table), someOf(old.map(({ label }) => label))];
    // Where the files alone make the rows, they are there even if they differ, as by the time of the run.
    const isMadeOfFiles = behind.every(
      ({ name, action }) => name in readFiles || (action.role === 'compute' && action.lazy && !action.reads?.length),
    );
    const isSure = isMadeOfFiles && ledger.isIntact && (old.length === files.length || reads.length === 1);
    const doubled = isSure ? append.rows : await append.countStored(transaction);
    if (old.length === files.length && doubled === append.rows) {
      log.info(`${names} has been appended to ${table} before, and is left out; --force appends it again`);
      return [{ table, rows: 0, effect: 'already appended' }];
    }
    // A file that is only looked up in is the same each time, and a few equal rows do not show it to be doubled.
    const telling = reads.filter((read) => read.some(isOld)).map((read) => (read.every(isOld) ? read[0]?.rows : 1));
    if (doubled > 0 && (old.length === files.length || telling.some((rows = 1) => doubled >= rows)))
      throw new DataError(`${names} has been appended to ${table} before, so its rows would be doubled`, {
        hint: 'Nothing was changed. Move it away, or read with only_new: true and run once with --full-refresh. If it is meant, add --force.',
      });
  }
  const reports = await load.apply(transaction);
  await ledger.add();
  return reports;
}
