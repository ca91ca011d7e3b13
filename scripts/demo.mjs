// Makes the library example in a temporary folder, runs it and shows its table.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const main = resolve('dist/cli/main.js');
const cwd = mkdtempSync(join(tmpdir(), 'rowsmith-demo-'));
// The demo must never write to a real warehouse that the environment happens to name.
const env = { ...process.env, ROWSMITH_WAREHOUSE: 'warehouse.duckdb' };

try {
  for (const args of [['init'], ['run'], ['sql', 'select * from library.notice']]) {
    console.log(`\n$ rowsmith ${args.map((word) => (word.includes(' ') ? `"${word}"` : word)).join(' ')}`);
    execFileSync(process.execPath, [main, ...args], { cwd, env, stdio: 'inherit' });
  }
} finally {
  rmSync(cwd, { recursive: true });
}
