import { Command } from 'commander';
import { kinds } from '../../builtins.js';
import { loadProject } from '../../project/load.js';
import type { Selection } from '../../run/select.js';
import { runAndReport } from '../execute.js';
import { type ProjectFlags, type RunFlags, repeated, varFlag, warehouseFlag, withRunFlags } from '../flags.js';

export const command = withRunFlags(new Command('run'))
  .description('run a project')
  .argument('[project]', 'its folder or file (default: this folder)')
  .option('-s, --select <steps>', 'x, +x, x+, stg_*, tag:daily; may be repeated', repeated)
  .option('--exclude <steps>', 'steps to leave out, written the same way', repeated)
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .option('--full-refresh', 'read sources from the start and rebuild tables; history is kept')
  .option('--force', 'go past a safety stop')
  .action(async (project: string | undefined, flags: RunFlags & ProjectFlags & Selection) => {
    const pipeline = await loadProject(project, kinds, { vars: flags.var, warehouse: flags.warehouse });
    await runAndReport(pipeline, flags, { settings: { select: flags.select, exclude: flags.exclude } });
  });
