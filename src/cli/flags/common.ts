import { Command, InvalidArgumentError, Option } from 'commander';
import { configureEngine, type EngineSettings } from '../../engine/duckdb/instance.js';
import { bytesIn, shareOf } from '../../engine/duckdb/memory.js';
import type { Overrides } from '../../project/compile.js';
import { ConfigError } from '../../support/errors.js';

/** Flags that several commands share. */

export interface WarehouseFlags {
  warehouse?: string;
}

export interface ProjectFlags extends WarehouseFlags {
  var?: Record<string, string>;
  env?: string;
}

export const overridesOf = ({ var: vars, warehouse, env }: ProjectFlags): Overrides => ({ vars, warehouse, env });

export interface RunFlags extends WarehouseFlags {
  json?: boolean;
  strict?: boolean;
  force?: boolean;
  fullRefresh?: boolean;
}

export function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Expected a whole number above 0.');
  return Number(text);
}

export function commaList(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',').map((item) => item.trim())];
}

function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function assignments(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const equals = text.indexOf('=');
  if (equals < 1) throw new InvalidArgumentError('Expected NAME=VALUE.');
  return { ...earlier, [text.slice(0, equals)]: text.slice(equals + 1) };
}

export const warehouseFlag = (): Option =>
  new Option(
    '--warehouse <file|url>',
    'the DuckDB file or postgres:// URL that holds the tables (or ROWSMITH_WAREHOUSE)',
  );
export const varFlag = (): Option =>
  new Option('--var <name=value>', 'set a var; may be repeated').argParser(assignments);
export const envFlag = (): Option =>
  new Option('--env <name>', "an environment, which has its own copies of the models that differ from production's");
export const projectFlag = (): Option =>
  new Option('--project <path>', "the project's folder or file (default: this folder)");

export const selectFlag = (what = 'only these steps'): Option =>
  new Option(
    '-s, --select <steps>',
    `${what}: x, +x (and those before it), x+ (and those after it), stg_* or tag:daily; may be repeated`,
  ).argParser(repeated);
export const excludeFlag = (): Option =>
  new Option('--exclude <steps>', 'what to leave out, written as for --select').argParser(repeated);
export const forceFlag = (): Option =>
  new Option('--force', 'go past a safety stop, such as emptying a table or closing over 20% of its records');

/** For a command whose argument is the project. It takes `--project` too, as the other commands do. */
export function projectCommand(name: string): Command {
  return new Command(name)
    .argument('[project]', "the project's folder or file (default: this folder)")
    .option('--project <path>', 'the same as the argument')
    .hook('preAction', (command) => {
      const { project } = command.opts<{ project?: string }>();
      if (project !== undefined && command.processedArgs[0] !== undefined)
        throw new ConfigError('the project is named twice', { hint: 'Give either the argument or --project.' });
      command.processedArgs[0] ??= project;
    });
}

/** Adds the limits of the DuckDB session, and applies them before the command runs. */
export function withEngineFlags(command: Command): Command {
  return command
    .option('--memory-limit <size>', 'how much memory to use, such as 2GB; larger work spills to the temporary folder')
    .option('--threads <n>', 'how many cores to use', wholeNumber)
    .hook('preAction', () => {
      const { memoryLimit, threads } = command.opts<EngineSettings>();
      return configureEngine({ memoryLimit: memoryLimit && shareOf(bytesIn(memoryLimit)), threads });
    });
}

/** For any command that runs a pipeline. */
export function withRunFlags(command: Command): Command {
  return withEngineFlags(command)
    .option('--strict', 'fail a step on any warning, before what it feeds is written')
    .option('--json', 'print the result as JSON');
}
