import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { rowsmith, run } from '../support.mjs';
import { dbtOutput, scratchFolder, warehouses } from '../warehouses.mjs';

const sources = (orders) => [
  'create schema raw',
  `create table raw.customers as select n as id, 'customer ' || n as name from generate_series(1, ${Math.ceil(orders / 10)}) as series(n)`,
  `create table raw.orders as
   select n as id, n % ${Math.ceil(orders / 10)} + 1 as customer_id, date '2020-01-01' + cast(n % 2000 as integer) as day
   from generate_series(1, ${orders}) as series(n)`,
  `create table raw.items as
   select n as id, n % ${orders} + 1 as order_id, n % 97 as cents from generate_series(1, ${orders * 2}) as series(n)`,
];

const MODELS = {
  ...Object.fromEntries(
    ['customers', 'orders', 'items'].map((name) => [
      `stg_${name}`,
      `{{ config(materialized='view') }} select * from {{ source('raw', '${name}') }}`,
    ]),
  ),
  orders: `
    select orders.*, totals.cents, row_number() over (partition by customer_id order by day, id) as nth
    from {{ ref('stg_orders') }} as orders
    left join (select order_id, sum(cents) as cents from {{ ref('stg_items') }} group by 1) as totals on order_id = id`,
  customers: `
    select customers.*, spent.cents, spent.last_day
    from {{ ref('stg_customers') }} as customers
    left join (select customer_id, sum(cents) as cents, max(day) as last_day from {{ ref('orders') }} group by 1) as spent
      on customer_id = id`,
};

function projects({ url }, defer) {
  const folder = scratchFolder(defer);
  const columns = [{ name: 'id', data_tests: ['unique', 'not_null'] }];
  const files = {
    'rowsmith.yaml': { warehouse: url, steps: { shop: { dbt: '.' } } },
    'dbt_project.yml': { name: 'shop', profile: 'shop', models: { '+materialized': 'table' } },
    'profiles.yml': {
      shop: { target: 'bench', outputs: { bench: { ...dbtOutput(url), schema: 'marts', threads: 4 } } },
    },
    'models/schema.yml': {
      version: 2,
      sources: [{ name: 'raw', tables: ['customers', 'orders', 'items'].map((name) => ({ name })) }],
      models: Object.keys(MODELS).map((name) => ({ name, columns })),
    },
    ...Object.fromEntries(Object.entries(MODELS).map(([name, sql]) => [`models/${name}.sql`, sql])),
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
  return folder;
}

/** DBT names the `dbt` of a virtual environment that has dbt-duckdb and dbt-postgres. */
export default async function* dbt({ rows: orders = 1_000_000, ...options }) {
  if (!process.env.DBT) return console.log('dbt: left out, since DBT is not set');
  for await (const warehouse of warehouses(options)) {
    const folder = projects(warehouse, options.defer);
    const flags = ['--quiet', '--no-send-anonymous-usage-stats', '--project-dir', folder, '--profiles-dir', folder];
    const build = [process.env.DBT, 'build', ...flags];
    run(warehouse.client(sources(orders)));
    run(build);
    run(rowsmith('run', folder));
    warehouse.save('built');
    const change = `update raw.items set cents = cents + 1 where order_id <= ${Math.ceil(orders / 1000)}`;
    const before = () => [warehouse.restore('built'), run(warehouse.client([change]))];
    yield {
      title: `a dbt project with 10 tests, after a thousandth of ${orders} orders change, on ${warehouse.name}`,
      contenders: [
        { name: 'dbt build', before, command: build },
        {
          name: 'rowsmith',
          before,
          command: rowsmith('run', folder),
          check: () => run(rowsmith('verify', '--project', folder)),
          limits: { ratio: 0.1 },
        },
      ],
    };
  }
}
