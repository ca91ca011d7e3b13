import { resolve } from 'node:path';
import { Command, Option } from 'commander';
import { FILE_FORMATS, formatOfPath } from '../../connectors/files/options.js';
import { write } from '../../steps/sinks/write.js';
import { read } from '../../steps/sources/read.js';
import { template } from '../../steps/transforms/template.js';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { ATTRIBUTE_NAMES } from '../../transform/template/attributes.js';
import { runOneShot } from '../execute.js';
import { assignments, type ProjectFlags, type RunFlags, withRunFlags } from '../flags/common.js';
import { type ReadFlags, readStep, withReadFlags } from '../flags/read.js';

interface TemplateFlags extends RunFlags, ReadFlags, ProjectFlags {
  file?: string;
  type?: string;
  templates?: string;
  output: string;
}

const base = new Command('template')
  .description('turn rows into nested entities by a query template, as JSON lines')
  .argument('<input>', 'a file, a quoted glob, or - for standard input')
  .addOption(new Option('--file <template>', 'a YAML template').conflicts('type'))
  .option('--type <type>', 'DATABASE, SCHEMA, TABLE, COLUMN, FUNCTION, EXTRAS-PROCEDURE, or one from --templates')
  .option('--templates <folder>', 'templates named after their types, to use before the built-in ones')
  .option('--var <name=value>', `set one of ${ATTRIBUTE_NAMES.join(', ')}; may be repeated`, assignments)
  .option('--output <file>', 'the file to replace, or - for standard output', '-')
  .addOption(
    new Option('--input-format <format>', "the input's format (default: from its extension)").choices(FILE_FORMATS),
  );

export const command = withRunFlags(withReadFlags(base)).action(async (input: string, flags: TemplateFlags) => {
  const { file, type, templates, output, var: vars = {} } = flags;
  if (!file && !type) throw new ConfigError('name a template, with --file or --type');
  const stranger = Object.keys(vars).find((name) => !ATTRIBUTE_NAMES.some((known) => known === name));
  if (stranger)
    throw new ConfigError(`"${stranger}" is not a default attribute`, { hint: suggest(stranger, ATTRIBUTE_NAMES) });

  // JSON has types of its own, and its strings should come out as they went in.
  const inferTypes = !(flags.inputFormat ?? formatOfPath(input) ?? 'json').startsWith('json');
  const steps = {
    read: { ...readStep(input, flags), inferTypes },
    template: { template: file ? resolve(file) : type, templates, from: 'read' },
    write: { write: output, format: 'jsonl', from: 'template' },
  };
  const isRecorded = flags.onError === 'reject';
  await runOneShot({ name: 'template', steps, kinds: [read, template, write], vars, isRecorded }, flags);
});
