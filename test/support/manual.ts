import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './folder.js';

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const textOf = (page: string) => readFileSync(join(ROOT, page), 'utf8');

export const blocksOf = (page: string, language = '\\w+') =>
  [...textOf(page).matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'))].map(([, body]) => body);

/** The first example on a page of the manual that holds `text`. */
export function example(topic: string, text: string) {
  const block = blocksOf(`docs/${topic}.md`).find((body) => body.includes(text));
  if (!block) throw new Error(`docs/${topic}.md has no example with ${text}`);
  return block;
}
