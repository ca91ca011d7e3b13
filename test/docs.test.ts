import { execSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { kinds } from '../src/builtins.js';
import { loadProject } from '../src/project/load.js';
import { snakeCase, stepSchema } from '../src/project/schema.js';
import { folder, MAIN, ROOT } from './support/folder.js';

const pages = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const textOf = (page: string) => readFileSync(join(ROOT, page), 'utf8');
const blocksOf = (page: string, language: string) =>
  [...textOf(page).matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'))].map(([, body]) => body);

test("the README's commands print what it says", () => {
  const place = folder({
    'orders.jsonl': blocksOf('README.md', 'jsonl')[0],
    'rowsmith.yaml': blocksOf('README.md', 'yaml')[0],
  });
  const exchanges = blocksOf('README.md', 'console')
    .join('')
    .split(/^\$ rowsmith /m)
    .slice(1);
  expect(exchanges).toHaveLength(4);
  for (const exchange of exchanges) {
    const [command, ...printed] = exchange.split('\n');
    const options = { cwd: place.path(), stdio: 'pipe', env: { ...process.env, ROWSMITH_WAREHOUSE: '' } } as const;
    expect(execSync(`"${process.execPath}" "${MAIN}" ${command}`, options).toString()).toBe(printed.join('\n'));
  }
});

describe.each(pages)('%s', (page) => {
  test('links to pages and headings that exist', () => {
    const anchorsOf = (path) =>
      [...textOf(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const broken = [...textOf(page).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g)].filter(([, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
    });
    expect(broken.map(([link]) => link)).toEqual([]);
  });

  const projects = blocksOf(page, 'yaml').filter((yaml) => parse(yaml).steps);
  test.each(projects.map((yaml, index) => [index + 1, yaml]))(
    'project %i is sound, but for the files and steps that it leaves out',
    async (_, yaml) => {
      const withUrls = yaml.replace(/\$\{[A-Z_]+\}/g, 'postgres://example.org/db');
      const problems = await loadProject(folder({ 'rowsmith.yaml': withUrls }).path(), kinds).then(
        () => [],
        (error) => error.problems,
      );
      expect(
        problems
          .map(({ message }) => message)
          .filter((message) => !/there is no (file|folder|step)|cannot be read|ENOENT/.test(message)),
      ).toEqual([]);
    },
  );
});

test('the reference names every key and command', async () => {
  const keys = kinds.flatMap((kind) => Object.keys(stepSchema(kind).shape)).map(snakeCase);
  const commands = [...(await folder().ok('--help')).stdout.matchAll(/^ {2}([a-z-]+) \[options\]/gm)].map(
    ([, name]) => name,
  );
  expect(commands).toContain('run');
  expect(
    [...keys, ...commands].filter((name) => !new RegExp(`\`${name}[\` ]`).test(textOf('docs/reference.md'))),
  ).toEqual([]);
});
