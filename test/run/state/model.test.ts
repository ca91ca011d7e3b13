import { renameSync, rmSync } from 'node:fs';
import { runPipeline } from 'rowsmith';
import { expect, test } from 'vitest';
import { inSqlite } from '../../support/database-files.js';
import { project } from '../../support/folder.js';
import { cases, randomFrom, SEED } from '../../support/random.js';
import { onBothWarehouses } from '../../support/warehouses.js';

/** Whatever happens between runs, a run either leaves what one load of everything would, or changes nothing. */

const TAP = `
  import { readFileSync } from 'node:fs';
  const json = (flag) => process.argv.includes(flag) && JSON.parse(readFileSync(process.argv[process.argv.indexOf(flag) + 1], 'utf8'));
  const say = (message) => console.log(JSON.stringify(message));
  say({ type: 'SCHEMA', stream: 'events', key_properties: [], schema: { properties: { id: { type: 'integer' } } } });
  for (let id = (json('--state').id ?? 0) + 1; id <= Number(readFileSync('events.txt', 'utf8')); id++) {
    say({ type: 'RECORD', stream: 'events', record: { id } });
    say({ type: 'STATE', value: { id } });
  }`;

const SHELVES = ['top', 'low'];

/** A second project, whose source has the same relative address and fills the same table. */
const NEIGHBOUR = {
  sales: { extract: 'select id, branch from orders', connection: 'a.db', cursor: 'id' },
  shared: { load: 's.shared', from: 'sales' },
};

const DAILY = {
  day: { read: 'days/${vars.start}.csv' },
  days: { load: 's.days', from: 'day', mode: 'append' },
  gate: { read: 'gates/${vars.start}.csv', after: 'days' },
};

const stepsFor = ({ database, batchSize }) => ({
  orders: { extract: 'select * from orders where branch = $branch', connection: database, cursor: 'version' },
  latest: { load: 's.latest', from: 'orders', mode: 'merge', key: ['id'] },
  sales: { extract: 'select id, branch from orders', connection: database, cursor: 'id' },
  chosen: { sql: 'select * from sales where branch = $branch' },
  log: { load: 's.log', from: 'chosen' },
  tap: { singer_tap: [process.execPath, 'tap.mjs'], batch_size: batchSize },
  events: { load: 's', from: 'tap' },
  landed: { read: 'in/${vars.item}/*.csv', only_new: true, file_column: 'file', settle: 0, for_each: SHELVES },
  stock: { load: 's.stock', from: 'landed', mode: 'merge', key: ['item', 'id'] },
  export: { read: 'export.csv' },
  exports: { load: 's.exports', from: 'export', mode: 'append' },
  gate: { read: 'gate.csv', after: ['exports', 'stock'] },
});

onBothWarehouses((open) => {
  test.each(Array.from({ length: cases(1) }, (_, index) => SEED + index))('a random history, seed %i', async (seed) => {
    const { below, chance, pick } = randomFrom(seed);
    const { home, url, values } = await open();
    const now = { folder: 'p0', database: 'a.db', branch: 'east', batchSize: 2, events: 1, version: 0 };
    const sources = { 'a.db': new Map(), 'b.db': new Map() };
    const at = (name = '') => home.path(`${now.folder}/${name}`);
    const change = (database) => {
      const rows = sources[database];
      const row =
        rows.size > 0 && chance(0.4) ? pick([...rows.values()]) : { id: rows.size + 1, branch: pick(['east', 'west']) };
      rows.set(row.id, { ...row, version: ++now.version });
      inSqlite(at(database), `insert or replace into orders values (${row.id}, '${row.branch}', ${now.version})`);
    };
    const table = (name, columns, where = '') =>
      values(`select ${columns} from s.${name} ${where} order by 1`).catch((error) =>
        /not exist/.test(error.message) ? [] : Promise.reject(error),
      );
    const snapshot = async () => [await table('latest', 'id, version'), await table('log', 'id')];

    home.write({ 'p0/tap.mjs': TAP });
    for (const database of Object.keys(sources)) {
      inSqlite(at(database), 'create table orders (id integer primary key, branch text, version integer)');
      for (const _ of [1, 2, 3]) change(database);
    }
    const mishaps = [
      () => (now.branch = now.branch === 'east' ? 'west' : 'east'),
      () => (now.database = pick(Object.keys(sources))),
      () => (now.batchSize = 1 + below(4)),
      () => rmSync(at('.rowsmith'), { recursive: true, force: true }),
      () => {
        const old = at();
        now.folder += 'x';
        renameSync(old, at());
      },
    ];

    const shelves = Object.fromEntries(SHELVES.map((shelf) => [shelf, []]));
    const land = (shelf, round) => {
      const day = below(3);
      shelves[shelf][day] = [1, 2, 3].filter((id) => id === day + 1 || chance(0.5)).map((id) => [id, round]);
      const text = `id,round\n${shelves[shelf][day].map((row) => `${row}\n`).join('')}`;
      home.write({ [`${now.folder}/in/${shelf}/${day}.csv`]: text });
    };
    const neighbours = { north: 0, south: 0 };
    for (const name of Object.keys(neighbours)) {
      home.write({ [`${name}/rowsmith.yaml`]: project(NEIGHBOUR, { name: undefined })['rowsmith.yaml'] });
      inSqlite(home.path(`${name}/a.db`), 'create table orders (id integer, branch text)');
    }
    home.write({ 'daily/rowsmith.yaml': project(DAILY, { name: 'daily', keep_runs: 1 })['rowsmith.yaml'] });
    let [exported, days] = [[], 0];

    for (let round = 0; round < 8; round++) {
      const name = pick(Object.keys(neighbours));
      inSqlite(home.path(`${name}/a.db`), `insert into orders values (${++neighbours[name]}, '${name}')`);
      await runPipeline(home.path(name), { warehouse: url });
      expect((await table('shared', 'id', `where branch = '${name}'`)).length).toBe(neighbours[name]);

      if (chance(0.25)) {
        const day = `2024-01-0${++days}`;
        const backfill = [
          'backfill',
          'daily',
          '--from',
          '2024-01-01',
          '--to',
          `2024-01-0${days + 1}`,
          '--warehouse',
          url,
        ];
        home.write({ [`daily/days/${day}.csv`]: `id\n${days}\n` });
        expect((await home.run(...backfill)).code).toBe(1);
        home.write({ [`daily/gates/${day}.csv`]: 'id\n1\n' });
        await home.ok(...backfill, ...(chance(0.5) ? ['--restart'] : []));
        expect((await table('days', 'id')).flat()).toEqual(Array.from({ length: days }, (_, index) => index + 1));
      }

      for (const shelf of SHELVES) if (round === 0 || chance(0.6)) land(shelf, round);
      if (round === 0 || chance(0.6)) exported.push(round);
      home.write({ [`${now.folder}/export.csv`]: `id\n${exported.at(-1)}\n`, [`${now.folder}/gate.csv`]: 'id\n1\n' });
      for (let count = below(4); count > 0; count--) change(now.database);
      for (let count = round && below(3); count > 0; count--) pick(mishaps)();
      now.events += below(4);
      const yaml = project(stepsFor(now), { name: undefined, vars: { branch: now.branch } })['rowsmith.yaml'];
      home.write({ [`${now.folder}/rowsmith.yaml`]: yaml, [`${now.folder}/events.txt`]: `${now.events}` });
      if (chance(0.25)) {
        const { child, done } = home.start('run', at(), '--warehouse', url, '--strict');
        child.stderr.once('data', () => setTimeout(() => child.kill('SIGKILL'), below(400)));
        await done;
      }

      const run = (options = {}) => runPipeline(at(), { warehouse: url, strict: true, ...options });
      if (chance(0.4)) {
        rmSync(at('gate.csv'));
        await expect(run()).rejects.toThrow('gate.csv');
        home.write({ [`${now.folder}/gate.csv`]: 'id\n1\n' });
      }
      const before = await snapshot();
      const refusal = await run().then(
        () => undefined,
        (error) => error,
      );
      if (refusal) {
        expect(refusal.message).toMatch(/no longer holds|has no position/);
        const after = await snapshot();
        for (const [index, step] of ['latest', 'log'].entries())
          if (refusal.run.steps[step].status !== 'done') expect(after[index]).toEqual(before[index]);
        await run({ fullRefresh: true, force: true });
        exported = exported.slice(-1);
      }
      expect((await table('exports', 'id')).flat()).toEqual(exported);
      for (const shelf of SHELVES)
        expect(await table('stock', 'id, round', `where item = '${shelf}'`)).toEqual(
          [...new Map(shelves[shelf].flat())].sort(),
        );
      const rows = [...sources[now.database].values()].filter(({ branch }) => branch === now.branch);
      const own = `where branch = '${now.branch}'`;
      expect(await table('latest', 'id, version', own)).toEqual(rows.map(({ id, version }) => [id, version]));
      expect(await table('log', 'id', own)).toEqual(rows.map(({ id }) => [id]));
      expect((await table('events', 'id')).flat()).toEqual(Array.from({ length: now.events }, (_, index) => index + 1));
    }
  });
});
