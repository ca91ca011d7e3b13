import { namesOf } from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import type { TableReport } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import type { StagedLoad } from '../../warehouse/load/stage.js';
import { type Comparison, countStoredRows, findStamps, isTime } from '../../warehouse/load/stored-rows.js';
import { AppendedFiles } from '../../warehouse/metadata/appended-files.js';
import type { Transaction } from '../../warehouse/transaction.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { reach, stepNamed, stepsBehind } from '../graph/pipeline.js';
import type { RunContext } from '../graph/run-context.js';
import { definitionOf, fileStamps, hashOf, mentionedVars, textOfStep } from '../state/fingerprint.js';
import { findDoubling } from './doubled-files.js';
import { sketchOf } from './earlier-files.js';
import type { Attempt } from './task-attempt.js';

/** A step never appends the same file twice, unless `--force` says that it is meant. */

const ADVICE = {
  same: 'Move it away. A folder that still has all its files can be read with only_new: true, after one --full-refresh.',
  grown: 'Load only its new rows, or merge it by a key.',
  reshaped:
    "The steps, or the vars or time that they use, differ now. Delete the earlier rows first, or choose each day's by a var.",
  corrected:
    'If it replaces that version, merge it by a key. To keep each version, put a var such as the day in the rows.',
};

/** In text that may be JSON, where a line break is `\n`. */
const CLOCK = /(\b|\\[nt])((now|today|age|transaction_timestamp)\s*\(|(get_)?current_(date|time|local)|localtime)/i;

/** The rows of these come from elsewhere. A file only says what to ask for, which may be the same every day. */
const isSource = ({ traits, forEach }: Step): boolean =>
  traits?.origin === 'api' || traits?.origin === 'database' || forEach !== undefined;

const takesOnlyInputs = ({ action }: Step): boolean =>
  action.role === 'compute' && Boolean(action.lazy) && !action.reads?.length && !action.opensFiles;

/** The vars by which the same file may give other rows. One that only chooses a file's name is not among them. */
async function shapingVars(pipeline: Pipeline, steps: readonly Step[]): Promise<unknown[]> {
  const names = new Set<string>();
  for (const step of steps.filter(({ traits }) => traits?.origin !== 'files'))
    for (const name of [...step.interpolatedVars, ...(await mentionedVars(step, pipeline.vars))]) names.add(name);
  return [...names].sort().map((name) => [name, pipeline.vars[name]]);
}

/** Of what the steps do with a file, whichever that is. */
async function hashOfSteps(steps: readonly Step[]): Promise<string> {
  const definitions: unknown[] = [];
  for (const { kind, options, action } of steps)
    definitions.push(
      kind === 'read' ? { ...(options as object), read: null } : [options, action.code, await fileStamps(action)],
    );
  return hashOf(definitionOf(definitions));
}

/** Applies a load, unless it would append files that this step has appended before. */
export async function applyOnce(
  { job: { pipeline }, readFiles }: Attempt,
  step: Step,
  load: StagedLoad,
  transaction: Transaction,
  { force, fullRefresh, log, startedAt }: RunContext,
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
  const stepsHash = await hashOfSteps(behind);
  const { table, rows } = append;
  const ledger = await AppendedFiles.open(transaction, table, reads.flat());
  if (ledger.tableRows > 0 && rows.rows > 0 && !force && !fullRefresh) {
    const isMadeOfFiles = behind.every((other) => other.name in readFiles || takesOnlyInputs(other));
    const counts = new Map<string, number | undefined>();
    const countStored = async (comparison: Comparison): Promise<number | undefined> => {
      const key = JSON.stringify(comparison);
      if (!counts.has(key)) counts.set(key, await countStoredRows(transaction, table, rows, comparison));
      return counts.get(key);
    };
    let found: Promise<string[]> | undefined;
    const stamps = (): Promise<string[]> => {
      // A date from a table or a var is data, even if it is today's.
      found ??= findStamps(rows, startedAt, isMadeOfFiles && vars.length === 0);
      return found;
    };
    const generatedIds = namesOf(rows.columns.filter(({ type }) => isMadeOfFiles && type === 'UUID')).map(folded);
    const doubling = await findDoubling(
      reads,
      {
        rows: rows.rows,
        columns: namesOf(rows.columns.filter(({ absent }) => !absent)).map(folded),
        timeColumns: namesOf(rows.columns.filter(isTime)).map(folded),
        isMadeOfFiles,
        stepsHash,
        readsClock: (await Promise.all(behind.map(textOfStep))).some((text) => CLOCK.test(text)),
        findStamps: async () => [...(await stamps()), ...generatedIds],
        countStored,
      },
      ledger,
    );
    if (doubling) {
      const finding = `${doubling.subject} has been appended to ${tableLabel(table)} before`;
      if (doubling.kind !== 'whole')
        throw new DataError(`${finding}, so its rows would be doubled`, {
          hint: `Nothing was changed. ${ADVICE[doubling.kind]} If all its rows are new, add --force.`,
        });
      // Under another name, or with the time of the run, it may have been meant as a new snapshot.
      const isCopy = reads
        .flat()
        .some((file) => ledger.like(file).some(({ hash, name }) => hash === file.hash && name !== file.name));
      const say = isCopy || (await stamps()).length > 0 ? log.warn : log.info;
      say(`${finding}, and is left out; --force appends it again`);
      return [{ table: tableLabel(table), rows: 0, effect: 'already appended' }];
    }
  }
  const reports = await load.apply(transaction);
  await ledger.add(reads.flat().map((file) => ({ ...file, loadRows: rows.rows, stepsHash, sketch: sketchOf(file) })));
  return reports;
}
