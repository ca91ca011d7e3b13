import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/folder.js';
import { textOf } from '../support/manual.js';

const page = textOf('docs/architecture.md');
const folders = readdirSync(join(ROOT, 'src')).filter((name) => !name.includes('.'));

test('the architecture names only paths that exist', () => {
  const paths = [...page.matchAll(/`([\w/-]+(?:\/|\.ts))`/g)].map(([, path]) => path);
  const bases = ['.', 'src', ...folders.map((name) => `src/${name}`)];
  expect(paths).toContain('project/compile.ts');
  expect(paths.filter((path) => !bases.some((base) => existsSync(join(ROOT, base, path))))).toEqual([]);
});

test('the architecture shows every layer', () => {
  expect(folders.filter((name) => !page.includes(`\n  ${name}/ `))).toEqual([]);
});
