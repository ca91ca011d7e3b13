import { execFile } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { folder, MAIN, ROOT } from './folder.js';

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const textOf = (page: string) => readFileSync(join(ROOT, page), 'utf8');

export const blocksOf = (page: string, language = '\\w+') =>
  [...textOf(page).matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'))].map(([, body]) => body);

export const pageOn = (topic: string) => PAGES.find((page) => page.endsWith(`/${topic}.md`));

/** The first example on a page of the manual that holds `text`. */
export function example(topic: string, text: string) {
  const block = blocksOf(pageOn(topic)).find((body) => body.includes(text));
  if (!block) throw new Error(`docs/${topic}.md has no example with ${text}`);
  return block;
}

/** A reader's folder, with `rowsmith` and the shell scripts in `programs` on its PATH. */
export function desk(files = {}, programs = {}, variables = {}) {
  const place = folder(files, variables);
  for (const [name, body] of Object.entries({ rowsmith: `exec "${process.execPath}" "${MAIN}" "$@"`, ...programs })) {
    place.write({ [`bin/${name}`]: `#!/bin/sh\n${body}\n` });
    chmodSync(place.path(`bin/${name}`), 0o755);
  }
  mkdirSync(place.path('node_modules'));
  symlinkSync(ROOT, place.path('node_modules/rowsmith'));
  const PATH = place.path('bin') + delimiter + process.env.PATH;
  const env = { ...process.env, ROWSMITH_WAREHOUSE: '', DATABASE_URL: '', PATH, ...variables };
  const type = async (script: string) =>
    (await promisify(execFile)('sh', ['-ec', script], { cwd: place.path(), env })).stdout;
  return { ...place, type };
}

/** Does as a page says: saves or adds to each file, and types each command. Returns how many commands there were. */
export async function replay(page: string, { write, read, type }: ReturnType<typeof desk>) {
  let commands = 0;
  for (const [, lead, language, body] of page.matchAll(/([^\n]*)\n\n```(\w+)\n(.*?)^```/gms)) {
    const [, verb, name] = /(Save this as|to the end of) `(.*?)`/.exec(lead) ?? [];
    if (name) write({ [name]: verb === 'Save this as' ? body : read(name) + body });
    for (const exchange of language === 'console' ? body.split(/^\$ /m).slice(1) : []) {
      const [command, ...printed] = exchange.split('\n');
      expect(await type(command), command).toBe(printed.join('\n'));
      commands++;
    }
  }
  return commands;
}
