import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { IS_NODE_TOO_OLD_FOR_KAFKA, KAFKA_TESTS } from './test/support/programs.js';
import { IS_QUICK } from './test/support/servers.js';
import { Summary } from './test/support/summary.js';

const source = (path: string) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

/** Left out of `npm run test:quick`: files that mostly start the command, kill it, or try very many cases. */
const SLOW = [
  'test/{cli,server}/**',
  'test/fuzz.test.ts',
  'test/docs/{examples,service,tutorial}.test.ts',
  'test/api/{replicas,start-pipeline}.test.ts',
  'test/run/follow/**',
  'test/steps/sources/{http,http-paging,http-services,read-new-files,watch}.test.ts',
  'test/project/environment.test.ts',
  'test/steps/dbt/{live,import}.test.ts',
  'test/run/report/**',
  'test/run/execute/backfill.test.ts',
  'test/run/inspect/row-types.test.ts',
  'test/warehouse/{column-names,erase}.test.ts',
  'test/models/{aggregates,derive,differential,external,models,refresh,writers,written-queries}.test.ts',
  'test/engine/inference/{fast-path,parallel-scan}.test.ts',
  'test/connectors/{singer,remote}/**',
  'test/connectors/databases/{cursor,extract,mirror}.test.ts',
  'test/connectors/debezium/debezium.test.ts',
  'test/packs/{catalog,roster}.test.ts',
  'test/run/executors/**',
  'test/run/execute/{follow,killed}.test.ts',
  'test/run/state/{later-runs,model,ownership,positions}.test.ts',
  'test/run/execute/same-inputs.test.ts',
  'test/support/marked-values.test.ts',
  'test/steps/code/process.test.ts',
  'test/warehouse/adapters/commit.test.ts',
  'test/warehouse/adapters/postgres/statistics.test.ts',
  'test/warehouse/load/keys.test.ts',
  'test/warehouse/load/history/{history,model,resync}.test.ts',
  'test/warehouse/load/{child-tables,merge-deletes}.test.ts',
  'test/warehouse/metadata/migrations.test.ts',
  'test/warehouse/adapters/duckdb/file.test.ts',
  'test/run/for-each.test.ts',
  'test/run/inspect/lineage.test.ts',
  'test/api/separate-calls.test.ts',
  'test/sql/round-trip.test.ts',
  'test/engine/duckdb/memory.test.ts',
];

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
    // Vitest would leave a core idle, but tests spend much of their time waiting for servers.
    maxWorkers: availableParallelism() + (IS_QUICK ? 0 : 1),
    // A worker imports the source once, rather than once for each file.
    isolate: false,
    // Tests read warnings from the run's record.
    execArgv: ['--disable-warning=RowsmithWarning'],
    unstubEnvs: true,
    include: ['test/**/*.test.ts'],
    exclude: [
      ...(IS_QUICK ? SLOW : []),
      ...(IS_NODE_TOO_OLD_FOR_KAFKA ? KAFKA_TESTS : ['test/connectors/kafka/newer-node.test.ts']),
      ...(process.env.ROWSMITH_TEST_TIER === 'soak' ? [] : ['test/soak/**']),
    ],
    testTimeout: 300_000,
    hookTimeout: 600_000,
  },
});
