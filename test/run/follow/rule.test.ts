import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { exporter } from '../../../src/index.js';
import { serve } from '../../support/api.js';
import { until } from '../../support/folder.js';
import { startOn } from '../../support/live.js';
import { onBothWarehouses } from '../../support/warehouses.js';

const lag = '100ms';
const items = { external: 'app.item' };

/** A step that notes the rows of each of its runs. */
function collector(from: string, keys = {}) {
  const runs = [];
  return { runs, step: { code: exporter(async (rows) => void runs.push(await rows.toRows())), from, lag, ...keys } };
}

onBothWarehouses((open, isPostgres) => {
  const withItems = async () => {
    const place = await open();
    await place.sql(
      'create schema app; create table app.item (id integer, amount integer); insert into app.item values (1, 10), (2, 20)',
    );
    return place;
  };

  test('an export runs once for each change to what it reads, and not for others', async () => {
    const place = await withItems();
    const [direct, queried, later] = [collector('total'), collector('doubled'), collector('total', { atStart: false })];
    const { live } = await startOn(place, {
      items,
      total: { model: 'select count(*) as n from app.item', into: 'dash.total', lag },
      amounts: { model: 'select sum(amount) as n from app.item', into: 'dash.amounts', lag },
      doubled: { sql: 'select n * 2 as n from dash.total' },
      direct: direct.step,
      queried: queried.step,
      later: later.step,
    });
    await place.sql('update app.item set amount = 0');
    await until(async () => (await live.query('select n from dash.amounts'))[0].n === 0);
    await sleep(300);
    await place.sql('insert into app.item values (3, 1)');
    await until(() => direct.runs.length > 1 && queried.runs.length > 1 && later.runs.length > 0);
    expect([direct, queried, later].map(({ runs }) => runs.map(([{ n }]) => n))).toEqual([[2, 3], [4, 6], [3]]);
  });

  test('a watch step follows a view', async () => {
    const place = await withItems();
    const { runs, step } = collector('changed');
    const { events } = await startOn(place, {
      items,
      large: { model: 'select id from app.item where amount > 15', into: 'dash.large', materialize: 'view' },
      changed: { watch: 'dash.large', key: 'id' },
      step,
    });
    await place.sql('update app.item set amount = 30 - amount');
    await until(() => events.filter((event) => event.step === 'step').length === 2);
    expect(runs[1]).toEqual([
      { id: 2, __op: 'delete' },
      { id: 1, __op: 'upsert' },
    ]);
  });

  test('a follower with nothing to do leaves the warehouse alone', async () => {
    const place = await withItems();
    let runs = 0;
    const steps = {
      items,
      total: { model: 'select 1 as id, count(*) as n from app.item', into: 'dash.total', lag },
      changed: { watch: 'dash.total', key: 'id' },
      copy: { load: 'out.copy', from: 'changed' },
      exported: collector('copy').step,
    };
    const { live } = await startOn(place, steps, { onEvent: () => runs++ });
    await place.sql('delete from app.item');
    await until(async () => (await live.query('select n from out.copy'))[0].n === 0);
    await until(async () => {
      const before = runs;
      await sleep(1500);
      return runs === before;
    }, 20);
  });

  test('a warning of a refresh is given once, and fails nothing', async () => {
    const place = await withItems();
    const warnings = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warnings.mockRestore());
    const clean = {
      model: 'select id from app.item',
      into: 'dash.clean',
      warn: { acceptedValues: { id: [1, 2] } },
      lag,
    };
    const { live, events } = await startOn(place, { items, clean });
    for (const [sql, rows] of [
      ['insert into app.item values (3, 0)', 3],
      ['delete from app.item where id = 1', 2],
    ]) {
      await place.sql(sql);
      await until(async () => (await live.query('select * from dash.clean')).length === rows);
    }
    expect(warnings.mock.calls.map(([message]) => message.split(':')[0])).toEqual(['clean']);
    expect(events.filter(({ type }) => type === 'failing')).toEqual([]);
  });

  test('a model follows the clock and an untracked table', async () => {
    const place = await withItems();
    const { live } = await startOn(place, {
      items: { ...items, track: false },
      clock: { model: 'select now() as instant', into: 'dash.clock', lag },
      total: { model: 'select count(*) as n from app.item', into: 'dash.total', lag },
    });
    const [{ instant }] = await live.query('select * from dash.clock');
    await place.sql('delete from app.item');
    await until(async () => (await live.query('select * from dash.clock'))[0].instant !== instant);
    await until(async () => (await live.query('select * from dash.total'))[0].n === 0);
  });

  test('hooks are called once when a step begins to fail, and once when it recovers', async () => {
    const place = await withItems();
    const { origin, requests } = await serve(() => '');
    const hooks = { onFailure: origin, onSuccess: origin, lag };
    const { live, events } = await startOn(place, {
      items: { ...items, expect: { notNull: ['amount'] }, ...hooks },
      clean: { model: 'select id from app.item', into: 'dash.clean', expect: { unique: ['id'] }, ...hooks },
    });
    requests.length = 0;
    for (const [index, sql] of [
      'insert into app.item values (1, 0)',
      'delete from app.item where amount = 0',
      'update app.item set amount = null',
      'update app.item set amount = 1',
    ].entries()) {
      await place.sql(sql);
      await until(() => requests.length > index);
      if (index === 0) await sleep(600);
    }
    expect(requests.map(({ body }) => JSON.parse(body).text.split('.')[0])).toEqual([
      'test: clean failed',
      'test: clean recovered',
      'test: items failed',
      'test: items recovered',
    ]);
    expect(events.find(({ type }) => type === 'failing')).toMatchObject({ step: 'clean', error: { code: 'CHECK' } });
    expect(await live.query('select count(*) as n from dash.clean')).toEqual([{ n: 2 }]);
  });

  test('a model never sees half of a change that reaches it by several paths', async () => {
    const place = await withItems();
    const model = (name, sql, keys = {}) => ({ [name]: { model: sql, into: `dash.${name}`, lag: '20ms', ...keys } });
    const steps = {
      items,
      ...model('odd', 'select sum(amount) as n from app.item where id % 2 = 1', { refresh: 'incremental' }),
      ...model('even', 'select sum(amount) as n from app.item where id % 2 = 0', { refresh: 'full' }),
      ...model('copied', 'select n from dash.even'),
      ...model(
        'whole',
        'select odd.n + copied.n as parts, direct.n from dash.odd, dash.copied, (select sum(amount) as n from app.item) as direct',
        { expect: { conditions: ['parts = n'] } },
      ),
    };
    await (await startOn(place, steps)).live.stop();
    let [total, isWriting] = [30, true];
    const writing = (async () => {
      for (; isWriting; total += isPostgres ? 40 : 2)
        await place.sql('update app.item set amount = amount + 1;'.repeat(isPostgres ? 20 : 1));
    })();
    // The run at its start meets the writes too.
    const { live, events } = await startOn(place, steps);
    const refreshes = () =>
      events.filter(({ type, step, lag }) => type === 'refreshed' && step === 'whole' && lag >= 0);
    await until(() => refreshes().length >= 6 || events.some(({ type }) => type === 'failing'));
    isWriting = false;
    await writing;
    expect(events.filter(({ type }) => type === 'failing')).toEqual([]);
    await until(async () => (await live.query('select * from dash.whole'))[0].parts === total);
  });

  test('a new follower goes on from the last interval, and at_start: false waits for its time', async () => {
    const place = await open();
    const intervals = [];
    let calls = 0;
    // A run that is stopped is made again, even if it has noted its interval. So each follower's second one only waits.
    const note = exporter(async (rows) => {
      if (++calls % 2 === 0) await new Promise(() => {});
      intervals.push(...(await rows.toRows()));
    });
    const steps = {
      span: {
        sql: 'select $start as began, $end as ended',
        schedule: { cron: '* * * * * *', timezone: 'UTC' },
        atStart: false,
      },
      note: { code: note, from: 'span' },
    };
    for (const life of [1, 2]) {
      const { live, events } = await startOn(place, steps, { vars: { start: 'first', end: 'first' } });
      await until(() => events.filter(({ step }) => step === 'note').length > 0);
      await until(() => calls === life * 2);
      await live.stop();
      if (life === 1) await sleep(2200);
    }
    expect(intervals.slice(1).map(({ began }) => began)).toEqual(intervals.slice(0, -1).map(({ ended }) => ended));
    const seconds = intervals.map(({ began, ended }) => (Date.parse(ended) - Date.parse(began)) / 1000);
    expect(Math.max(...seconds)).toBeGreaterThanOrEqual(2);
  });
});
