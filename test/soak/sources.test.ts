import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { serve } from '../support/api.js';
import { folder, project } from '../support/folder.js';
import { applyTo, byId } from '../support/live.js';
import { hasPostgres, psql, usePostgres } from '../support/postgres.js';
import { queryLines } from '../support/query.js';

/**
 * An API, a landing folder, a followed database, a mirror and an application's own table feed live models and a watcher,
 * while the follower is killed, its disk fills and the databases restart.
 */

const SECONDS = Number(process.env.ROWSMITH_SOAK_SECONDS ?? 1200);
const KEPT_RUNS = 20;

const MODELS = {
  'models/report/totals.sql': `
    select name, count(sale.id) as sales, sum(amount) as amount
    from public.account left join shop.sale on sale.account = account.id
    group by name`,
  'models/report/newest.sql': `
    select ticket.id, name, rank() over (partition by name order by version desc) as nth
    from shop.ticket join public.account on account.id = ticket.account`,
  'models/report/visits.sql': `
    select page.title, count(*) as visits, max(visit.seconds) as longest
    from app.visit left join site.page on page.id = visit.page
    group by page.title`,
};

/** A limit on file size makes a process's writes fail part-way, as a full disk does, and needs no rights. */
const limitFiles = (pid, bytes) => spawnSync('prlimit', [`--pid=${pid}`, `--fsize=${bytes}:`]).status === 0;

const bytesIn = (path) =>
  readdirSync(path, { recursive: true }).reduce((sum, name) => sum + statSync(join(path, name)).size, 0);

describe.skipIf(!hasPostgres)('under kills and restarts', () => {
  const server = usePostgres();
  test.each(['DuckDB', 'PostgreSQL'])('every table on %s ends equal to its source', { timeout: 0 }, async (kind) => {
    const below = (limit) => Math.floor(Math.random() * limit);
    const [tickets, sales] = [new Map(), new Map()];
    const { origin } = await serve(({ query }) =>
      [...tickets.values()].filter(({ version }) => version >= Number(query.since ?? 0)),
    );
    const copy = new Map();
    let isFlaky = true;
    const receiver = await serve(({ body }, response) => {
      const fails = isFlaky && below(4) === 0;
      if (!fails || below(2) === 0) applyTo(copy, JSON.parse(body).rows);
      response.writeHead(fails ? [400, 500][below(2)] : 200).end();
    });
    const source = await server.database(`
      create table account (id integer primary key, name text); insert into account values (0, null);
      create table page (id integer primary key, title text, updated_at timestamptz default now());
      insert into page values (0, 'home')`);
    const place = folder(MODELS, { NO_PROXY: '127.0.0.1' });
    const warehouse = kind === 'DuckDB' ? place.path('warehouse.duckdb') : await server.database();
    const steps = {
      tickets: { http: origin, cursor: { column: 'version', param: 'since' }, key: ['id'], schedule: '*/2 * * * * *' },
      keep_tickets: { load: 'shop.ticket', from: 'tickets' },
      sales: { read: 'landing/*.csv', only_new: true, settle: '200ms' },
      keep_sales: { load: 'shop.sale', from: 'sales', mode: 'append' },
      accounts: { changes: source, tables: ['public.account'] },
      keep_accounts: { load: '*', from: 'accounts' },
      pages: { extract: { tables: ['page'] }, connection: source, cursor: 'updated_at', schedule: '*/3 * * * * *' },
      keep_pages: { load: 'site', from: 'pages' },
      visits: { external: 'app.visit' },
      reports: { models: 'models', defaults: { lag: '1s' } },
      changed: { watch: 'report.newest', key: ['id'] },
      push: { post: receiver.origin, from: 'changed', batch: 20 },
    };
    await queryLines(warehouse, 'create schema app; create table app.visit (page integer, seconds integer)');
    let round = 0;
    const change = async () => {
      const [id, account] = [below(200), below(50)];
      tickets.set(id, { id, account, version: ++round });
      sales.set(round, { id: round, account, amount: below(1000) });
      place.write({ [`landing/${round}.csv`]: `id,account,amount\n${Object.values(sales.get(round))}\n` });
      const upsert = `insert into account values (${account}, 'n${below(9)}') on conflict (id) do update set name = excluded.name`;
      await psql(source, below(5) === 0 ? `delete from account where id = ${account}` : upsert);
      await psql(
        source,
        `insert into page values (${below(20)}, 't${below(6)}') on conflict (id) do update set title = excluded.title, updated_at = now()`,
      );
      const visit = `insert into app.visit values (${below(22)}, ${round})`;
      if (below(3) === 0)
        await queryLines(warehouse, below(6) === 0 ? `delete from app.visit where page = ${below(22)}` : visit);
    };
    await change();
    place.write(project(steps, { warehouse, keep_runs: KEPT_RUNS }));

    const peaks = [];
    const sizes = [];
    let fills = 0;
    for (const end = Date.now() + SECONDS * 1000; Date.now() < end; ) {
      const { child, done } = place.start('run', '--follow');
      // Most lives are short, and a few are long enough to show memory that grows.
      const death = Math.min(end, Date.now() + (below(8) === 0 ? 120_000 : 1000 + below(15_000)));
      while (Date.now() < death && child.exitCode === null) {
        await change();
        await sleep(below(400));
        // A limit inside the warehouse's blocks would tear one that is overwritten, which a full disk does not do.
        const room = below(2) === 0 ? below(4096) : (statSync(warehouse, { throwIfNoEntry: false })?.size ?? 0);
        if (below(80) === 0 && limitFiles(child.pid, room)) {
          fills++;
          await change();
          await sleep(below(3000));
          limitFiles(child.pid, 'unlimited');
        }
        if (below(100) > 0) continue;
        server.stop();
        server.start();
      }
      if (child.exitCode === null)
        peaks.push(Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))?.[1] ?? 0) / 1024);
      child.kill('SIGKILL');
      await done;
      if (place.has('.rowsmith')) sizes.push(bytesIn(place.path('.rowsmith')));
    }

    await sleep(500);
    isFlaky = false;
    await place.ok('run');
    const stored = async (sql) => (await queryLines(warehouse, `${sql} order by id`)).map((line) => JSON.parse(line));
    expect(await stored('select id, account, version from shop.ticket')).toEqual(
      [...tickets.values()].sort((a, b) => a.id - b.id),
    );
    expect(await stored('select id, account, amount from shop.sale')).toEqual([...sales.values()]);
    expect(await stored('select id, name from public.account')).toEqual(
      await psql(source, 'select * from account order by id'),
    );
    expect(await stored('select id, title from site.page')).toEqual(
      await psql(source, 'select id, title from page order by id'),
    );
    expect(byId(copy.values())).toEqual(await stored('select * from report.newest'));
    await place.ok('verify');
    const [early, late] = [sizes.slice(0, sizes.length / 2), sizes.slice(sizes.length / 2)].map((half) =>
      Math.round(Math.max(...half) / 1024),
    );
    console.log(
      `${kind}: ${round} changes, ${peaks.length} kills, ${fills} full disks; peak MB of each life: ${peaks.map(Math.round)}; ` +
        `.rowsmith at most ${early} kB in the first half and ${late} kB in the second`,
    );
    expect(fills).toBeGreaterThan(0);
    expect(late).toBeLessThan(3 * early);
    expect(readdirSync(place.path('.rowsmith/runs')).length).toBeLessThan(KEPT_RUNS * 2);
    expect(Math.max(...peaks)).toBeLessThan(1024);
  });
});
