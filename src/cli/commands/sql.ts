import { text } from 'node:stream/consumers';
import { Command, Option } from 'commander';
import { chooseWarehouse } from '../../project/choose-warehouse.js';
import { splitStatements } from '../../sql/split.js';
import { ConfigError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { readSourceText } from '../../support/source-text.js';
import { runScript } from '../../warehouse/console/run-script.js';
import type { StatementResult, Warehouse } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
import { envFlag, projectFlag, type WarehouseFlags, warehouseFlag, withEngineFlags } from '../flags/common.js';
import { printRows, ROW_FORMATS, type RowFormat } from '../output/rows.js';
import { paint, say } from '../output/terminal.js';
import { prompt } from '../prompt.js';

/** Only queries are taken, and in a read-only transaction, since even a query can call a function that writes. */
async function runIn(
  environment: string,
  script: string,
  warehouse: Warehouse,
  show: (result: StatementResult) => Promise<void>,
): Promise<void> {
  const { existingTables, readingCopies } = await import('../../models/environments.js');
  const { dialect } = warehouse;
  const copies = await existingTables(warehouse, environment).finally(() => warehouse.release());
  const copied = new Set(copies.map((copy) => folded(tableLabel(copy.environment.production))));
  const queries = splitStatements(script, dialect.lexis).map(({ text: sql }) =>
    readingCopies(sql, environment, copied, dialect),
  );
  const rewritten = await Promise.all(queries);
  await warehouse.console(
    async (console) => {
      await console.execute('begin transaction read only');
      for (const query of rewritten) await show(await console.execute(query));
      await console.execute('rollback');
    },
    { readOnly: true },
  );
}

export const command = withEngineFlags(new Command('sql'))
  .description('run SQL on the warehouse; with no statements, open a prompt')
  .argument('[statements]', 'one or more, separated by semicolons')
  .option('--file <file>', 'read the statements from a file')
  .addOption(new Option('--format <format>', 'how to print rows').choices(ROW_FORMATS).default('table'))
  .addOption(new Option('--json', 'the same as --format jsonl').implies({ format: 'jsonl' }))
  .addOption(warehouseFlag())
  .addOption(envFlag())
  .addOption(projectFlag())
  .action(
    async (
      statements: string | undefined,
      flags: WarehouseFlags & { project?: string; file?: string; format: RowFormat; env?: string },
    ) => {
      if (statements !== undefined && flags.file) throw new ConfigError('give statements or --file, not both');
      const warehouse = openWarehouse(await chooseWarehouse(flags));
      const show = async (result: StatementResult): Promise<void> =>
        'message' in result ? say(paint('dim', result.message)) : printRows(result.columns, result.lines, flags.format);
      const run = async (typed: string): Promise<void> => {
        const script = typed.replace(/^\uFEFF/, '');
        const { env, file } = flags;
        return env === undefined ? runScript(warehouse, script, show, file) : runIn(env, script, warehouse, show);
      };

      if (flags.file) return run(readSourceText(flags.file));
      if (statements !== undefined) return run(statements);
      return process.stdin.isTTY ? prompt(warehouse.label, run) : run(await text(process.stdin));
    },
  );
