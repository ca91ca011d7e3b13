import { Command } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { loadProject } from '../../project/load.js';
import { listPositions, positionOf } from '../../run/state/manage-positions.js';
import { isChangesStep } from '../../steps/sources/changes.js';
import { ConfigError } from '../../support/errors.js';
import { counted, suggest } from '../../support/messages.js';
import { parseTableName, type TableName } from '../../warehouse/interface.js';
import { endResync, startResync } from '../../warehouse/load/history/resync.js';
import { tablesFilledBy } from '../../warehouse/metadata/positions.js';
import { openWarehouse } from '../../warehouse/open.js';
import type { Transaction } from '../../warehouse/transaction.js';
import { overridesOf, type ProjectFlags, projectFlag, varFlag, warehouseFlag } from '../flags/common.js';
import { say } from '../output/terminal.js';

type Flags = ProjectFlags & { project?: string; force?: boolean; cancel?: boolean };

const onFeed = (name: string, description: string): Command =>
  new Command(name)
    .description(description)
    .argument('<step>', 'a changes step')
    .argument('[tables...]', 'tables of the warehouse, as schema.table; all that the step has filled unless named')
    .addOption(projectFlag())
    .addOption(varFlag())
    .addOption(warehouseFlag());

export const sync = onFeed(
  'sync',
  'begin a resync of a change feed: note which records its next snapshot holds',
).action(async (step: string, named: string[], flags: Flags) => {
  const tables = await forEachTable(step, named, flags, (transaction, table) => startResync(transaction, table, step));
  say(`resyncing ${tables.join(', ')}`);
  say(`have the connector take a snapshot, and once it is loaded run: rowsmith endsync ${step}`);
});

export const endsync = onFeed('endsync', 'finish a resync: close the records that the snapshot did not hold')
  .option('--force', 'close them even if they are more than 20% of a table')
  .option('--cancel', 'end the resync, and close nothing')
  .action(async (step: string, named: string[], flags: Flags) => {
    const ends = await forEachTable(step, named, flags, (transaction, table) =>
      endResync(transaction, table, step, flags),
    );
    if (!ends.some(Boolean))
      throw new ConfigError(`no table of ${step} is being resynced`, { hint: `Start with rowsmith sync ${step}.` });
    for (const end of ends) if (end) say(`${end.table}: closed ${counted(end.closed, 'record')}`);
  });

/** Does `work` on the step's tables, in one transaction. */
async function forEachTable<T>(
  name: string,
  named: readonly string[],
  flags: Flags,
  work: (transaction: Transaction, table: TableName) => Promise<T>,
): Promise<T[]> {
  const pipeline = await loadProject(flags.project, kinds, overridesOf(flags));
  const feeds = [...pipeline.steps.values()].filter(isChangesStep);
  const step = feeds.find((feed) => feed.name === name);
  if (!step)
    throw new ConfigError(`there is no changes step "${name}"`, {
      hint: suggest(
        name,
        feeds.map((feed) => feed.name),
      ),
    });
  const warehouse = openWarehouse(pipeline.warehouse);
  const position = step.action.role === 'stream' && (await positionOf(pipeline, step, await listPositions(warehouse)));
  const labels = named.length > 0 || !position ? named : tablesFilledBy(position);
  if (labels.length === 0)
    throw new ConfigError(`${name} has no position that says which tables it fills`, {
      hint: 'Name the tables after the step.',
    });
  return warehouse.transaction(async (transaction) => {
    const results: T[] = [];
    for (const label of labels) results.push(await work(transaction, parseTableName(label)));
    return results;
  });
}
