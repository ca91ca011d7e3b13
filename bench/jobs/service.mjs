import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { startPipeline } from '../../dist/index.js';
import { psql, startPostgres } from '../postgres.mjs';
import { judge, run } from '../support.mjs';

const TOTALS =
  'select region, count(*) as sales, sum(amount) as amount from public.sale join public.shop on shop.id = sale.shop group by region';
const WRITES_A_SECOND = 500;
const SECONDS = 15;
const IDLE_MODELS = 200;

const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];

async function connect(url, defer) {
  const client = new pg.Client(url);
  await client.connect();
  defer(() => client.end());
  return client;
}

/** Each write adds one sale, so the count that a watcher sees says which commits have reached it. */
async function latencies(live, writer, rows) {
  const [commits, lags, sales] = [[], [], new Map()];
  const writing = async () => {
    for (const began = performance.now(); commits.length < WRITES_A_SECOND * SECONDS; ) {
      const wait = began + (commits.length * 1000) / WRITES_A_SECOND - performance.now();
      if (wait > 0) await sleep(wait);
      await writer.query('insert into sale (shop, amount) values ($1, 1)', [1 + Math.floor(Math.random() * 1000)]);
      commits.push(performance.now());
    }
  };
  let written;
  for await (const { upserts } of live.watch('report.totals', { key: ['region'] })) {
    written ??= writing();
    for (const row of upserts) sales.set(row.region, row.sales);
    const seen = [...sales.values()].reduce((sum, count) => sum + count) - rows;
    const now = performance.now();
    while (lags.length < seen) lags.push(now - (commits[lags.length] ?? now));
    if (seen === WRITES_A_SECOND * SECONDS) break;
  }
  await written;
  return { lags, rate: (commits.length * 1000) / (commits.at(-1) - commits[0]) };
}

async function queryTimes(live, client) {
  const contenders = [
    (region) => live.query('select * from report.totals where region = $region', { region }),
    async (region) => (await client.query('select * from report.totals where region = $1', [region])).rows,
  ];
  const times = contenders.map(() => []);
  for (let round = 0; round < 5000; round++) {
    for (const [index, query] of contenders.entries()) {
      const began = performance.now();
      if ((await query(round % 40)).length !== 1) throw new Error('a query did not give one row');
      times[index].push(performance.now() - began);
    }
  }
  return times.map((some) => quantile(some, 0.5));
}

async function idleShare() {
  await sleep(8000);
  const [began, before] = [performance.now(), process.cpuUsage()];
  await sleep(SECONDS * 1000);
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 10 / (performance.now() - began);
}

/** It times a pipeline inside this process rather than a command, so it prints its own figures. */
export default async function service({ rows = 200_000, defer }) {
  const warehouse = await startPostgres(defer);
  run(
    psql(warehouse, [
      'create table shop (id integer primary key, region integer)',
      'create table sale (id serial primary key, shop integer, amount integer)',
      'insert into shop select n, n % 40 from generate_series(1, 1000) as n',
      `insert into sale (shop, amount) select 1 + n % 1000, n % 100 from generate_series(1, ${rows}) as n`,
      'analyze',
    ]),
  );
  const start = async (name, steps) => {
    const live = await startPipeline({ name, warehouse, steps: { tables: { external: 'public.*' }, ...steps } });
    defer(() => live.stop());
    return live;
  };
  const client = await connect(warehouse, defer);
  const live = await start('busy', { totals: { model: TOTALS, into: 'report.totals', lag: '100ms' } });
  const { lags, rate } = await latencies(live, client, rows);
  judge('writes a second', rate, WRITES_A_SECOND * 0.98, true);
  judge('median ms from a commit to a watcher', quantile(lags, 0.5), 250);
  judge('99th percentile', quantile(lags, 0.99), 1000);
  const [ours, plain] = await queryTimes(live, client);
  judge(`live.query of one row (${ours.toFixed(3)} ms) against the driver`, ours / plain, 2);
  await live.stop();

  const models = Array.from({ length: IDLE_MODELS }, (_, n) => [
    `m${n}`,
    { model: `select region, count(*) + ${n} as n from public.shop group by region`, into: `idle.m${n}`, lag: '100ms' },
  ]);
  await start('idle', Object.fromEntries(models));
  judge(`percent of a core for an idle follower of ${IDLE_MODELS} models`, await idleShare(), 2);
  return { title: `startPipeline on PostgreSQL, over ${rows} rows`, contenders: [] };
}
