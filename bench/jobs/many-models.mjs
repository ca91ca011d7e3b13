import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { rowsmith, run } from '../support.mjs';
import { dbtOutput, scratchFolder, warehouses } from '../warehouses.mjs';

const SOURCE = [
  'create schema raw',
  'create table raw.items as select n as id, n % 7 as kind, n * 3 as amount from generate_series(1, 1000) as series(n)',
];

/** Ten chains, in which every fourth model also joins its neighbour. `named` spells an earlier model's table. */
function queryOf(index, named) {
  if (index < 10) return `select id, kind, amount + ${index} as amount from raw.items`;
  if (index % 4 > 0) return `select id, kind, amount + 1 as amount from ${named(index - 10)} where amount >= 0`;
  return `select a.id, a.kind, a.amount + b.kind as amount from ${named(index - 10)} a join ${named(index - 9)} b on a.id = b.id`;
}

function folderOf(files, defer) {
  const folder = scratchFolder(defer);
  for (const [name, content] of files) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
  return folder;
}

const each = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function rowsmithProject(warehouse, count, defer) {
  const steps = {
    raw: { external: 'raw.items' },
    all: { models: 'models', defaults: { expect: { unique: ['id'], not_null: ['id'] } } },
  };
  const models = each(count, (index) => [`models/marts/m${index}.sql`, queryOf(index, (other) => `marts.m${other}`)]);
  return folderOf([['rowsmith.yaml', { warehouse: warehouse.url, steps }], ...models], defer);
}

function dbtProject({ url }, count, defer) {
  const columns = [{ name: 'id', data_tests: ['unique', 'not_null'] }];
  return folderOf(
    [
      ['dbt_project.yml', { name: 'many', profile: 'many', models: { '+materialized': 'table' } }],
      [
        'profiles.yml',
        { many: { target: 'bench', outputs: { bench: { ...dbtOutput(url), schema: 'marts', threads: 4 } } } },
      ],
      ['models/schema.yml', { version: 2, models: each(count, (index) => ({ name: `m${index}`, columns })) }],
      ...each(count, (index) => [`models/m${index}.sql`, queryOf(index, (other) => `{{ ref('m${other}') }}`)]),
    ],
    defer,
  );
}

/** DBT names the `dbt` of a virtual environment that has dbt-duckdb and dbt-postgres. */
export default async function* manyModels({ rows: count = 200, ...options }) {
  const { defer } = options;
  for await (const warehouse of warehouses(options)) {
    const [many, one] = [count, 1].map((size) => rowsmithProject(warehouse, size, defer));
    const before = () => [warehouse.restore(), run(warehouse.client(SOURCE))];
    const check = () => run(warehouse.client([`select id from marts.m${count - 1}`]));
    const dbt = process.env.DBT && dbtProject(warehouse, count, defer);
    const underDbt = dbt && {
      name: 'dbt build',
      command: [process.env.DBT, 'build', '--quiet', '--project-dir', dbt, '--profiles-dir', dbt],
      env: { DBT_SEND_ANONYMOUS_USAGE_STATS: 'false', DO_NOT_TRACK: '1' },
      before,
      check,
    };
    yield {
      title: `${count} small models with ${count * 2} checks on ${warehouse.name}`,
      contenders: [
        ...(underDbt ? [underDbt] : []),
        { name: 'rowsmith', before, command: rowsmith('run', many), check, limits: underDbt ? { ratio: 0.2 } : {} },
      ],
    };
    yield {
      title: `a run of them with nothing changed on ${warehouse.name}`,
      contenders: [
        { name: 'select 1', command: rowsmith('sql', 'select 1', '--warehouse', warehouse.url) },
        { name: 'run', command: rowsmith('run', many), limits: { ratio: 3 } },
      ],
    };
    yield {
      title: `their plan on ${warehouse.name}`,
      contenders: [
        { name: 'one model', command: rowsmith('plan', one) },
        { name: `${count} models`, command: rowsmith('plan', many), limits: { ratio: 3 } },
      ],
    };
  }
}
