import { Command, Option } from 'commander';
import { FILE_FORMATS } from '../../connectors/files/options.js';
import { load } from '../../steps/load.js';
import { read } from '../../steps/read.js';
import { LOAD_MODES } from '../../warehouse/load.js';
import { runOneShot } from '../execute.js';
import { commaList, type RunFlags, warehouseFlag, withRunFlags } from '../flags.js';
import { type ReadFlags, readStep, withReadFlags } from '../read-flags.js';
import { chooseWarehouse } from '../warehouse.js';

interface LoadFlags extends RunFlags, ReadFlags {
  into: string;
  mode?: string;
  key?: string[];
}

const base = new Command('load')
  .description('load a file into a table')
  .argument('<input>', 'a file, a quoted glob, or - for standard input')
  .requiredOption('--into <schema.table>', 'the table')
  .addOption(
    new Option('--mode <mode>', 'how the rows meet those already there (default: replace)').choices(LOAD_MODES),
  )
  .option('--key <a,b>', 'the columns that identify a row', commaList)
  .addOption(new Option('--input-format <format>', 'by default, from the extension').choices(FILE_FORMATS))
  .addOption(warehouseFlag())
  .option('--full-refresh', "rebuild a replaced table with the input's own columns and types");

export const command = withRunFlags(withReadFlags(base)).action(async (input: string, flags: LoadFlags) => {
  const { into, mode, key } = flags;
  const steps = { read: readStep(input, flags), load: { load: into, from: 'read', mode, key } };
  const warehouse = await chooseWarehouse(flags);
  await runOneShot(
    { name: `load ${into}`, steps, kinds: [read, load], warehouse, resumeIfKilled: input !== '-' },
    flags,
  );
});
