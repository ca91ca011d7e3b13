import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { serve } from '../../support/api.js';
import { folder, project, until } from '../../support/folder.js';
import { applyTo, byId } from '../../support/live.js';
import { cases, randomFrom, SEED } from '../../support/random.js';
import { onBothWarehouses } from '../../support/warehouses.js';

onBothWarehouses((open) => {
  test('through kills, rebuilds and a failing receiver, a copy kept from watch ends equal to its model', async () => {
    const [random, receiver] = [randomFrom(SEED), randomFrom(SEED + 1)];
    const { url, sql } = await open();
    await sql(`create schema app; create table app.sale (shop integer, amount integer); create table app.shop (id integer, name text);
      insert into app.shop values ${Array.from({ length: 12 }, (_, id) => `(${id}, 'n')`)}; insert into app.sale values (0, 50)`);
    const [copy, seen] = [new Map(), new Set()];
    let [failures, onRequest] = [0, () => {}];
    // It may fail before or after it has applied a request, and it drops those whose key it has seen.
    const { origin } = await serve(({ body, headers }, response) => {
      const [fails, key] = [receiver.chance(0.3), headers['idempotency-key']];
      if ((!fails || receiver.chance(0.5)) && !seen.has(key)) {
        applyTo(copy, JSON.parse(body).rows);
        seen.add(key);
      }
      failures += Number(fails);
      onRequest();
      response.writeHead(fails ? receiver.pick([400, 500]) : 200).end();
    });
    const query = (least) =>
      `select id, name, sum(amount) as total from app.sale join app.shop on id = shop group by id, name having sum(amount) > ${least}`;
    const place = folder({}, { NO_PROXY: '127.0.0.1' });
    const change = () =>
      sql(
        random.pick([
          `insert into app.sale values ${Array.from({ length: 4 }, () => `(${random.below(12)}, ${random.below(20)})`)}`,
          `insert into app.sale values (${random.below(12)}, 30), (${random.below(12)}, 30)`,
          `delete from app.sale where shop % 4 = ${random.below(4)}`,
          `update app.shop set name = 'n${random.below(2)}' where id % 2 = ${random.below(2)}`,
          `truncate app.sale; insert into app.sale values (${random.below(12)}, 40)`,
        ]),
      );
    let least = 0;
    const start = () => {
      least = random.below(3) * 10;
      const steps = {
        tables: { external: ['app.sale', 'app.shop'] },
        totals: { model: query(least), into: 'dash.totals', lag: '50ms' },
        changed: { watch: 'dash.totals', key: ['id'] },
        push: { post: origin, from: 'changed', batch: 2, request_retry: { attempts: 2, delay: '1ms' } },
      };
      place.write(project(steps, { warehouse: url }));
      return place.start('run', '--follow', ...(random.chance(0.3) ? ['--full-refresh'] : []));
    };

    for (let life = 0; life < cases(4); life++) {
      const { child, done } = start();
      // It dies in the middle of a delivery.
      let left = 2 + random.below(8);
      onRequest = () => --left === 0 && child.kill('SIGKILL');
      while (left > 0) {
        expect(child.exitCode).toBe(null);
        await change();
        await sleep(random.below(150));
      }
      await done;
    }
    await change();
    start();
    const wanted = byId(await sql(query(least)));
    await until(() => expect(byId(copy.values())).toEqual(wanted));
    await until(async () => expect(byId(await sql('select * from dash.totals'))).toEqual(wanted));
    expect(failures).toBeGreaterThan(0);
  });
});
