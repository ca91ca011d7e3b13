// Runs test/soak, and the files that have property tests with many more cases and a new seed. Arguments go to Vitest.
import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { globSync } from 'tinyglobby';

const { ROWSMITH_TEST_SEED = `${randomInt(2 ** 30)}`, ROWSMITH_TEST_SCALE = '20' } = process.env;
const env = { ...process.env, ROWSMITH_TEST_SEED, ROWSMITH_TEST_SCALE, ROWSMITH_TEST_TIER: 'soak' };
const files = globSync('test/**/*.test.ts').filter((file) => readFileSync(file, 'utf8').includes('support/random.js'));

console.log(
  `To repeat: ROWSMITH_TEST_SEED=${ROWSMITH_TEST_SEED} ROWSMITH_TEST_SCALE=${ROWSMITH_TEST_SCALE} npm run test:soak`,
);
const vitest = [
  'node_modules/vitest/vitest.mjs',
  'run',
  '--testTimeout=0',
  'test/soak',
  ...files,
  ...process.argv.slice(2),
];
process.exitCode = spawnSync(process.execPath, vitest, { env, stdio: 'inherit' }).status ?? 1;
