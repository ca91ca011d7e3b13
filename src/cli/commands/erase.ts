import { createInterface } from 'node:readline/promises';
import { Command } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { loadProject } from '../../project/load.js';
import { findProjectFile, projectDirectory } from '../../project/locate.js';
import type { Pipeline, Step } from '../../run/graph/pipeline.js';
import { parentsOf, targetOf } from '../../run/graph/pipeline.js';
import { RunStore } from '../../run/state/run-store.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { eraseRecords, modelsBuiltFrom } from '../../warehouse/erase.js';
import type { TableName } from '../../warehouse/interface.js';
import { parseTableName, tableLabel } from '../../warehouse/interface.js';
import { dropCopies, environmentTables } from '../../warehouse/models/environments.js';
import { openWarehouse } from '../../warehouse/open.js';
import { runAndReport } from '../execute.js';
import type { ProjectFlags } from '../flags/common.js';
import { overridesOf, projectFlag, varFlag, warehouseFlag, withEngineFlags } from '../flags/common.js';
import { chooseWarehouse } from '../flags/warehouse.js';
import { printable, say } from '../output/terminal.js';

type EraseFlags = ProjectFlags & { project?: string; where: string; yes?: boolean };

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

/** The project's models that read these tables, or what such models build. */
function modelsAfter({ steps }: Pipeline, tables: readonly TableName[]): string[] {
  const family = tables.map((table) => folded(tableLabel(table)).replace(/__$/, ''));
  const found = new Set<string>();
  for (const step of steps.values()) {
    const readsIt = step.action.reads?.some(
      (read) => read.name === '*' || family.some((label) => `${folded(tableLabel(read))}__`.startsWith(`${label}__`)),
    );
    const isDerived = step.action.role === 'model' || step.kind === 'derive';
    if (isDerived && (readsIt || parentsOf(step).some((parent) => found.has(parent)))) found.add(step.name);
  }
  return [...found];
}

/** `holdsRows` tells the steps whose tables are built. A `when` must not keep the values in those. */
async function rebuild(pipeline: Pipeline, select: string[], holdsRows: (step: Step) => boolean): Promise<void> {
  const holders = [...pipeline.steps.values()].filter((step) => select.includes(step.name) && holdsRows(step));
  const steps = new Map(pipeline.steps);
  for (const step of holders) steps.set(step.name, { ...step, when: undefined });
  const run = await runAndReport({ ...pipeline, steps }, {}, { settings: { select }, isSilent: true });
  const stale = holders.filter(({ name }) => run.steps[name]?.status !== 'done');
  if (stale.length > 0)
    throw new DataError(
      `${someOf(stale.map(({ name }) => name))} could not be rebuilt, and may still hold the values`,
      {
        hint: 'Mend what failed, and erase again.',
      },
    );
}

export const command = withEngineFlags(new Command('erase'))
  .description('remove every version of some records for good, and refresh the models built from them')
  .argument('<table>', 'the schema.table that a load fills')
  .requiredOption('--where <condition>', "which records, in the warehouse's SQL")
  .option('--yes', 'do not ask first')
  .addOption(projectFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (written: string, flags: EraseFlags) => {
    const target = parseTableName(written);
    const pipeline = findProjectFile(flags.project)
      ? await loadProject(flags.project, kinds, overridesOf(flags))
      : undefined;
    const warehouse = openWarehouse(pipeline?.warehouse ?? (await chooseWarehouse(flags)));
    const counts = await eraseRecords(warehouse, target, flags.where, false);
    for (const { table, rows } of counts) say(printable(`${tableLabel(table)}: ${counted(rows, 'row')}`));
    if (!flags.yes && !(await isConfirmed())) throw new ConfigError('nothing was erased');

    const erased = await eraseRecords(warehouse, target, flags.where, true);
    const tables = erased.map(({ table }) => table);
    say(
      `erased ${counted(
        erased.reduce((sum, { rows }) => sum + rows, 0),
        'row',
      )}`,
    );
    await dropCopies(warehouse, await environmentTables(warehouse));
    const store = new RunStore(projectDirectory(flags.project));
    for (const id of store.ids()) {
      if (store.folder(id).read()?.status === 'running')
        warn(`run ${id} is going, so its files were left; erase again once it has ended`);
      else store.folder(id).scrub();
    }

    const stored = (await modelsBuiltFrom(warehouse, tables).finally(() => warehouse.release())).map(tableLabel);
    const models = [...(pipeline?.steps.values() ?? [])].filter(({ action }) => action.role === 'model');
    const isStored = (step: Step): boolean => stored.some((label) => folded(label) === targetOf(step));
    const strangers = stored.filter((label) => !models.some((step) => folded(label) === targetOf(step)));
    if (strangers.length > 0)
      warn(`${someOf(strangers)} may still hold the values: run the project that builds each, or drop it`);
    const select = pipeline
      ? [...modelsAfter(pipeline, tables), ...models.filter(isStored).map((step) => step.name)]
      : [];
    if (pipeline && select.length > 0)
      await rebuild(pipeline, select, (step) => step.kind === 'derive' || isStored(step));
  });
