import { resolve } from 'node:path';
import { chooseWarehouse } from '../project/choose-warehouse.js';
import { draftOf, warehouseOf } from '../project/compile.js';
import { findProjectFile } from '../project/locate.js';
import { diff, diffEnvironment } from '../run/inspect/diff.js';
import { ConfigError } from '../support/errors.js';
import { someOf } from '../support/messages.js';
import type { Difference } from '../warehouse/diff.js';
import { openWarehouse } from '../warehouse/open.js';
import { inOwnCall, type ProjectOptions, pipelineOf } from './call.js';
import type { PluginList, WithPlugins } from './pipeline.js';

/** The arguments and flags of `rowsmith diff`. Give either `before` and `after`, or `env`. */
export interface DiffOptions extends ProjectOptions {
  /** A `schema.table` or a file. */
  before?: string;
  /** The table or file to compare it with. */
  after?: string;
  /** The columns that identify a row, to tell changed rows from added and removed ones. */
  key?: readonly string[];
  /** How many rows to give of each kind; 5 unless set. */
  limit?: number;
}

/** Equal copies say nothing of a changed model that failed to build, or that has been edited since. */
async function refuseUnbuilt(project: string | object, options: DiffOptions): Promise<void> {
  if (typeof project === 'string' && !findProjectFile(project)) return;
  const { env } = options;
  const { unbuiltModels } = await import('../project/environment.js');
  const unbuilt = await unbuiltModels(await pipelineOf(project, options));
  if (unbuilt.length > 0)
    throw new ConfigError(`the copies in ${env} equal production, but it has no current copy of ${someOf(unbuilt)}`, {
      hint: `Build them with rowsmith run --env ${env}.`,
    });
}

/**
 * Compares two tables or files, or each table of an environment with production's, as `rowsmith diff --json` prints it.
 * The project only says which warehouse is meant, so `'.'` need not hold one.
 *
 * @example
 * const [loans] = await diffTables('.', { before: 'library.loan', after: 'loans.csv', key: ['id'] });
 * const changed = (await diffTables('.', { env: 'dev' })).filter(({ isEqual }) => !isEqual);
 */
export function diffTables<const Given extends PluginList = []>(
  project: WithPlugins<Given> | string,
  options: DiffOptions,
): Promise<Difference[]> {
  const { before, after, env, key, limit = 5, directory = '.' } = options;
  return inOwnCall(options, ['before', 'after', 'key', 'limit'], async () => {
    const warehouse = openWarehouse(
      typeof project === 'string'
        ? await chooseWarehouse({ warehouse: options.warehouse, project: project === '.' ? undefined : project })
        : (options.warehouse ?? warehouseOf(draftOf(project, resolve(directory)))),
    );
    try {
      if (env === undefined && before && after) return [await diff(warehouse, [before, after], { key, limit })];
      if (env === undefined || (before ?? after) !== undefined)
        throw new ConfigError('name two tables or files, or an environment with --env');
      const differences = await diffEnvironment(warehouse, env, { key, limit });
      await warehouse.release();
      if (differences.every(({ isEqual }) => isEqual)) await refuseUnbuilt(project, options);
      return differences;
    } finally {
      await warehouse.release();
    }
  });
}
