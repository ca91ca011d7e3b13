import { Command, Option } from 'commander';
import { FILE_FORMATS } from '../../connectors/files/options.js';
import { shortModuleName } from '../../packs/library/module-names.js';
import { chooseWarehouse } from '../../project/choose-warehouse.js';
import type { StepKind } from '../../run/graph/step-kind.js';
import { load, OWN_SCHEMA } from '../../steps/sinks/load.js';
import { read } from '../../steps/sources/read.js';
import { ConfigError } from '../../support/errors.js';
import { parseTarget } from '../../warehouse/interface.js';
import { LOAD_MODES } from '../../warehouse/load/modes.js';
import { runOneShot } from '../execute.js';
import {
  assignments,
  commaList,
  forceFlag,
  type ProjectFlags,
  type RunFlags,
  varFlag,
  warehouseFlag,
  withRunFlags,
} from '../flags/common.js';
import { layoutFlags, type ReadFlags, readStep, withReadFlags } from '../flags/read.js';
import { sayWarning } from '../output/terminal.js';

interface LoadFlags extends RunFlags, ProjectFlags, ReadFlags {
  into?: string;
  mode?: string;
  key?: string[];
  normalize?: boolean;
  nested?: Record<string, string>;
  missing?: string;
  deleteWhen?: string;
  trimModuleNames?: boolean;
  updatedAt?: string;
  timeColumn?: string;
  keepHistory?: string;
  origin?: string;
}

const base = new Command('load')
  .description('load a file into a table')
  .argument('<input>', 'a file, a quoted glob, or - for standard input')
  .option('--into <schema.table>', 'the table; for Singer or Debezium messages, a schema')
  .addOption(
    new Option(
      '--mode <mode>',
      'how the rows are combined with those in the table (default: replace; history for changes)',
    ).choices(LOAD_MODES),
  )
  .option('--key <a,b>', 'the columns that identify a row', commaList)
  .option('--time-column <column>', 'with --mode interval, the column that must lie between the vars start and end')
  .addOption(varFlag())
  .option('--normalize', 'make columns of nested objects and tables of arrays')
  .option(
    '--nested <path=rule>',
    'as --normalize, but store this path as columns, table or json; may be repeated',
    assignments,
  )
  .addOption(
    new Option('--input-format <format>', "the input's format (default: from its extension)").choices([
      ...FILE_FORMATS,
      'debezium',
      'singer',
    ]),
  )
  .addOption(warehouseFlag())
  .option('--only-new', 'load only the files that have not been loaded into this table')
  .option('--delete-when <condition>', 'the rows that a merge deletes, such as "deleted_at is not null"')
  .option('--trim-module-names', "shorten the schemas of FOLIO's modules in Debezium messages")
  .option('--full-refresh', 'rebuild the table from this input alone, with its columns and types')
  .addOption(forceFlag())
  .optionsGroup('History:')
  .option('--updated-at <column>', "the column that dates a version (default: the run's start)")
  .addOption(new Option('--missing <action>', 'for a record that the file lacks').choices(['keep', 'close', 'delete']))
  .option('--keep-history <age>', 'drop the versions that were closed longer ago than this, such as 2y')
  .option('--origin <name>', 'tells apart the records of several sources in one table');

async function sourceKind({ inputFormat }: LoadFlags): Promise<StepKind> {
  if (inputFormat === 'debezium') return (await import('../../steps/sources/changes.js')).changes(shortModuleName);
  return inputFormat === 'singer' ? (await import('../../steps/sources/singer-tap.js')).singerTap : read;
}

function sourceStep(input: string, flags: LoadFlags): object {
  const { inputFormat, key, onError, maxRejects } = flags;
  if (inputFormat !== 'debezium' && inputFormat !== 'singer') return readStep(input, flags);
  const [unused] = layoutFlags(flags);
  if (unused) sayWarning(`${unused} is for files, and has no effect on ${inputFormat} messages`);
  if (inputFormat === 'debezium')
    return { changes: input, key, onError, maxRejects, trimModuleNames: flags.trimModuleNames };
  return { singerTap: '-', input: input === '-' ? undefined : input, printState: true, onError, maxRejects };
}

export const command = withRunFlags(withReadFlags(base)).action(async (input: string, flags: LoadFlags) => {
  const { mode, missing, updatedAt, timeColumn, keepHistory, origin } = flags;
  const isFeed = flags.inputFormat === 'debezium';
  if (flags.into === undefined && !isFeed)
    throw new ConfigError("required option '--into <schema.table>' not specified");
  const namesItsTables = isFeed || flags.inputFormat === 'singer';
  // The step would find this out only after reading the whole file.
  if (flags.into && !namesItsTables && !parseTarget(flags.into).name)
    throw new ConfigError(`"${flags.into}" names no table`, {
      hint: `Write it as schema.table, such as main.${flags.into}.`,
    });
  const options = {
    mode,
    key: isFeed ? undefined : flags.key,
    normalize: flags.nested ?? flags.normalize,
    missing,
    deleteWhen: flags.deleteWhen,
    updatedAt,
    timeColumn,
    keepHistory,
    origin,
  };
  const steps = { read: sourceStep(input, flags), load: { load: flags.into ?? OWN_SCHEMA, from: 'read', ...options } };
  const warehouse = await chooseWarehouse(flags);
  await runOneShot(
    {
      name: `load ${flags.into ?? input}`,
      steps,
      kinds: [await sourceKind(flags), load],
      warehouse,
      vars: flags.var,
      resumeIfKilled: input !== '-' && flags.inputFormat !== 'singer',
    },
    flags,
  );
});
