// Makes the shop example in a temporary folder, runs it, changes one order, and runs it again.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const main = resolve('dist/cli/main.js');
const cwd = mkdtempSync(join(tmpdir(), 'rowsmith-demo-'));
// The demo must never write to a real warehouse that the environment happens to name.
const env = { ...process.env, ROWSMITH_WAREHOUSE: 'warehouse.duckdb' };

function rowsmith(...args) {
  console.log(`\n$ rowsmith ${args.map((word) => (word.includes(' ') ? `"${word}"` : word)).join(' ')}`);
  execFileSync(process.execPath, [main, ...args], { cwd, env, stdio: 'inherit' });
}

try {
  rowsmith('init', '--example', 'shop');
  rowsmith('run');
  rowsmith('sql', 'select * from report.revenue order by day');

  console.log('\n# Order 2 is returned. Only the rows that it touches are worked out again.');
  const orders = join(cwd, 'data/orders.csv');
  writeFileSync(orders, readFileSync(orders, 'utf8').replace(/^(2,.*,)shipped$/m, '$1returned'));
  rowsmith('run');
  rowsmith('sql', 'select * from report.revenue order by day');
} finally {
  rmSync(cwd, { recursive: true });
}
