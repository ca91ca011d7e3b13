import { Command, Option } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { ownersSql } from '../../models/external-tables.js';
import { SETUP } from '../../models/model-run.js';
import { loadProject } from '../../project/load.js';
import type { Pipeline } from '../../run/graph/pipeline.js';
import { ConfigError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { adjustScope } from '../../support/scope.js';
import type { Warehouse } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
import { overridesOf, type ProjectFlags, projectFlag, varFlag, warehouseFlag } from '../flags/common.js';
import { print, say } from '../output/terminal.js';

async function printSql(warehouse: Warehouse, { steps }: Pipeline): Promise<void> {
  const models = [...steps.values()].flatMap(({ action }) => (action.role === 'model' ? [action.model] : []));
  const statements = await ownersSql(warehouse, models);
  if (statements.length === 0)
    return say('there is nothing to run: no external table that a model reads lacks its triggers');
  const preamble = "-- Should this time out behind an open transaction, run it again.\nset lock_timeout = '200ms';";
  await print(`${[preamble, ...statements].join('\n\n')}\n`);
}

async function remove(warehouse: Warehouse): Promise<void> {
  const { tables, indexes, ownersSql: rest } = await warehouse.build(SETUP, (site) => site.changes.removeAll());
  say(`stopped tracking ${counted(tables, 'table')}, and dropped ${counted(indexes, 'index', 'indexes')}`);
  if (tables > 0) say('the next run tracks them again, unless their step has track: false');
  if (rest.length === 0) return;
  say('only their owners may drop these:');
  await print(`${rest.join('\n')}\n`);
  process.exitCode = 1;
}

export const command = new Command('track')
  .description('print the SQL that lets Rowsmith track tables that it does not own, or take all tracking away')
  .addOption(new Option('--sql', "print what the external tables' owner runs once").conflicts('remove'))
  .option('--remove', 'take away every trigger and index that Rowsmith added')
  .addOption(projectFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (flags: ProjectFlags & { project?: string; sql?: boolean; remove?: boolean }) => {
    if (!flags.sql && !flags.remove) throw new ConfigError('track needs --sql or --remove');
    const pipeline = await loadProject(flags.project, kinds, overridesOf(flags));
    const warehouse = openWarehouse(pipeline.warehouse);
    await adjustScope({ inform: say }, () => (flags.sql ? printSql(warehouse, pipeline) : remove(warehouse))).finally(
      () => warehouse.release(),
    );
  });
