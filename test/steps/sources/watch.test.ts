import { expect, test } from 'vitest';
import { exporter, runPipeline } from '../../../src/index.js';
import { serve } from '../../support/api.js';
import { jsonLines, project } from '../../support/folder.js';
import { onBothWarehouses } from '../../support/warehouses.js';

const upsert = (id, name) => ({ id, name, __op: 'upsert' });
const gone = (id) => ({ id, name: null, __op: 'delete' });

onBothWarehouses((open) => {
  const watching = async (more) => {
    const place = await open();
    await place.sql(
      "create schema app; create table app.item (id integer, name text); insert into app.item values (1, 'a'), (2, 'b')",
    );
    const steps = {
      items: { external: 'app.item' },
      search: { model: 'select id, name from app.item', into: 'dash.search' },
      changed: { watch: 'dash.search', key: ['id'] },
      ...more,
    };
    const run = (options = {}, changed = {}) =>
      runPipeline(
        { name: 'test', steps: { ...steps, ...changed } },
        { directory: place.home.path(), warehouse: place.url, ...options },
      );
    return { ...place, run };
  };
  /** `next` runs the pipeline, and gives the rows that its code got. */
  const receiving = async () => {
    const state = { rows: [], fails: false };
    const take = exporter(async (frame) => {
      state.rows = await frame.toRows();
      if (state.fails) throw new Error('down');
    });
    const place = await watching({ take: { code: take, from: 'changed' } });
    const next = async (...request) => {
      state.rows = [];
      const { steps } = await place.run(...request);
      place.warnings.push(...(steps.changed?.warnings ?? []));
      return state.rows;
    };
    return { ...place, state, next };
  };

  test('it gives all rows, then net changes, and of a rebuild what differs', async () => {
    const { next, sql } = await receiving();
    expect(await next()).toEqual([upsert(1, 'a'), upsert(2, 'b')]);
    expect(await next()).toEqual([]);
    await sql(
      "update app.item set name = 'c' where id = 1; delete from app.item where id = 2; insert into app.item values (3, 'd'), (4, 'e')",
    );
    await next({ select: ['search'] });
    await sql('delete from app.item where id = 4');
    expect(await next()).toEqual([gone(2), upsert(1, 'c'), upsert(3, 'd')]);
    await next({ select: ['search'], fullRefresh: true });
    expect(await next()).toEqual([]);
    const search = { model: "select id, replace(name, 'd', 'x') as name from app.item", into: 'dash.search' };
    expect(await next({}, { search })).toEqual([upsert(3, 'x')]);
    expect(await next({ fullRefresh: true })).toEqual([upsert(1, 'c'), upsert(3, 'd')]);
    const wider = { model: 'select cast(id as bigint) as id, name from app.item where id = 1', into: 'dash.search' };
    expect(await next({}, { search: wider })).toEqual([gone(3)]);
  });

  test('what a failed delivery may have left at the receiver is put right', async () => {
    const { next, sql, state } = await receiving();
    await next();
    await sql("update app.item set name = 'c' where id = 1; insert into app.item values (3, 'd')");
    state.fails = true;
    await expect(next()).rejects.toThrow('down');
    await sql("update app.item set name = 'a' where id = 1; delete from app.item where id = 3");
    state.fails = false;
    expect(await next()).toEqual([gone(3), upsert(1, 'a')]);
    expect(await next()).toEqual([]);
  });

  test('one that falls too far behind is told, and gets all rows and the deletes that it missed', async () => {
    const { next, sql, warnings } = await receiving();
    await next();
    await sql("update rowsmith.change_reader set expires_at = '2000-01-01'; delete from app.item where id = 2");
    await next({ select: ['search'] });
    expect(await next()).toEqual([gone(2), upsert(1, 'a')]);
    expect(warnings.join()).toContain('fallen too far behind');
  });

  test('a receiver that is added later gets all rows', async () => {
    const { next } = await receiving();
    const { origin, requests } = await serve(() => '');
    await next();
    await next({}, { push: { post: origin, from: 'changed' } });
    await next({}, { push: { post: origin, from: 'changed' } });
    expect(requests.map(({ body }) => JSON.parse(body).rows)).toEqual([[upsert(1, 'a'), upsert(2, 'b')]]);
  });

  test('a Singer target is told of deletes, and state reset drops what a removed watch has left', async () => {
    const { run, sql, home, url } = await watching({});
    const target = { singerTarget: ['sh', '-c', 'tee "$0" | tail -n 1', home.path('got.jsonl')], from: 'changed' };
    await run({}, { target });
    await sql('delete from app.item where id = 2');
    await run({}, { target });
    expect(jsonLines(home.read('got.jsonl')).slice(0, 2)).toMatchObject([
      { type: 'SCHEMA', key_properties: ['id'] },
      { record: { id: 2, _sdc_deleted_at: expect.stringMatching(/^2.*Z$/) } },
    ]);
    const kept = () =>
      sql(
        "select 1 from information_schema.tables where table_name like 'watch%' union all select 1 from rowsmith.change_reader",
      );
    expect(await kept()).toHaveLength(2);
    home.write(project({ one: { sql: 'select 1' } }, { warehouse: url }));
    await home.ok('state', 'reset', 'test/changed');
    expect(await kept()).toEqual([]);
  });

  test('a plan knows what a load makes of it, and lineage goes through it', async () => {
    const { run, home, url } = await watching({ copy: { load: 'out.copy', from: 'changed' } });
    await run();
    const steps = {
      items: { external: 'app.item' },
      search: { model: 'select id, name from app.item', into: 'dash.search' },
      changed: { watch: 'dash.search', key: ['id'] },
      copy: { load: 'out.copy', from: 'changed' },
    };
    home.write(project(steps, { warehouse: url }));
    expect((await home.ok('plan')).stdout).toMatch(/out\.copy: id \w+, name text\n/);
    expect((await home.ok('lineage', 'copy.name')).stdout).toContain('dash.search.name');
  });

  test('of a change too large to record, it still sends only what differs', async () => {
    const { next, sql } = await receiving();
    await next();
    await sql(
      "delete from app.item where id = 2; insert into app.item select n, 'x' from generate_series(3, 12002) as t(n)",
    );
    const rows = await next();
    expect([rows.length, rows[0], rows[1]]).toEqual([12_001, gone(2), upsert(3, 'x')]);
  });

  test('a key that repeats sends nothing', async () => {
    const { next, sql, state } = await receiving();
    await next();
    await sql("insert into app.item values (1, 'again')");
    await expect(next()).rejects.toThrow('dash.search has several rows with the same id');
    expect(state.rows).toEqual([]);
  });

  test('it feeds loads and files, through other steps too', async () => {
    const { run, sql, values, home } = await watching({
      loud: { sql: 'select id, upper(name) as name, __op from changed' },
      copy: { load: 'out.copy', from: 'loud', key: ['id'] },
      versions: { load: 'out.versions', from: 'changed', mode: 'history' },
      file: { write: 'changes.csv', from: 'changed' },
    });
    await run();
    await sql("update app.item set name = 'c' where id = 1; delete from app.item where id = 2");
    await run();
    expect(await sql('select * from out.copy')).toEqual([{ id: 1, name: 'C' }]);
    expect(await values('select id, name, __current from out.versions__ order by name')).toEqual([
      [1, 'a', false],
      [2, 'b', false],
      [1, 'c', true],
    ]);
    expect(home.read('changes.csv').split(/\r?\n/)).toEqual(['id,name,__op', '2,,delete', '1,c,upsert', '']);
    await sql('delete from app.item');
    await expect(run({}, { loud: { sql: 'select id, name from changed' } })).rejects.toThrow('lost their column __op');
  });

  test('a request keeps its idempotency key only while it is a repeat', async () => {
    let status = 400;
    const { origin, requests } = await serve((_, response) => void response.writeHead(status).end());
    const { run, sql } = await watching({ push: { post: origin, from: 'changed' } });
    const rename = (name) => sql(`update app.item set name = '${name}' where id = 1`);
    await run().catch(() => {});
    status = 200;
    await run();
    for (const name of ['x', 'y', 'x']) await rename(name).then(() => run());
    const keys = requests.map(({ headers }) => headers['idempotency-key']);
    expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 3, 4]);
    expect(requests[4].body).toBe(requests[2].body);
  });
});
