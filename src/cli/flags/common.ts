import { type Command, InvalidArgumentError, Option } from 'commander';
import { configureEngine, type EngineSettings } from '../../engine/duckdb/instance.js';
import { bytesIn, shareOf } from '../../engine/duckdb/memory.js';
import type { Overrides } from '../../project/compile.js';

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

export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function assignments(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const equals = text.indexOf('=');
  if (equals < 1) throw new InvalidArgumentError('Expected NAME=VALUE.');
  return { ...earlier, [text.slice(0, equals)]: text.slice(equals + 1) };
}

export const warehouseFlag = (): Option =>
  new Option('--warehouse <file|url>', 'where tables live (or ROWSMITH_WAREHOUSE)');
export const varFlag = (): Option =>
  new Option('--var <name=value>', 'set a var; may be repeated').argParser(assignments);
export const envFlag = (): Option =>
  new Option('--env <name>', "an environment, which has its own copies of the models that differ from production's");
export const projectFlag = (): Option =>
  new Option('--project <path>', "the project's folder or file (default: this folder)");

/** Adds the limits of the DuckDB session, and applies them before the command runs. */
export function withEngineFlags(command: Command): Command {
  return command
    .option('--memory-limit <size>', 'such as 2GB; larger work spills to the temporary folder')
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
