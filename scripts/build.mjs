// Installs the tools if they are missing, then compiles src/ into dist/.
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync, writeFileSync } from 'node:fs';

if (!['typescript', 'rolldown'].every((tool) => existsSync(`node_modules/${tool}`))) {
  // --global=false: a global install from git runs this script with npm's global flag still set.
  execFileSync('npm', ['ci', '--global=false', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'], {
    stdio: ['ignore', 2, 2],
    shell: process.platform === 'win32',
  });
}

rmSync('dist', { recursive: true, force: true });
try {
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
} catch {
  process.exit(1);
}

const { kinds } = await import('../dist/api/step-kinds.js');
const { editorSchema } = await import('../dist/project/schema.js');
writeFileSync('dist/schema.json', `${JSON.stringify(editorSchema(kinds), null, 2)}\n`);

await import('./bundle.mjs');
chmodSync('dist/cli/main.js', 0o755);
