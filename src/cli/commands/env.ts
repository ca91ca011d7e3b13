import { Command } from 'commander';
import { dropCopies, dropMacros, environmentTables, existingTables } from '../../models/environments.js';
import { chooseWarehouse } from '../../project/choose-warehouse.js';
import { counted } from '../../support/messages.js';
import type { Warehouse } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
import type { WarehouseFlags } from '../flags/common.js';
import { projectFlag, warehouseFlag } from '../flags/common.js';
import { alignRows } from '../output/table.js';
import { print, printable, printJson, say } from '../output/terminal.js';

type EnvFlags = WarehouseFlags & { project?: string; json?: boolean };

async function withWarehouse(flags: EnvFlags, work: (warehouse: Warehouse) => Promise<void>): Promise<void> {
  const warehouse = openWarehouse(await chooseWarehouse(flags));
  await work(warehouse).finally(() => warehouse.release());
}

const list = new Command('list')
  .description('list the tables of each environment')
  .option('--json', 'print them as JSON')
  .action((flags: EnvFlags) =>
    withWarehouse(flags, async (warehouse) => {
      const copies = (await environmentTables(warehouse)).map(({ environment, table, rows }) => ({
        env: environment.name,
        table: tableLabel(table),
        production: tableLabel(environment.production),
        rows,
      }));
      if (flags.json) return printJson(copies);
      if (copies.length === 0) return say('no environments');
      const rows = copies.map(({ env, table, rows: count }) => [env, printable(table), String(count ?? '')]);
      return print(`${(await alignRows([['env', 'table', 'rows'], ...rows], (column) => column === 2)).join('\n')}\n`);
    }),
  );

const drop = new Command('drop')
  .description("drop an environment's tables, any views on them, and its macros")
  .argument('<name>')
  .action((name: string, flags: EnvFlags) =>
    withWarehouse(flags, async (warehouse) => {
      const copies = await existingTables(warehouse, name);
      await dropCopies(warehouse, copies);
      await dropMacros(warehouse, name);
      say(`dropped ${counted(copies.length, 'table')}`);
    }),
  );

export const command = new Command('env').description('list and drop environments');
for (const part of [list, drop])
  command.addCommand(part.addOption(warehouseFlag()).addOption(projectFlag()).exitOverride());
