import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { benchPath, generated, rowsmith, run } from '../support.mjs';
import { scratchFolder, warehouses } from '../warehouses.mjs';

const MODELS = benchPath('inputs/shop-models');

const createTables = () => [
  'create schema if not exists report',
  ...readdirSync(MODELS).map(
    (file) => `create table report.${file.replace('.sql', '')} as ${readFileSync(join(MODELS, file), 'utf8')}`,
  ),
];

function projectOf(warehouse, refresh, defer) {
  const folder = scratchFolder(defer);
  cpSync(MODELS, join(folder, 'models/report'), { recursive: true });
  const steps = { report: { models: 'models', defaults: { refresh } } };
  writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ warehouse: warehouse.url, steps }));
  return folder;
}

function loaderOf(warehouse, data, tables, defer) {
  const folder = scratchFolder(defer);
  const steps = tables.flatMap((table) => [
    [table, { read: join(data, `${table}.csv`) }],
    [`keep_${table}`, { load: `shop.${table}`, from: table, mode: 'merge', key: ['id'] }],
  ]);
  writeFileSync(
    join(folder, 'rowsmith.yaml'),
    JSON.stringify({ warehouse: warehouse.url, steps: Object.fromEntries(steps) }),
  );
  return rowsmith('run', folder);
}

export default async function* models({ rows = 2_000_000, ...options }) {
  const { defer } = options;
  const data = generated(`shop-rounds-${rows}`, 'make-shop.mjs', (path) => [path, rows]);
  for await (const warehouse of warehouses(options)) {
    const [live, full] = ['auto', 'full'].map((refresh) => projectOf(warehouse, refresh, defer));
    const [first, second, loadChanges] = [1, 2, 3].map((round) =>
      loaderOf(warehouse, join(data, `changes-${round}`), ['orders', 'lines'], defer),
    );
    const from = (state) => () => warehouse.restore(state);
    const where = `${rows} orders on ${warehouse.name}`;
    run(loaderOf(warehouse, data, ['customers', 'orders', 'lines'], defer));
    warehouse.save('loaded');
    yield {
      title: `four models over ${where}`,
      contenders: [
        { name: 'create table as', before: from('loaded'), command: warehouse.client(createTables()) },
        { name: 'refresh: full', before: from('loaded'), command: rowsmith('run', full), limits: { ratio: 1.15 } },
        { name: 'refresh: auto', before: from('loaded'), command: rowsmith('run', live), limits: { ratio: 1.15 } },
      ],
    };

    for (const command of [first, rowsmith('run', live), second, rowsmith('run', live)]) run(command);
    warehouse.save('built');
    yield {
      title: `a run with nothing changed, over ${where}`,
      contenders: [
        { name: 'select 1', command: rowsmith('sql', 'select 1', '--warehouse', warehouse.url) },
        { name: 'run', command: rowsmith('run', live), limits: { ratio: 3 } },
      ],
    };
    yield {
      title: `the third load that changes a thousandth of ${where}`,
      contenders: [
        { name: 'read by no model', before: from('loaded'), command: loadChanges },
        { name: 'recorded', before: from('built'), command: loadChanges, limits: { ratio: 1.15 } },
      ],
    };

    warehouse.save('changed');
    yield {
      title: `a refresh after that load, over ${where}`,
      contenders: [
        { name: 'rebuild', before: from('changed'), command: rowsmith('run', live, '--full-refresh') },
        {
          name: 'refresh',
          before: from('changed'),
          command: rowsmith('run', live),
          limits: { ratio: warehouse.name === 'DuckDB' ? 0.15 : 0.06 },
        },
      ],
    };
    run(rowsmith('verify', '--project', live));
  }
}
