import { cpSync, existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command, Option } from 'commander';
import { ConfigError } from '../../support/errors.js';
import { say } from '../output/terminal.js';

const EXAMPLES = fileURLToPath(new URL('../../../examples', import.meta.url));
const SCHEMA = fileURLToPath(new URL('../../schema.json', import.meta.url));
const IGNORED = ['.rowsmith', '*.duckdb', '*.duckdb.wal', '.env', 'out'];

/** What running an example in a checkout leaves behind. */
const isOutput = (name: string): boolean => /^(\.rowsmith|out)$|^warehouse\.duckdb/.test(name);

export const command = new Command('init')
  .description('start a project from a working example')
  .argument('[dir]', 'the folder to make it in', '.')
  .addOption(
    new Option('--example <name>', 'the example to start from').choices(readdirSync(EXAMPLES)).default('library'),
  )
  .action((directory: string, { example }: { example: string }) => {
    const names = readdirSync(join(EXAMPLES, example)).filter((name) => !isOutput(name));
    const taken = names.filter((name) => existsSync(join(directory, name)));
    if (taken.length > 0)
      throw new ConfigError(`${directory} already has ${taken.join(', ')}`, {
        hint: 'Name a new folder: rowsmith init NAME.',
      });

    mkdirSync(join(directory, '.rowsmith'), { recursive: true });
    for (const name of names) cpSync(join(EXAMPLES, example, name), join(directory, name), { recursive: true });
    cpSync(SCHEMA, join(directory, '.rowsmith', 'schema.json'));
    if (!existsSync(join(directory, '.gitignore')))
      writeFileSync(join(directory, '.gitignore'), `${IGNORED.join('\n')}\n`);
    say(
      `made ${names.map((name) => join(directory, name)).join(', ')}\nnext: rowsmith run${directory === '.' ? '' : ` ${directory}`}`,
    );
  });
