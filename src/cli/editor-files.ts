import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const inPackage = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

export const TSCONFIG = `${JSON.stringify({ extends: './.rowsmith/tsconfig.json', include: ['**/*.ts'] }, null, 2)}\n`;

/** Tells an editor about this copy of Rowsmith. The files hold its path, so they are not for checking in. */
export function writeEditorFiles(project: string): void {
  const folder = join(project, '.rowsmith');
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    target: 'es2023',
    module: 'preserve',
    allowImportingTsExtensions: true,
    paths: {
      rowsmith: [inPackage('index.d.ts')],
      'rowsmith/testing': [inPackage('api/testing.d.ts')],
      'rowsmith/*': [inPackage('packs/*/index.d.ts')],
    },
  };
  mkdirSync(folder, { recursive: true });
  cpSync(inPackage('schema.json'), join(folder, 'schema.json'));
  writeFileSync(join(folder, 'tsconfig.json'), `${JSON.stringify({ compilerOptions }, null, 2)}\n`);
}
