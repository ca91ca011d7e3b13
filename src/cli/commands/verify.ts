import { Command } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import type { Verification } from '../../models/verify.js';
import { verifyModel } from '../../models/verify.js';
import { loadProject } from '../../project/load.js';
import { type Selection, selectSteps } from '../../run/graph/selectors.js';
import { ConfigError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { adjustScope } from '../../support/scope.js';
import { tableLabel } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
import type { ProjectFlags } from '../flags/common.js';
import {
  envFlag,
  excludeFlag,
  overridesOf,
  projectFlag,
  selectFlag,
  varFlag,
  warehouseFlag,
  wholeNumber,
  withEngineFlags,
} from '../flags/common.js';
import { print, printable, printJson } from '../output/terminal.js';

type VerifyFlags = ProjectFlags & Selection & { project?: string; limit: number; json?: boolean };

function linesOf(table: string, { fault, caveat, choice, missing, extra }: Verification): string[] {
  if (fault) return [`${table}: ${fault}`];
  if (missing.count + extra.count === 0)
    return [
      `${table}: ${choice ? `one of the right results of its query, which has ${choice}` : 'equal to its query'}`,
    ];
  return [
    `${table}: lacks ${counted(missing.count, 'row')} of its query, and has ${extra.count} more${caveat ? `, but ${caveat}` : ''}`,
    ...missing.examples.map((row) => `  + ${row}`),
    ...extra.examples.map((row) => `  - ${row}`),
  ];
}

function whyNoModels(select: readonly string[], { env, exclude }: VerifyFlags): string {
  if (env !== undefined) return `no chosen model differs from production's, so ${env} has no copy to verify`;
  if (exclude) return 'the selection leaves no model';
  return select.length > 0 ? `"${select.join(' ')}" is not a model` : 'the project has no models';
}

export const command = withEngineFlags(new Command('verify'))
  .description('compare models with their queries, and print the rows that differ')
  .argument('[model]', 'the same as --select (default: every model)')
  .addOption(selectFlag('only these models'))
  .addOption(excludeFlag())
  .option('--limit <n>', 'how many rows to print of each kind', wholeNumber, 10)
  .option('--json', 'print the result as JSON')
  .addOption(projectFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .addOption(envFlag())
  .action(async (selector: string | undefined, flags: VerifyFlags) => {
    const pipeline = await loadProject(flags.project, kinds, overridesOf(flags));
    const select = [selector ?? [], flags.select ?? []].flat();
    const chosen = selectSteps(pipeline, { select, exclude: flags.exclude });
    const models = [...pipeline.steps.values()].flatMap(({ name, action }) =>
      chosen.has(name) && action.role === 'model' ? [action.model] : [],
    );
    if (models.length === 0) throw new ConfigError(whyNoModels(select, flags));
    const warehouse = openWarehouse(pipeline.warehouse);
    const results = [];
    try {
      for (const model of models) {
        const table = tableLabel(model.table);
        const result = await adjustScope({ timeZone: pipeline.timeZone }, () =>
          verifyModel(warehouse, model, flags.limit),
        );
        const isEqual = !result.fault && result.missing.count + result.extra.count === 0;
        if (!isEqual && !result.caveat) process.exitCode = 1;
        results.push({ table, isEqual, ...result });
        if (!flags.json) await print(`${printable(linesOf(table, result).join('\n'))}\n`);
      }
    } finally {
      await warehouse.release();
    }
    if (flags.json) await printJson(results);
  });
