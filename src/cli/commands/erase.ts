import { createInterface } from 'node:readline/promises';
import { Command } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { dropCopies, environmentTables } from '../../models/environments.js';
import { chooseWarehouse } from '../../project/choose-warehouse.js';
import { loadProject } from '../../project/load.js';
import { findProjectFile, projectDirectory } from '../../project/locate.js';
import type { Pipeline, Step } from '../../run/graph/pipeline.js';
import { stepNamed, targetOf } from '../../run/graph/pipeline.js';
import { scrubRuns, stepsHolding } from '../../run/state/erase.js';
import { RunStore } from '../../run/state/run-store.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { emptyModels, modelsBuiltFrom } from '../../warehouse/erase/models.js';
import { eraseRecords, liftErasure } from '../../warehouse/erase/records.js';
import { removeTraces } from '../../warehouse/erase/traces.js';
import type { TableName, Warehouse } from '../../warehouse/interface.js';
import { parseTableName, tableLabel } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
import { runAndReport } from '../execute.js';
import type { ProjectFlags } from '../flags/common.js';
import { overridesOf, projectFlag, varFlag, warehouseFlag, withEngineFlags } from '../flags/common.js';
import { printable, say } from '../output/terminal.js';

type EraseFlags = ProjectFlags & { project?: string; where?: string; lift?: boolean; yes?: boolean };

async function isConfirmed(): Promise<boolean> {
  if (!process.stdin.isTTY)
    throw new ConfigError('nothing was erased, since there is no terminal to ask at', { hint: 'Add --yes.' });
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await lines
    .question("Erase these for good, with all runs' checkpoints and rejects, and every environment? [y/N] ")
    .catch(() => '');
  lines.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** Rebuilds these steps, whatever their `when`. Returns those that are up to date. */
async function rebuild(pipeline: Pipeline, select: string[], stored: readonly TableName[]): Promise<Step[]> {
  if (select.length === 0) return [];
  const steps = new Map(pipeline.steps);
  const chosen = select.map((name) => stepNamed(pipeline, name));
  for (const step of chosen)
    if (derivesTables(step) || stored.some((table) => builds(step, table)))
      steps.set(step.name, { ...step, when: undefined });
  const run = await runAndReport({ ...pipeline, steps }, {}, { settings: { select }, isSilent: true });
  return chosen.filter(({ name }) => run.steps[name]?.status === 'done');
}

/** A model among such a kind's steps is erased from as any model is. */
const derivesTables = ({ traits, action }: Step): boolean => traits?.derivesTables === true && action.role !== 'model';

const builds = (step: Step, table: TableName): boolean => targetOf(step) === folded(tableLabel(table));

/** Everything that is made from the tables that the records have gone from. */
async function eraseDerived(warehouse: Warehouse, tables: TableName[], pipeline: Pipeline | undefined): Promise<void> {
  await dropCopies(warehouse, await environmentTables(warehouse));
  const stored = await modelsBuiltFrom(warehouse, tables);
  const select = pipeline ? stepsHolding(pipeline, tables, stored) : [];
  const steps = [...(pipeline?.steps.values() ?? [])].filter(({ name }) => select.includes(name));
  const foreign = stored.filter((table) => !steps.some((step) => builds(step, table)));
  // The project's own models may read these.
  await emptyModels(warehouse, foreign);
  const rebuilt = pipeline ? await rebuild(pipeline, select, stored) : [];
  const failed = steps.filter((step) => !rebuilt.includes(step));
  const stale = stored.filter((table) => failed.some((step) => builds(step, table)));
  await emptyModels(warehouse, stale);
  const traces = await removeTraces(warehouse, [...tables, ...stored]);

  if (foreign.length > 0) warn(`${someOf(foreign.map(tableLabel))} was emptied: run the project that builds each`);
  const unmade = failed.filter((step) => derivesTables(step) || stale.some((table) => builds(step, table)));
  const outcome = unmade.some(derivesTables) ? 'may still hold the values' : 'was emptied';
  const faults = traces.map((trace) => `the values may remain in ${trace}, or erase as a superuser`);
  if (unmade.length > 0)
    faults.unshift(`${someOf(unmade.map(({ name }) => name))} could not be rebuilt, and ${outcome}`);
  if (faults.length > 0) throw new DataError(faults.join('\n'), { hint: 'Mend what failed, and erase again.' });
}

export const command = withEngineFlags(new Command('erase'))
  .description('remove every version of some records for good, from all that is built from them and from later loads')
  .argument('<table>', 'the schema.table that a load fills')
  .option('--where <condition>', "which records, in the warehouse's SQL")
  .option('--lift', "let loads store the table's erased records again; with --where, those of its keys")
  .option('--yes', 'do not ask first')
  .addOption(projectFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (written: string, flags: EraseFlags) => {
    const [target, { where }] = [parseTableName(written), flags];
    if (flags.lift) {
      const lifted = await liftErasure(openWarehouse(await chooseWarehouse(flags)), target, where);
      return say(`lifted ${counted(lifted, 'erasure')}`);
    }
    if (where === undefined) throw new ConfigError('say which records to erase with --where');
    const pipeline = findProjectFile(flags.project)
      ? await loadProject(flags.project, kinds, overridesOf(flags))
      : undefined;
    const warehouse = openWarehouse(pipeline?.warehouse ?? (await chooseWarehouse(flags)));
    const counts = await eraseRecords(warehouse, target, where, false);
    for (const { table, rows } of counts) say(printable(`${tableLabel(table)}: ${counted(rows, 'row')}`));
    if (!flags.yes && !(await isConfirmed())) throw new ConfigError('nothing was erased');

    const erased = await eraseRecords(warehouse, target, where, true);
    const total = erased.reduce((sum, { rows }) => sum + rows, 0);
    say(`erased ${counted(total, 'row')}`);
    await scrubRuns(new RunStore(projectDirectory(flags.project)));
    const tables = erased.map(({ table }) => table);
    await eraseDerived(warehouse, tables, pipeline);
  });
