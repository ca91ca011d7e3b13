import { readFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { Command, Option } from 'commander';
import { ConfigError } from '../../support/errors.js';
import { runScript } from '../../warehouse/console/run-script.js';
import type { StatementResult } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
import { projectFlag, type WarehouseFlags, warehouseFlag, withEngineFlags } from '../flags/common.js';
import { chooseWarehouse } from '../flags/warehouse.js';
import { printRows, ROW_FORMATS, type RowFormat } from '../output/rows.js';
import { paint, say } from '../output/terminal.js';
import { prompt } from '../prompt.js';

export const command = withEngineFlags(new Command('sql'))
  .description('run SQL on the warehouse; with no statements, open a prompt')
  .argument('[statements]', 'one or more, separated by semicolons')
  .option('--file <file>', 'read the statements from a file')
  .addOption(new Option('--format <format>', 'how to print rows').choices(ROW_FORMATS).default('table'))
  .addOption(new Option('--json', 'the same as --format jsonl').implies({ format: 'jsonl' }))
  .addOption(warehouseFlag())
  .addOption(projectFlag())
  .action(
    async (
      statements: string | undefined,
      flags: WarehouseFlags & { project?: string; file?: string; format: RowFormat },
    ) => {
      if (statements !== undefined && flags.file) throw new ConfigError('give statements or --file, not both');
      const warehouse = openWarehouse(await chooseWarehouse(flags));
      const show = async (result: StatementResult): Promise<void> =>
        'message' in result ? say(paint('dim', result.message)) : printRows(result.columns, result.lines, flags.format);
      const run = (script: string): Promise<void> =>
        runScript(warehouse, script.replace(/^\uFEFF/, ''), show, flags.file);

      if (flags.file) return run(await readFile(flags.file, 'utf8'));
      if (statements !== undefined) return run(statements);
      return process.stdin.isTTY ? prompt(warehouse.label, run) : run(await text(process.stdin));
    },
  );
