import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { globSync } from 'tinyglobby';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { kinds } from '../../src/api/step-kinds.js';
import { loadProject } from '../../src/project/load.js';
import { snakeCase, stepSchema } from '../../src/project/schema.js';
import { folder, ROOT } from '../support/folder.js';
import { blocksOf, PAGES, pageOn, textOf } from '../support/manual.js';

describe.each(PAGES)('%s', (page) => {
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

test.each(['keys', 'commands'])('the page of %s is what npm run reference makes', async (topic) => {
  const { stdout } = await promisify(execFile)(process.execPath, ['scripts/reference.mjs', topic], { cwd: ROOT });
  expect(textOf(pageOn(topic))).toBe(stdout);
});

test('the reference lists every error code', () => {
  const sources = globSync('src/**/*.ts', { cwd: ROOT }).map(textOf);
  const codes = [...sources.join('').matchAll(/readonly code: string = '(\w+)'/g)].map(([, code]) => code);
  expect(codes).toContain('CHECK');
  expect(codes.filter((code) => !textOf(pageOn('overview')).includes(`| \`${code}\``))).toEqual([]);
});

test('the reference links every kind of step to a guide', () => {
  const names = kinds.map(({ name }) => snakeCase(name));
  expect(names).toContain('singer_tap');
  expect(names.filter((name) => !textOf(pageOn('overview')).includes(`[\`${name}\`](../guides/`))).toEqual([]);
});

test('the reference names every key and command', async () => {
  const keys = kinds.flatMap((kind) => Object.keys(stepSchema(kind).shape)).map(snakeCase);
  const commands = [...(await folder().ok('--help')).stdout.matchAll(/^ {2}([a-z-]+) \[options\]/gm)].map(
    ([, name]) => name,
  );
  expect(commands).toContain('run');
  expect(keys.filter((name) => !textOf(pageOn('keys')).includes(`\n${name} (`))).toEqual([]);
  expect(commands.filter((name) => !textOf(pageOn('commands')).includes(`## \`${name}`))).toEqual([]);
});
