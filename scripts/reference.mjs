// Prints a page of the reference, made from the built schemas or the command's own help.
// node scripts/reference.mjs keys|commands > docs/reference/NAME.md
import { readFileSync } from 'node:fs';
import { kinds } from '../dist/api/step-kinds.js';
import { buildProgram } from '../dist/cli/program.js';
import { commonOptions, snakeCase } from '../dist/project/schema.js';

function typeOf(schema) {
  if (schema.enum) return schema.enum.join(', ');
  const types = schema.anyOf?.map(typeOf).filter((type) => type !== 'any') ?? [schema.type ?? 'any'].flat();
  return [...new Set(types.flatMap((type) => type.split(' or ')))]
    .map((type) => ({ array: 'list', object: 'map', string: 'text' })[type] ?? type)
    .join(' or ');
}

function section(title, properties, names = Object.keys(properties)) {
  const line = (name) =>
    `${name} (${typeOf(properties[name])})${properties[name].description ? `\n    ${properties[name].description}` : ''}`;
  return `## ${title}\n\n\`\`\`text\n${names.map(line).join('\n')}\n\`\`\``;
}

function keys() {
  const { properties } = JSON.parse(readFileSync(new URL('../dist/schema.json', import.meta.url), 'utf8'));
  const steps = properties.steps.additionalProperties.anyOf;
  const namesOf = ({ shape }) => Object.keys(shape).map(snakeCase);
  return [
    '# Keys',
    'Every key of `rowsmith.yaml`, as its schema describes it. In TypeScript they are camelCase.',
    section('A project', properties),
    section('Every step', steps[0].properties, namesOf(commonOptions)),
    ...kinds.map((kind, index) =>
      section(`\`${snakeCase(kind.name)}\``, steps[index].properties, namesOf(kind.options)),
    ),
  ];
}

async function commands() {
  const sections = (command, path) => [
    `## \`${path}\`\n\n\`\`\`text\n${command.configureHelp({ helpWidth: 110 }).helpInformation()}\`\`\``,
    ...command.commands.flatMap((child) => sections(child, `${path} ${child.name()}`)),
  ];
  return ['# Commands', 'What `--help` prints for each.', ...sections(await buildProgram(), 'rowsmith')];
}

console.log((await { keys, commands }[process.argv[2]]()).join('\n\n'));
