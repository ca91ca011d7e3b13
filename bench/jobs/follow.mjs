import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { psql, startPostgres } from '../postgres.mjs';
import { rowsmith, run } from '../support.mjs';
import { scratchFolder } from '../warehouses.mjs';

const MODEL =
  'select region, count(*) as sales, sum(amount) as amount from public.sale join public.shop on shop.id = sale.shop group by region';
const MARKS = 20;

async function connect(url, defer) {
  const client = new pg.Client(url);
  await client.connect();
  defer(() => client.end());
  return client;
}

/** It times single changes rather than a command, so its figures are in its title. */
export default async function follow({ rows = 200_000, defer }) {
  const source = await startPostgres(defer);
  const warehouse = source.replace(/postgres$/, 'work');
  run(
    psql(source, [
      'create database work',
      'create table shop (id integer primary key, region integer)',
      'create table sale (id serial primary key, shop integer, amount integer)',
      'insert into shop select n, n % 40 from generate_series(1, 1000) as n union all select 0, -1',
      `insert into sale (shop, amount) select 1 + n % 1000, n % 100 from generate_series(1, ${rows}) as n`,
    ]),
  );
  const folder = scratchFolder(defer);
  const steps = {
    feed: { changes: source, tables: ['public.shop', 'public.sale'] },
    keep: { load: '*', from: 'feed' },
    totals: { model: MODEL, into: 'report.totals', lag: '1s' },
  };
  writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ warehouse, steps }));
  run(rowsmith('run', folder));
  const [program, ...args] = rowsmith('run', folder, '--follow');
  const follower = spawn(program, args, { stdio: 'ignore' });
  const ended = once(follower, 'exit');
  defer(() => follower.kill() && ended);

  const [writer, marker, reader] = [
    await connect(source, defer),
    await connect(source, defer),
    await connect(warehouse, defer),
  ];
  const change = `update sale set amount = amount + 1 where id = any(array(select 1 + floor(random() * ${rows})::integer from generate_series(1, 10)))`;
  const busy = setInterval(() => void writer.query(change), 20);
  defer(() => clearInterval(busy));
  const lags = [];
  // The first mark also waits for the follower to start, and is left out.
  for (let mark = 1; mark <= MARKS + 1; mark++) {
    await marker.query('insert into sale (shop, amount) values (0, 1)');
    const committed = performance.now();
    while (Number((await reader.query('select sales from report.totals where region = -1')).rows[0]?.sales) !== mark) {
      if (performance.now() - committed > 60_000) throw new Error('a change did not reach the model within a minute');
      await sleep(20);
    }
    if (mark > 1) lags.push((performance.now() - committed) / 1000);
    await sleep(Math.random() * 500);
  }
  lags.sort((a, b) => a - b);
  const [median, worst] = [lags[MARKS / 2], lags.at(-1)].map((seconds) => seconds.toFixed(2));
  return {
    title: `with 500 updates a second to ${rows} rows, a commit shows in a model after ${median} s, and at worst ${worst} s`,
    contenders: [],
  };
}
