import { Command } from 'commander';
import { libraryLayout } from '../../packs/library/repository-layout.js';
import { chooseWarehouse } from '../../project/choose-warehouse.js';
import { derive } from '../../steps/sinks/derive.js';
import { ConfigError } from '../../support/errors.js';
import { runOneShot } from '../execute.js';
import { type RunFlags, warehouseFlag, withRunFlags } from '../flags/common.js';

interface DeriveFlags extends RunFlags {
  schema?: string;
  ref?: string;
  folder?: string;
}

const base = new Command('derive')
  .description('build derived tables from the SQL files that a runlist.txt names')
  .argument('[location]', 'a folder, a git URL or a stored setting (default: every stored external_sql_ setting)')
  .option('--schema <name>', 'where the tables go')
  .option('--ref <name>', 'the tag, branch or commit of a repository')
  .option('--folder <path>', 'the folder that has runlist.txt, within the repository')
  .addOption(warehouseFlag());

export const command = withRunFlags(base).action(async (location: string | undefined, flags: DeriveFlags) => {
  const { schema, ref, folder } = flags;
  if (location === undefined && (ref ?? folder)) throw new ConfigError('--ref and --folder need a folder or a git URL');
  const steps = { derive: { derive: location ?? 'external_sql_*', schema, ref, folder } };
  const warehouse = await chooseWarehouse(flags);
  await runOneShot(
    { name: `derive ${schema ?? ''}`.trim(), steps, kinds: [derive(libraryLayout)], warehouse, isRecorded: false },
    flags,
  );
});
