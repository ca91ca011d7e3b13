import { Command, Option } from 'commander';
import { findProjectFile } from '../../project/locate.js';
import { diff, diffEnvironment } from '../../run/inspect/diff.js';
import { asRowsmithError, ConfigError } from '../../support/errors.js';
import { someOf } from '../../support/messages.js';
import type { Difference } from '../../warehouse/diff.js';
import { openWarehouse } from '../../warehouse/open.js';
import type { ProjectFlags } from '../flags/common.js';
import {
  commaList,
  envFlag,
  overridesOf,
  projectFlag,
  varFlag,
  warehouseFlag,
  wholeNumber,
  withEngineFlags,
} from '../flags/common.js';
import { chooseWarehouse } from '../flags/warehouse.js';
import { asMarkdown, asText } from '../output/difference.js';
import { print, printJson } from '../output/terminal.js';

type DiffFlags = ProjectFlags & {
  project?: string;
  key?: string[];
  limit: number;
  format: 'text' | 'markdown' | 'json';
};

/** Equal copies say nothing of a changed model that failed to build, or that has been edited since. */
async function refuseUnbuilt(flags: DiffFlags): Promise<void> {
  const { project, env } = flags;
  if (!findProjectFile(project)) return;
  const [{ kinds }, { loadProject }, { unbuiltModels }] = await Promise.all([
    import('../../api/step-kinds.js'),
    import('../../project/load.js'),
    import('../../project/environment.js'),
  ]);
  const unbuilt = await unbuiltModels(await loadProject(project, kinds, overridesOf(flags)));
  if (unbuilt.length > 0)
    throw new ConfigError(`the copies in ${env} equal production, but it has no current copy of ${someOf(unbuilt)}`, {
      hint: `Build them with rowsmith run --env ${env}.`,
    });
}

async function differencesOf(
  before: string | undefined,
  after: string | undefined,
  flags: DiffFlags,
): Promise<Difference[]> {
  const warehouse = openWarehouse(await chooseWarehouse(flags));
  try {
    if (flags.env !== undefined && before === undefined) {
      const differences = await diffEnvironment(warehouse, flags.env, flags);
      await warehouse.release();
      if (differences.every(({ isEqual }) => isEqual)) await refuseUnbuilt(flags);
      return differences;
    }
    if (flags.env === undefined && before && after) return [await diff(warehouse, [before, after], flags)];
    throw new ConfigError('name two tables or files, or an environment with --env');
  } catch (thrown) {
    // Exit code 1 says that the two differ, so no error may have it.
    const error = asRowsmithError(thrown);
    throw error.exitCode === 1 ? new ConfigError(error.message, { hint: error.hint, cause: error }) : error;
  } finally {
    await warehouse.release();
  }
}

export const command = withEngineFlags(new Command('diff'))
  .description('compare two tables or files, or an environment with production; exits with 1 if they differ')
  .argument('[before]', 'a schema.table or a file')
  .argument('[after]', 'the table or file to compare it with')
  .option('--key <a,b>', 'the columns that identify a row, to tell changed rows from added and removed ones', commaList)
  .option('--limit <n>', 'how many rows to print of each kind', wholeNumber, 5)
  .addOption(new Option('--format <format>', 'how to print it').choices(['text', 'markdown', 'json']).default('text'))
  .addOption(new Option('--json', 'the same as --format json').implies({ format: 'json' }))
  .addOption(envFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .addOption(projectFlag())
  .action(async (before: string | undefined, after: string | undefined, flags: DiffFlags) => {
    const differences = await differencesOf(before, after, flags);
    if (flags.format === 'json') await printJson(differences);
    else await print(`${differences.map(flags.format === 'text' ? asText : asMarkdown).join('\n\n')}\n`);
    process.exitCode = differences.every(({ isEqual }) => isEqual) ? 0 : 1;
  });
