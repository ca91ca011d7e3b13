import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { Summary } from './test/support/summary.js';

const source = (path: string) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^rowsmith$/, replacement: source('index.ts') },
      { find: /^rowsmith\/testing$/, replacement: source('api/testing.ts') },
      { find: /^rowsmith\/(catalog|roster)$/, replacement: source('packs/$1/index.ts') },
    ],
  },
  test: {
    globalSetup: ['test/support/global-setup.ts'],
    reporters: ['default', new Summary()],
    // Vitest would leave one core idle, but tests spend much of their time waiting for servers.
    maxWorkers: availableParallelism(),
    // A worker imports the source once, rather than once for each file.
    isolate: false,
    // Tests read warnings from the run's record.
    execArgv: ['--disable-warning=RowsmithWarning'],
    unstubEnvs: true,
    include: ['test/**/*.test.ts'],
    testTimeout: 120_000,
    hookTimeout: 600_000,
  },
});
