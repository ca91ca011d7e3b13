import { existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { environment, setVariable } from '../support/environment.js';
import { warn } from '../support/scope.js';
import { noteDotEnv } from '../support/secret-origins.js';
import { readSourceText } from '../support/source-text.js';

const PROJECT_FILES = [
  'rowsmith.yaml',
  'rowsmith.yml',
  'rowsmith.ts',
  'rowsmith.config.ts',
  'rowsmith.js',
  'rowsmith.mjs',
];

/** The project file that a folder holds or a path names, if there is one. */
export function findProjectFile(project = '.'): string | undefined {
  const path = resolve(project);
  if (statSync(path, { throwIfNoEntry: false })?.isFile()) return path;
  return PROJECT_FILES.map((name) => join(path, name)).find((file) => existsSync(file));
}

/** Adds a folder's `.env` to the environment. What is already set wins. */
export function loadDotEnv(directory: string): void {
  const file = join(directory, '.env');
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return;
  const text = readSourceText(file).replace(/\r\n?/g, '\n');
  const known = environment();
  for (const [key, value = ''] of Object.entries(parseEnv(text))) {
    // Node 20 joins an indent, and any lines before it that have no =, to a name.
    const name = /^\s*(?:export\s+)?([\w.-]+)\s*$/.exec(key.slice(key.lastIndexOf('\n') + 1))?.[1];
    if (!name || known[name] !== undefined) continue;
    if (text.includes(`${name}=${value}#`))
      warn(`.env: the # in ${name} starts a comment; put the value in quotes to keep it`);
    setVariable(name, value);
    noteDotEnv(name, value);
    known[name] = value;
  }
}

/** The folder that holds a project's `.rowsmith`. */
export function projectDirectory(project = '.'): string {
  const file = findProjectFile(project);
  return file ? dirname(file) : resolve(project);
}
