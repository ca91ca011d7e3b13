import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { runPipeline } from '../../src/index.js';
import { folder, project } from '../support/folder.js';
import { hasPooler, psql, usePooler, useSharedPostgres } from '../support/postgres.js';
import { cases, randomFrom, SEED } from '../support/random.js';

/**
 * An application at work beside refreshes and kills. Each writer keeps to rows of its own, found by their key, so that
 * without Rowsmith none would get an error.
 */

const LEVELS = ['read committed', 'repeatable read', 'serializable', 'read committed'];
const SECONDS = 6;

const SCHEMA = `
  create table account (id integer primary key, region integer not null);
  create table sale (id integer primary key, account integer references account on delete cascade, amount integer, note text)
    partition by hash (id);
  create table sale_0 partition of sale for values with (modulus 2, remainder 0);
  create table sale_1 partition of sale for values with (modulus 2, remainder 1) partition by range (id);
  create table sale_1_all partition of sale_1 default;
  insert into account select n, n % 3 from generate_series(0, 39) as n`;

const MODELS = {
  totals:
    'select region, sum(amount) as total, max(amount) as most from sale join account on account.id = account group by 1',
  idle: 'select id from account where not exists (select from sale where sale.account = account.id)',
  top: 'select id, amount from sale order by amount desc, id limit 5',
};

/** None waits for a lock for long, as a careful application's would not. */
const MIGRATIONS = [
  'alter table sale add column extra integer default 1',
  'alter table sale rename column extra to more',
  'alter table sale drop column more',
  'alter table sale alter column amount type bigint',
  'alter table sale rename column amount to price; update sale set price = 3 where id = 0; alter table sale rename column price to amount',
  'alter table sale alter column note type varchar(50)',
];

async function write(url, writer, { below, chance, pick }, isOver) {
  const client = new pg.Client(url);
  await client.connect();
  const [account, id] = [() => writer + 4 * below(10), () => writer + 4 * below(30)];
  const statement = () =>
    pick([
      `insert into sale (id, account, amount) values (${id()}, ${account()}, ${below(100)}) on conflict (id) do update set amount = excluded.amount`,
      `merge into sale using (select ${id()} as id) as new on sale.id = new.id when matched then delete
        when not matched then insert (id, account, amount) values (new.id, ${account()}, 1)`,
      `update ${pick(['sale', 'sale_0', 'sale_1', 'sale_1_all'])} set amount = amount + 1 where id = ${id()}`,
      `update account set region = ${below(3)} where id = ${account()}`,
      ((own) => `delete from account where id = ${own}; insert into account values (${own}, 0)`)(account()),
    ]);
  const errors = [];
  let commits = 0;
  while (!isOver()) {
    try {
      await client.query(`begin isolation level ${LEVELS[writer]}; lock table account, sale in row exclusive mode`);
      for (let left = 1 + below(3); left > 0; left--) await client.query(statement());
      if (chance(0.2)) await client.query(`savepoint s; ${statement()}; ${pick(['rollback to', 'release'])} s`);
      await sleep(chance(0.03) ? 400 : 10);
      await client.query(chance(0.1) ? 'rollback' : 'commit');
      commits++;
    } catch (error) {
      errors.push(error.message);
      await client.query('rollback');
    }
  }
  await client.end();
  return { errors, commits };
}

describe.skipIf(!hasPooler)('beside other writers, through PgBouncer', () => {
  const server = useSharedPostgres();
  const pooler = usePooler(server);

  test.each(Array.from({ length: cases(1) }, (_, index) => SEED * 100 + index))(
    'no writer fails, and each model ends equal to its query, seed %i',
    async (seed) => {
      const url = await server.database(SCHEMA);
      const random = randomFrom(seed);
      const models = Object.entries(MODELS).map(([name, model]) => [
        name,
        { model, into: `report.${name}`, refresh: 'incremental' },
      ]);
      const steps = { app: { external: ['public.account', 'public.sale'] }, ...Object.fromEntries(models) };
      const home = folder(project(steps, { warehouse: pooler.through(url) }));
      await runPipeline(home.path());

      const migrations = [...MIGRATIONS];
      const end = Date.now() + SECONDS * 1000;
      const isOver = () => Date.now() > end && migrations.length === 0;
      const refreshing = async () => {
        while (!isOver()) {
          if (random.chance(0.15)) {
            const { child, done } = home.start('run');
            await sleep(600 + random.below(600));
            child.kill('SIGKILL');
            await done;
          }
          await runPipeline(home.path(), { takeOver: true }).catch((error) => {
            // The pooler may not yet have noticed that the killed run has gone.
            if (!/another run/.test(error.message)) throw error;
          });
        }
      };
      const migrating = async () => {
        while (migrations.length > 0) {
          await sleep(400);
          await psql(url, `set lock_timeout = '500ms'; lock table account, sale; ${migrations[0]}`).then(
            () => migrations.shift(),
            (error) => expect(error.message).toContain('lock timeout'),
          );
        }
      };
      const writing = LEVELS.map((_, writer) => write(url, writer, randomFrom(seed * 10 + writer), isOver));
      const [writers] = await Promise.all([Promise.all(writing), refreshing(), migrating()]);
      expect(writers.flatMap(({ errors }) => errors)).toEqual([]);
      expect(Math.min(...writers.map(({ commits }) => commits))).toBeGreaterThan(3);

      // No rebuild may hide what a refresh has missed, so the writers get another turn without migrations.
      await runPipeline(home.path());
      const last = Date.now() + 2000;
      const more = Promise.all(
        LEVELS.map((_, writer) => write(url, writer, randomFrom(seed * 11 + writer), () => Date.now() > last)),
      );
      const refresh = async () => (await runPipeline(home.path())).steps.totals.refresh;
      while (Date.now() < last) expect((await refresh()).reason).toBeUndefined();
      expect((await more).flatMap(({ errors }) => errors)).toEqual([]);
      expect((await refresh()).reason).toBeUndefined();
      for (const [name, query] of Object.entries(MODELS)) {
        const stored = `table report.${name}`;
        expect(
          await psql(url, `(${stored} except all (${query})) union all ((${query}) except all ${stored})`),
          name,
        ).toEqual([]);
      }
    },
  );
});
