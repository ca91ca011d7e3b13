import { rmSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { exporter, runPipeline } from 'rowsmith';
import { expect, test } from 'vitest';
import { intervalsOf } from '../../../src/run/graph/intervals.js';
import { folder, project } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';
import { cases, randomFrom, SEED } from '../../support/random.js';
import { onBothWarehouses } from '../../support/warehouses.js';
import { zip } from '../../support/zip.js';

onBothWarehouses((open) => {
  const opened = async () => {
    const warehouse = await open();
    const { home, url } = warehouse;
    const run = (steps, options = {}) =>
      runPipeline({ name: 'test', steps }, { directory: home.path(), warehouse: url, ...options });
    const column = async (sql = 'select id from s.t order by 1') => (await warehouse.values(sql)).flat();
    return { ...warehouse, write: home.write, run, column };
  };
  const append = (from = 'rows') => ({ load: 's.t', from, mode: 'append' });

  test('a file of which changed steps make other rows is not passed over as appended', async () => {
    const { write, run, column } = await opened();
    write({ 'a.csv': 'id,side\n1,east\n2,west\n' });
    const steps = (where) => ({ all: { read: 'a.csv' }, rows: { sql: `from "all" where ${where}` }, keep: append() });
    await run(steps("side = 'east'"));
    expect((await run(steps('id = 1'))).steps.keep.tables[0].effect).toBe('already appended');
    for (const where of ["side = 'west'", 'true'])
      await expect(run(steps(where))).rejects.toThrow('a.csv has been appended');
    await run(steps("side = 'west'"), { force: true });
    expect(await column()).toEqual([1, 2]);
  });

  test('a file that is exported again with one more column stops the append, and a new one does not', async () => {
    const { write, run, column } = await opened();
    const exported = (header, from, more) => {
      write({
        'a.csv': `${header}\n${Array.from({ length: 20 }, (_, id) => `${from + id},v${id}${more}\n`).join('')}`,
      });
      return run({ rows: { read: 'a.csv' }, keep: append() });
    };
    await exported('id,v', 0, '');
    await expect(exported('id,v,x', 0, ',7')).rejects.toThrow('an earlier version of');
    await exported('id,v,x', 20, ',7');
    expect(await column()).toHaveLength(40);
  });

  test('a new run after a failure appends nothing again, even with the time in its rows, and goes on', async () => {
    const { write, run, column } = await opened();
    write({ 'a.csv': 'id\n1\n' });
    let calls = 0;
    const send = exporter((_rows) => {
      if (++calls === 1) throw new Error('down');
    });
    const steps = {
      rows: { read: 'a.csv' },
      timed: { sql: 'select *, now() as loaded_at from rows' },
      keep: append('timed'),
      send: { code: send, from: 'keep' },
    };
    await expect(run(steps)).rejects.toThrow('down');
    const { keep } = (await run(steps)).steps;
    expect(keep.tables[0].effect).toBe('already appended');
    expect(keep.warnings.join()).toContain('is left out');
    expect([calls, await column()]).toEqual([2, [1]]);
    await run(steps, { force: true });
    expect(await column()).toEqual([1, 1]);
  });

  test('a file is appended again where its rows differ by a var or its name, or are gone', async () => {
    const { write, run, column, sql } = await opened();
    write({ 'a.csv': 'id\n1\n', 'b.csv': 'id\n1\n' });
    const dated = { rows: { read: 'a.csv' }, dated: { sql: 'select *, $day as day from rows' }, keep: append('dated') };
    for (const day of [1, 2, 1]) await run(dated, { vars: { day } });
    expect(await column('select day from s.t order by 1')).toEqual([1, 2]);
    await sql('delete from s.t where day = 2');
    await run(dated, { vars: { day: 2 } });
    expect(await column('select day from s.t order by 1')).toEqual([1, 2]);

    await sql('drop table s.t');
    await run({ rows: { read: '*.csv' }, keep: append() });
    await run({ rows: { read: 'b.csv' }, keep: append() });
    expect(await column()).toEqual([1]);
    await run({ rows: { read: '*.csv', fileColumn: 'file' }, keep: append() });
    expect(await column()).toEqual([1, 1, 1]);
  });

  test('a file that is only looked up in, or is appended after a replace, is no repeat', async () => {
    const { write, run, column } = await opened();
    write({ 'kinds.csv': 'kind,name\n1,a\n2,b\n' });
    const joined = { sql: 'select id, name from rows join kinds using (kind)' };
    for (const id of [1, 2]) {
      write({ 'a.csv': `id,kind\n${id},1\n` });
      await run({ rows: { read: 'a.csv' }, kinds: { read: 'kinds.csv' }, joined, keep: append('joined') });
    }
    expect(await column()).toEqual([1, 2]);
    const both = {
      rows: { read: 'a.csv' },
      first: { sql: 'select 9 as id' },
      reset: { load: 's.t', from: 'first' },
      keep: { ...append(), after: 'reset' },
    };
    for (const _ of [1, 2]) await run(both);
    expect(await column()).toEqual([2, 9]);
  });

  test.each([
    ['a.csv', 'id\n1\n2', 'id\n1\n2\n3\n', 'id\n1\n23\n'],
    ['a.csv', 'id\n1\n2\n', 'id\r\n1\r\n2\r\n3\r\n', 'id\n1\n23\n'],
    ['a.json', '[{"id":1},{"id":2}]', '[{"id":1},{"id":2},{"id":3}]', '[{"id":1},{"id":23}]'],
  ])('a file that has grown stops the append, and a new one of its name does not: %j %j %j', async (name, ...texts) => {
    const { write, run, column } = await opened();
    const steps = { rows: { read: name }, timed: { sql: 'select *, now() as at from rows' }, keep: append('timed') };
    write({ [name]: texts[0] });
    await run(steps);
    write({ [name]: texts[1] });
    await expect(run(steps)).rejects.toThrow(/(first part|earlier version) of .*a\.\w+ has been appended/);
    expect(await column()).toEqual([1, 2]);
    write({ [name]: texts[2] });
    await run(steps);
    expect(await column()).toEqual([1, 1, 2, 23]);
  });

  test('a growing file may be appended where only its new rows are taken, and a header is no first part', async () => {
    const { write, run, column } = await opened();
    const last = { sql: 'select * from rows order by id desc limit 1' };
    for (const text of ['id\n1\n', 'id\n1\n2\n']) {
      write({ 'a.csv': text });
      await run({ rows: { read: 'a.csv' }, last, keep: append('last') });
    }
    for (const [east, west] of [
      ['', '3\n'],
      ['', '4\n'],
      ['5\n', '6\n7\n'],
    ]) {
      write({ 'in/east.csv': `id\n${east}`, 'in/west.csv': `id\n${west}` });
      await run({ rows: { read: 'in/*.csv' }, keep: append() });
    }
    expect(await column()).toEqual([1, 2, 3, 4, 5, 6, 7]);
  });

  test.each([
    {},
    { fileColumn: 'file' },
    { onlyNew: true, settle: 0 },
    { onlyNew: true, settle: 0, fileColumn: 'file' },
  ])('a file that was compressed since is not appended again: %j', async (options) => {
    const { home, write, run, column } = await opened();
    const steps = { rows: { read: 'in/*', ...options }, keep: append() };
    write({ 'in/a.csv': 'id\n1\n' });
    await run(steps);
    rmSync(home.path('in/a.csv'));
    write({ 'in/a.csv.gz': gzipSync('id\n1\n') });
    await run(steps);
    expect(await column()).toEqual([1]);
  });

  test('a landed file that has grown and was then compressed replaces its rows', async () => {
    const { home, write, run, column } = await opened();
    const steps = { rows: { read: 'in/*', onlyNew: true, settle: 0, fileColumn: 'file' }, keep: append() };
    write({ 'in/a.csv': 'id\n1\n' });
    await run(steps);
    rmSync(home.path('in/a.csv'));
    write({ 'in/a.csv.gz': gzipSync('id\n1\n2\n') });
    await run(steps);
    expect(await column()).toEqual([1, 2]);
  });

  test('a file is still skipped once one of its rows has been erased', async () => {
    const { home, url, write, run, column } = await opened();
    const steps = { rows: { read: 'a.csv' }, keep: append() };
    write({ 'a.csv': 'id,name\n1,a\n2,b\n' });
    await run(steps);
    await home.ok('erase', 's.t', '--where', "name = 'b'", '--yes', '--warehouse', url);
    expect((await run(steps)).steps.keep.tables[0].effect).toBe('already appended');
    expect(await column()).toEqual([1]);
  });

  const numbered = (header, count, line) => [header, ...Array.from({ length: count }, (_, id) => line(id))].join('\n');

  test.each(['stores join sales', 'sales join stores'])('%s, row for row, goes by which rows are new', async (join) => {
    const { write, run, column } = await opened();
    const joined = { sql: `select day as id, store, name from ${join} using (store)` };
    const steps = { stores: { read: 'stores.csv' }, sales: { read: 'sales.csv' }, joined, keep: append('joined') };
    const stores = numbered('store,name', 5, (store) => `${store},n${store}`);
    for (const day of [1, 2]) {
      write({ 'stores.csv': stores, 'sales.csv': numbered('day,store', 5, (store) => `${day},${store}`) });
      await run(steps);
    }
    write({ 'stores.csv': stores.replace('n3', 'renamed') });
    await expect(run(steps)).rejects.toThrow('so its rows would be doubled');
    expect(await column()).toEqual([1, 1, 1, 1, 1, 2, 2, 2, 2, 2]);
  });

  test.each([
    ['lost a row', numbered('id', 19, (id) => id)],
    ['had a row corrected', numbered('id', 21, (id) => (id === 7 ? 70 : id))],
  ])('a file that has %s stops the append', async (_, text) => {
    const { write, run } = await opened();
    const steps = { rows: { read: 'a.csv' }, keep: append() };
    write({ 'a.csv': numbered('id', 20, (id) => id) });
    await run(steps);
    write({ 'a.csv': text });
    await expect(run(steps)).rejects.toThrow('an earlier version of');
  });

  test.each(['rows join kinds', 'kinds join rows'])('in %s, only new rows may meet a changed lookup', async (join) => {
    const { write, run, column } = await opened();
    const joined = { sql: `select id, name from ${join} using (kind)` };
    const steps = { rows: { read: 'a.csv' }, kinds: { read: 'kinds.csv' }, joined, keep: append('joined') };
    const rows = (...ids) => ({ 'a.csv': `id,kind\n${ids.map((id) => `${id},${1 + (id % 2)}\n`).join('')}` });
    write({ ...rows(1, 2, 3), 'kinds.csv': 'kind,name\n1,a\n2,b\n' });
    await run(steps);
    for (const kinds of ['1,A\n2,b\n', '1,A\n2,B\n', '1,a\n2,b\n3,c\n']) {
      write({ 'kinds.csv': `kind,name\n${kinds}` });
      await expect(run(steps)).rejects.toThrow('so its rows would be doubled');
    }
    for (const ids of [
      [4, 5, 6, 7],
      [8, 9, 10, 11],
    ]) {
      write(rows(...ids));
      await run(steps);
    }
    expect(await column()).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
  });

  const ids = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);
  const csv = (values) => `id\n${values.join('\n')}\n`;
  const json = (values) => JSON.stringify(values.map((id) => ({ id })));

  test.each([
    ['a.csv', 'b.zip', (values) => zip({ 'b.csv': csv(values) }), {}],
    ['a.csv', 'a.csv.1.gz', (values) => gzipSync(csv(values)), {}],
    ['a.json', 'b.json.gz', (values) => gzipSync(json(values)), {}],
    ['a.csv', 'b.zip', (values) => zip({ 'b.csv': csv(values) }), { onlyNew: true, settle: 0 }],
    ['a.csv', 'b.csv.gz', (values) => gzipSync(csv(values)), { onlyNew: true, settle: 0 }],
  ])('%s stops the append once it has grown and become %s (%#)', async (first, later, packed, options) => {
    const { home, write, run, column } = await opened();
    const steps = { rows: { read: 'in/*', ...options }, keep: append() };
    write({ [`in/${first}`]: (first.endsWith('json') ? json : csv)(ids(0, 30)) });
    await run(steps);
    rmSync(home.path(`in/${first}`));
    write({ [`in/${later}`]: packed(ids(0, 31)) });
    await expect(run(steps)).rejects.toThrow(/the first part of .* has been appended/);
    write({ [`in/${later}`]: packed(ids(0, 31).reverse()) });
    await run(steps);
    expect(await column()).toHaveLength(61);
  });

  test.each([
    ['b.csv', 'select 1'],
    ['a.csv', 'select 1'],
    ['b.csv', 'delete from s.t where id < 10'],
  ])('a corrected file stops the append after a later %s and %s', async (later, statement) => {
    const { write, run, column, sql } = await opened();
    const load = (name, values) => {
      write({ [name]: csv(values) });
      return run({ rows: { read: name }, keep: append() });
    };
    await load('first.csv', ids(0, 10));
    await load('a.csv', ids(10, 30));
    await load(later, ids(30, 50));
    await sql(statement);
    await expect(load('a.csv', [99, ...ids(11, 30).reverse()])).rejects.toThrow('an earlier version of');
    // These share rows with the earlier ones, and are no version of them.
    await load('c.csv', [99, ...ids(11, 30)]);
    await load('a.csv', ids(42, 62));
    expect(await column('select cast(count(*) as integer) from s.t where id >= 10')).toEqual([80]);
  });

  test('a day whose rows have all come on one day or another is new', async () => {
    const { write, run, column } = await opened();
    for (const values of [ids(0, 20), ids(20, 40), ids(10, 30), [0, 39]]) {
      write({ 'today.csv': csv(values) });
      await run({ rows: { read: 'today.csv' }, keep: append() });
    }
    expect(await column()).toHaveLength(62);
  });

  test('days whose rows have few values are new, however alike', async () => {
    const { write, run, column } = await opened();
    for (const counts of [
      [10, 4, 6],
      [4, 9, 7],
      [7, 7, 6],
      [7, 6, 7],
      [9, 5, 6],
    ]) {
      write({ 'today.csv': csv(counts.flatMap((count, id) => Array(count).fill(id))) });
      await run({ rows: { read: 'today.csv' }, keep: append() });
    }
    expect(await column()).toHaveLength(100);
  });

  test.each([2, 3, 5])('a wholly changed lookup stops the append of %i filtered rows', async (count) => {
    const { write, run, column } = await opened();
    const joined = { sql: `select id, name from rows join kinds using (kind) where id % 10 < ${count}` };
    const steps = { rows: { read: 'a.csv' }, kinds: { read: 'kinds.csv' }, joined, keep: append('joined') };
    const rows = (first) => numbered('id,kind', 8, (at) => `${first + at},${at % 3}`);
    write({ 'a.csv': rows(0), 'kinds.csv': 'kind,name\n0,a\n1,b\n2,c\n' });
    await run(steps);
    write({ 'kinds.csv': 'kind,name\n0,A\n1,B\n2,C\n' });
    await expect(run(steps)).rejects.toThrow('so its rows would be doubled');
    write({ 'a.csv': rows(10) });
    await run(steps);
    expect(await column()).toEqual([...ids(0, count), ...ids(10, 10 + count)]);
  });

  test.each(['select day, name from # where n > 0', 'select name, sum(n * day) as n from # group by name'])(
    'a large lookup may give the same rows each day: %s',
    async (query) => {
      const { write, run, column } = await opened();
      const joined = { sql: query.replace('#', 'sales join stores using (store)') };
      const steps = { stores: { read: 'stores.csv' }, sales: { read: 'sales.csv' }, joined, keep: append('joined') };
      write({ 'stores.csv': numbered('store,name', 20, (store) => `${store},n${store}`) });
      for (const day of [1, 2]) {
        write({ 'sales.csv': `day,store,n\n${day},1,1\n${day},1,0\n${day},2,1\n` });
        await run(steps);
      }
      expect(await column('select name from s.t order by 1')).toEqual(['n1', 'n1', 'n2', 'n2']);
    },
  );

  /** Runs a query over a step for each file, once for each day's files. */
  const daily = async (sql, days) => {
    const { write, run, column } = await opened();
    const reads = Object.keys(days[0]).map((name) => [name, { read: `${name}.csv` }]);
    const steps = { ...Object.fromEntries(reads), made: { sql }, keep: append('made') };
    let stop: string | undefined;
    for (const day of days) {
      write(Object.fromEntries(Object.entries(day).map(([name, text]) => [`${name}.csv`, text])));
      stop = await run(steps).then(
        () => stop,
        (error) => error.message,
      );
    }
    return { stop, rows: (await column('select 1 from s.t')).length };
  };
  const events = (from, to) => numbered('id,store,amount', to - from, (at) => `${from + at},s${at % 2},${at % 7}.5`);
  const stock = (changed) => numbered('sku,qty', 50, (at) => `S${at},${at === 0 ? changed : at}`);
  const { below } = randomFrom(SEED);
  const doors = (count) => numbered('door,state', count, () => `${'ABC'[below(3)]},${['open', 'shut'][below(2)]}`);
  const readings = (count) => numbered('sensor,temp', count, (at) => `s${at % 5},${below(20) + below(20) + below(20)}`);
  const threeDays = [0, 20, 40].map((from) => ({ a: events(from, from + 20) }));
  const withStores = threeDays.map((day) => ({ ...day, b: 'store,name\ns0,east\ns1,west\n' }));
  const dated = [0, 1, 1].map((changed, day) => ({ a: stock(changed), b: `day,n\n2024-01-0${day + 1},1\n` }));

  test.each([
    ['select store from a where amount = 0.5', threeDays, 9],
    ['select store, count(*) as n from a group by store', threeDays, 6],
    ['select name, amount from a join b using (store)', withStores, 60],
    ['select name, count(*) as n from a join b using (store) group by name', withStores, 6],
    ['select door, state from a', [200, 210, 400, 12, 150].map((count) => ({ a: doors(count) })), 972],
    ['select sensor, temp from a', [2000, 2000, 6000].map((count) => ({ a: readings(count) })), 10_000],
    ['select day, a.* from a, b', dated, 150],
    ['select day as as_of, a.* from a, b', dated, 150],
    ['select store, count(*) as n, now() as at from a group by store', [{ a: events(0, 20) }, { a: events(0, 21) }], 4],
    ['select item from a', ['tea', 'bun', 'tea\ncoffee'].map((items) => ({ a: `item\n${items}\n` })), 4],
  ])('a new day is appended, however like the last its rows are: %s', async (sql, days, rows) => {
    expect(await daily(sql, days)).toEqual({ stop: undefined, rows });
  });

  const corrected = [events(0, 100), events(0, 100).replace('\n5,s1,5.5', '\n5,s1,5.55')].map((a) => ({ a }));
  const oneIsNew = [0, 50].map((from) => ({ a: events(from, from + 50), b: events(1000, 1050) }));
  const otherColumns = oneIsNew.map(({ a }) => ({ a, b: stock(0) }));

  test.each([
    ['select *, now() as at from a', corrected, 100, 'an earlier version of'],
    ['select id as n, now() as at from a where id < 50', corrected, 50, 'an earlier version of'],
    ['select *, uuid() as row_id from a', corrected, 100, 'an earlier version of'],
    ['from a union all from b', oneIsNew, 100, 'b.csv has been'],
    ["select *, now() as at from (from a union all from b) where store = 's0'", oneIsNew, 50, 'b.csv has been'],
    ['select id from a union all select qty + 1000 from b', otherColumns, 100, 'b.csv has been'],
  ])('a file that repeats stops the append: %s', async (sql, days, rows, stop) => {
    expect(await daily(sql, days)).toEqual({ stop: expect.stringContaining(stop), rows });
  });

  test.each([{}, { onlyNew: true, settle: 0 }])('a file may start like a tiny one by chance: %j', async (options) => {
    const { home, write, run, column } = await opened();
    const steps = { rows: { read: 'in/*', ...options }, keep: append() };
    write({ 'in/a.csv': 'item,id\ntea,1\n' });
    await run(steps);
    rmSync(home.path('in/a.csv'));
    write({ 'in/b.csv': 'item,id\ntea,1\ncoffee,2\n' });
    await run(steps);
    expect(await column()).toEqual([1, 1, 2]);
  });

  const exported = (count, cells = (row) => row) =>
    events(0, count)
      .split('\n')
      .map((line) => cells(line.split(',')).join())
      .join('\n');

  test.each([
    ['gained rows and a column', 200, exported(250, (row) => [...row, 'x'])],
    ['had a column renamed', 200, events(0, 200).replace('amount', 'total')],
    ['lost a column', 200, exported(200, ([id, , amount]) => [id, amount])],
    ['lost a quarter of its rows', 200, events(0, 150)],
    ['few rows, and had one corrected', 8, events(0, 8).replace('3.5', '3.6')],
    ['few rows, and gained one at the top', 5, events(0, 5).replace('\n', '\n9,s1,1.5\n')],
  ])('a file that has %s stops the append', async (_, rows, later) => {
    const days = [{ a: events(0, rows) }, { a: later }];
    expect(await daily('from a', days)).toEqual({ stop: expect.stringContaining('an earlier version of'), rows });
  });

  test('a file is not appended again by way of a var, a file column or another step', async () => {
    const { write, run, column } = await opened();
    write({ 'a.csv': events(0, 20) });
    const steps = (where, options = {}) => ({
      a: { read: 'a.csv', ...options },
      rows: { sql: `from a where ${where}` },
      keep: append(),
    });
    await run(steps('id >= 10'));
    const doubled = 'so its rows would be doubled';
    for (const least of [10, 5]) await expect(run(steps('id >= $least'), { vars: { least } })).rejects.toThrow(doubled);
    await expect(run(steps('id >= 10', { fileColumn: 'file' }))).rejects.toThrow(doubled);
    await expect(run({ ...steps('id >= 10'), again: { ...append(), after: 'keep' } })).rejects.toThrow(doubled);
    await run(steps('id < $most'), { vars: { most: 10 } });
    expect(await column()).toEqual(ids(0, 20));
  });

  test.each([
    { a: { read: 'a.csv' }, rows: { sql: 'select id % 10 as shop, 1 as n, 2 as m from a where id // 10 = $day' } },
    { rows: { sql: "select id % 10 as shop, 1 as n, 2 as m from read_csv('a.csv') where id // 10 = $day" } },
  ])('another var may choose other rows that look the same (%#)', async (steps) => {
    const { write, run, column } = await opened();
    write({ 'a.csv': events(0, 20) });
    for (const day of [0, 1, 1]) await run({ ...steps, keep: append() }, { vars: { day } });
    expect(await column('select 1 from s.t')).toHaveLength(20);
  });

  test('the same content is new to a query that shows its path', async () => {
    const { home, write, run, column } = await opened();
    const sql = "select *, uuid() as row_id, now() as at from read_csv('in/*.csv', filename = true)";
    for (const name of ['in/1.csv', 'in/2.csv', 'in/2.csv']) {
      write({ [name]: events(0, 10) });
      await run({ rows: { sql }, keep: append() });
      rmSync(home.path(name));
    }
    expect(await column('select 1 from s.t')).toHaveLength(20);
  });

  test('a file that replaced the table is not appended to it, and the next one is', async () => {
    const { write, run, column } = await opened();
    const rows = { read: 'a.csv' };
    write({ 'a.csv': events(0, 20) });
    await run({ rows, keep: { load: 's.t', from: 'rows' } });
    await expect(run({ rows, keep: append() })).rejects.toThrow('so its rows would be doubled');
    write({ 'a.csv': events(20, 40) });
    await run({ rows, keep: append() });
    expect(await column()).toEqual(ids(0, 40));
  });

  test('a file is appended again only if its rows were deleted, whatever came since', async () => {
    const { write, run, column, sql } = await opened();
    const load = (from) => {
      write({ 'a.csv': events(from, from + 20) });
      return run({ rows: { read: 'a.csv' }, keep: append() });
    };
    for (const from of [0, 20]) await load(from);
    await sql('delete from s.t where id < 20');
    for (const from of [40, 0, 20]) await load(from);
    expect(await column()).toEqual(ids(0, 60));
    await sql('delete from s.t where id = 59');
    await sql('update s.t set store = upper(store)');
    await expect(load(0)).rejects.toThrow('so its rows would be doubled');
  });

  test('other rows that the clock makes of the same file are not passed over', async () => {
    const { write, run } = await opened();
    write({ 'a.csv': events(0, 20) });
    const steps = (sql) => ({ a: { read: 'a.csv' }, rows: { sql }, keep: append() });
    const stamped = steps('select *, uuid() as row_id, now() as at from a');
    await run(stamped);
    expect((await run(stamped)).steps.keep.tables[0].effect).toBe('already appended');
    const timed = steps('select id,\nepoch_us(now()) as age from a');
    await run(timed, { fullRefresh: true, force: true });
    await expect(run(timed)).rejects.toThrow('so its rows would be doubled');
  });

  test('a file that a query reads by itself is appended once, and each new one is', async () => {
    const { write, run, column } = await opened();
    const alone = { rows: { sql: "select *, now() as at from read_csv('a.csv')" }, keep: append() };
    const joined = {
      stores: { read: 'stores.csv' },
      rows: { sql: "select id, store, amount from read_csv('a.csv') join stores using (store)" },
      keep: append(),
    };
    write({ 'stores.csv': 'store,name\ns0,east\ns1,west\n' });
    for (const [at, steps] of [alone, alone, joined, joined].entries()) {
      write({ 'a.csv': events(20 * at, 20 * at + 20) });
      for (const _ of [1, 2]) await run(steps);
    }
    expect(await column()).toEqual(ids(0, 80));
  });

  test('a retry is refused once a table that its run has loaded is gone', async () => {
    const { write, run, sql } = await opened();
    write({ 'a.csv': events(0, 2) });
    const steps = { rows: { read: 'a.csv' }, keep: append(), later: { read: 'b.csv', after: 'keep' } };
    const failed = await run(steps).catch((error) => error.run);
    await sql('drop table s.t');
    write({ 'b.csv': events(0, 2) });
    await expect(run(steps, { retry: failed.id })).rejects.toThrow('s.t, which is no longer there');
  });

  test('a table from before files were recorded stops only rows that are distinctive', async () => {
    const { write, run, column, sql } = await opened();
    const steps = { rows: { read: 'a.csv' }, keep: append() };
    const upgraded = async (before, after) => {
      write({ 'a.csv': before });
      await run(steps);
      await sql("update rowsmith.appended_file set variant = '', project = '', step = '', home = '', sketch = ''");
      write({ 'a.csv': after });
      return run(steps);
    };
    await upgraded(doors(200), doors(150));
    expect(await column('select 1 from s.t')).toHaveLength(350);
    await sql('drop table s.t');
    await expect(upgraded(events(0, 20), events(0, 20))).rejects.toThrow('so its rows would be doubled');
  });

  test('a full refresh stops where it would keep fewer of the same rows', async () => {
    const { write, run, column } = await opened();
    const steps = { rows: { read: 'a.csv' }, keep: append() };
    write({ 'a.csv': csv([1, 1, 1, 2, 2]) });
    await run(steps);
    write({ 'a.csv': csv([2, 1]) });
    await expect(run(steps, { fullRefresh: true })).rejects.toThrow('would drop 3 rows');
    expect(await column()).toHaveLength(5);
  });

  test('a column goes to the one that it spells, of two that differ only in case', async () => {
    const { write, run, values } = await opened();
    for (const text of ['id,key,KEY\n1,a,b\n', 'id,KEY\n2,c\n', 'id,key\n3,d\n', 'id,KEY,key\n4,e,f\n']) {
      write({ 'a.csv': text });
      await run({ rows: { read: 'a.csv' }, all: { sql: 'select * from rows' }, keep: append('all') });
    }
    expect(await values('select * from s.t order by 1')).toEqual([
      [1, 'a', 'b'],
      [2, null, 'c'],
      [3, 'd', null],
      [4, 'f', 'e'],
    ]);
  });

  const TWINS = ['id,KEY\n1,A\n', 'id,key,KEY\n2,b,B\n', 'id,KEY\n3,C\n', 'id,KEY\n4,D\n'];

  test.each(['"KEY"', 'KEY_5ca240'])('%s is the same column with or without its twin', async (name) => {
    const { write, run, column } = await opened();
    for (const text of TWINS) {
      write({ 'a.csv': text });
      const sql = `select id, ${name} as k from rows where ${name} < 'a'`;
      await run({ rows: { read: 'a.csv' }, chosen: { sql }, keep: append('chosen') });
    }
    expect(await column('select k from s.t order by id')).toEqual(['A', 'B', 'C', 'D']);
  });

  test.each(['rows', 'all'])('a merge from %s keeps to its key while a twin comes and goes', async (from) => {
    const { write, run, values } = await opened();
    for (const text of ['KEY,v\nA,1\nB,1\nC,1\n', 'key,KEY,v\nC,A,2\nx,B,2\ny,C,2\n', 'KEY,v\nA,3\n']) {
      write({ 'a.csv': text });
      await run({
        rows: { read: 'a.csv' },
        all: { sql: 'select * from rows where v > 0' },
        keep: { load: 's.t', from, mode: 'merge', key: 'KEY', deleteWhen: `"KEY" = 'C'` },
      });
    }
    expect(await values('select * from s.t order by 1')).toEqual([
      ['A', 3, 'C'],
      ['B', 2, 'x'],
    ]);
  });

  test('a column that stood in for its twin gets its own once both have come, in later queries too', async () => {
    const { write, run, values, column } = await opened();
    for (const text of ['id,key\n0,z\n', ...TWINS]) {
      write({ 'a.csv': text });
      await run({ rows: { read: 'a.csv' }, all: { sql: 'select * from rows where id >= 0' }, keep: append('all') });
    }
    expect(await values('select * from s.t where id > 1 order by 1')).toEqual([
      [2, 'b', 'B'],
      [3, null, 'C'],
      [4, null, 'D'],
    ]);
    await run({ found: { sql: `select id from s.t where "KEY" = 'B'` }, keep: { load: 's.found', from: 'found' } });
    expect(await column('select id from s.found')).toEqual([2]);
  });

  test('a second download is left out of a landing folder until it is forced', async () => {
    const { write, run, column } = await opened();
    const steps = { rows: { read: 'in/*.csv', onlyNew: true, settle: 0 }, keep: { load: 's.t', from: 'rows' } };
    write({ 'in/a.csv': 'id\n1\n' });
    await run(steps);
    write({ 'in/a (1).csv': 'id\n1\n' });
    expect((await run(steps)).steps.rows.warnings.join()).toContain('is a copy of another file');
    await run(steps, { strict: true });
    expect(await column()).toEqual([1]);
    await run(steps, { force: true });
    expect(await column()).toEqual([1, 1]);
  });

  test.each(['merge', 'history'])(
    'a landing folder in mode %s equals one load, after any corrections',
    async (mode) => {
      const { write, run, values } = await opened();
      const { below, chance } = randomFrom(SEED);
      const steps = {
        rows: { read: 'in/*.csv', onlyNew: true, fileColumn: 'file', settle: 0 },
        keep: { load: 's.t', from: 'rows', mode, key: 'id' },
      };
      const files = [];
      for (let round = 1; round <= cases(8); round++) {
        const day = below(4);
        files[day] = [1, 2, 3].filter(() => round === 1 || chance(0.5)).map((id) => [id, round]);
        write({ [`in/${day}.csv`]: `id,v\n${files[day].map((row) => `${row}\n`).join('')}` });
        await run(steps);
        expect(await values('select id, v from s.t order by id')).toEqual([...new Map(files.flat())].sort());
      }
    },
  );

  test('a correction stops where it would undo a file that has left the folder', async () => {
    const { home, write, run, column } = await opened();
    const steps = {
      rows: { read: 'in/*.csv', onlyNew: true, fileColumn: 'file', settle: 0 },
      keep: { load: 's.t', from: 'rows', key: 'id' },
    };
    write({ 'in/1.csv': 'id,v\n1,open\n', 'in/2.csv': 'id,v\n1,paid\n' });
    await run(steps);
    rmSync(home.path('in/2.csv'));
    write({ 'in/1.csv': 'id,v\n1,opened\n' });
    await expect(run(steps)).rejects.toThrow('would undo 2.csv');
    expect(await column('select v from s.t')).toEqual(['paid']);
  });

  test("with updated_at, a file's rows are versions in time order, however often it is loaded", async () => {
    const { load, column } = await opened();
    const rows = [3, 1, 2].map((month) => ({ id: 1, month, at: `2024-0${month}-01`, tags: [month] }));
    for (const _ of [1, 2])
      await load(rows, 's.t', { mode: 'history', key: 'id', updatedAt: 'at', normalize: true }, { strict: true });
    expect(await column('select month from s.t__ order by __start')).toEqual([1, 2, 3]);
    expect(await column('select tags from s.t__tags')).toEqual([3]);
  });

  test("keep_history prunes only its load's origin, and is never given in m", async () => {
    const { load, column } = await opened();
    const history = { mode: 'history', key: 'id', updatedAt: 'at' };
    const rows = [2020, 2021].map((year) => ({ id: 1, at: `${year}-01-01` }));
    await load(rows, 's.t', { ...history, origin: 'west' });
    await expect(load(rows, 's.t', { ...history, keepHistory: '18m' })).rejects.toThrow('months or minutes');
    await load(rows, 's.t', { ...history, origin: 'east', keepHistory: '18mo' });
    expect(await column('select __origin from s.t__ order by 1')).toEqual(['east', 'west', 'west']);
  });

  test('an empty file removes no rows of an interval or of a landed file without force', async () => {
    const { write, run, column } = await opened();
    const vars = { start: '2024-01-01', end: '2024-01-02' };
    const steps = {
      rows: { read: 'in/a.csv' },
      keep: { load: 's.t', from: 'rows', mode: 'interval', timeColumn: 'day' },
      landed: { read: 'in/*.csv', onlyNew: true, fileColumn: 'file', settle: 0 },
      keep_landed: { load: 's.u', from: 'landed' },
    };
    write({ 'in/a.csv': 'id,day\n1,2024-01-01\n' });
    await run(steps, { vars });
    write({ 'in/a.csv': '' });
    const both = 'select id from s.t union all select id from s.u';
    await expect(run(steps, { vars })).rejects.toThrow(/has no rows.*\n.*is empty now/);
    expect(await column(both)).toEqual([1, 1]);
    await run(steps, { vars, force: true });
    expect(await column(both)).toEqual([]);
  });
});

test('a retry outlasts a run that wrote nothing, and keeps only the rejects that still hold', async () => {
  const place = workplace({ 'in/a.csv': 'id,n\n1,x\n2,y\n3,z\n', 'b.csv': 'id\n1\n' });
  const steps = {
    rows: { read: 'in/*.csv', onlyNew: true, settle: 0, columns: { n: 'integer' }, onError: 'reject', maxRejects: 2 },
    keep: { load: 's.t', from: 'rows' },
    other: { read: 'b.csv' },
  };
  const { run } = await place.run(steps).catch((error) => error);
  await place.run(steps, { select: ['other'] });
  place.write({ 'in/a.csv': 'id,n\n1,1\n2,2\n3,z\n' });
  await place.run(steps, { retry: run.id });
  expect(place.read(`.rowsmith/runs/${run.id}/rejects/rows.jsonl`).trim().split('\n')).toHaveLength(1);
});

test('keep_runs spares the run that a stopped backfill goes on from', async () => {
  const steps = {
    day: { sql: 'select $start as day' },
    keep: { load: 's.t', from: 'day', mode: 'append' },
    notes: { read: '${vars.start}.csv', after: 'keep' },
  };
  const place = folder({ ...project(steps, { keep_runs: 1, vars: { start: 'today' } }), 'today.csv': 'id\n1\n' });
  const backfill = ['backfill', '--from', '2024-01-01', '--to', '2024-01-02'];
  expect((await place.run(...backfill)).code).toBe(1);
  await runPipeline(place.path());
  place.write({ '2024-01-01.csv': 'id\n1\n' });
  await place.ok(...backfill);
  expect(await place.query('select day from s.t order by 1')).toEqual([{ day: '2024-01-01' }, { day: 'today' }]);
});

test('a backfill stops before two intervals write the same file, and a format has no minutes without an hour', async () => {
  const writing = (format, when) => {
    const steps = {
      day: { sql: 'select $start as day' },
      out: { write: `out/\${vars.start:${format}}.csv`, from: 'day', when },
    };
    return folder(project(steps, { vars: { start: '2024-01-01' } }));
  };
  const [monthly, period] = [writing('YYYY-MM'), ['backfill', '--from', '2024-01-01', '--to', '2024-03-01']];
  expect((await monthly.run(...period)).stderr).toContain(
    'the same file for the intervals from 2024-01-01 and 2024-01-02',
  );
  expect(monthly.has('out')).toBe(false);
  await monthly.ok(...period, '--every', '1mo');
  expect(monthly.read('out/2024-02.csv')).toBe('day\n2024-02-01\n');
  const atEnd = writing('YYYY-MM', "$start = '2024-01-31'");
  await atEnd.ok('backfill', '--from', '2024-01-30', '--to', '2024-02-01');
  expect(atEnd.read('out/2024-01.csv')).toBe('day\n2024-01-31\n');
  expect((await writing('YYYY-mm-DD').run('run')).stderr).toContain('has minutes but no hour');
});

test('a day without a midnight starts when its clocks do, and 1m is no length for whole days', () => {
  expect(intervalsOf('2024-09-07', '2024-09-09', '1d', 'America/Santiago')[1].start).toBe('2024-09-08T01:00:00-03:00');
  expect(intervalsOf('2011-12-29', '2012-01-01', '1d', 'Pacific/Apia')).toHaveLength(2);
  expect(() => intervalsOf('2024-01-01', '2024-04-01', '1m')).toThrow('months or minutes');
});
