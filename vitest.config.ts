import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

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
    globalSetup: ['test/support/programs.ts'],
    include: ['test/**/*.test.ts'],
    testTimeout: 120_000,
    hookTimeout: 600_000,
  },
});
