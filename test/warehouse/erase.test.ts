import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { runPipeline } from 'rowsmith';
import { expect, test } from 'vitest';
import { serve } from '../support/api.js';
import { inSqlite } from '../support/database-files.js';
import { project } from '../support/folder.js';
import { onBothWarehouses } from '../support/warehouses.js';

const patrons = (name, phone) =>
  [
    { id: 1, name, phones: [phone] },
    { id: 2, name: 'Ben', phones: ['kept'] },
  ]
    .map((row) => `${JSON.stringify(row)}\n`)
    .join('');

onBothWarehouses((open, isPostgres) => {
  test('a position is forgotten if it is an erased value', async () => {
    const { home, url, values } = await open();
    const connection = inSqlite(
      home.path('app.db'),
      "create table t (id int, email text); insert into t values (1, 'ann@a.example'), (2, 'zelda@a.example')",
    );
    const reading = (cursor) => ({
      [cursor]: { extract: 'select * from t', connection, cursor },
      [`keep_${cursor}`]: { load: 's.t', from: cursor, key: 'id' },
    });
    home.write(project({ ...reading('id'), ...reading('email') }, { warehouse: url }));
    await runPipeline(home.path());
    expect((await home.ok('erase', 's.t', '--where', 'id = 2', '--yes')).stderr).toContain(
      'email held an erased value',
    );
    expect(await values("select split_part(source, '/', 2) as step from rowsmith.position")).toEqual([['id']]);
    inSqlite(connection, "update t set id = 3, email = 'bo@a.example' where id = 2");
    await runPipeline(home.path());
    expect(await values('select id from s.t order by id')).toEqual([[1], [3]]);
  });

  test.each([{}, { for_each: [{ shop: 'east' }] }])(
    "an API's and a tap's position lose an erased number: %j",
    async (each) => {
      const { home, url, values } = await open();
      const { origin } = await serve(() => [{ id: 1 }, { id: 2100123 }]);
      const messages = [
        { type: 'SCHEMA', stream: 't', key_properties: ['id'], schema: { properties: { id: { type: 'integer' } } } },
        ...[1, 2100123].map((id) => ({ type: 'RECORD', stream: 't', record: { id } })),
        { type: 'STATE', value: { bookmarks: { t: { replication_key_value: 2100123 } } } },
      ];
      const steps = {
        api: { http: origin, cursor: { column: 'id', param: 'after' }, key: 'id', ...each },
        keep: { load: 's.api', from: 'api' },
        tap: { singer_tap: '-', input: 'tap.jsonl' },
        tapped: { load: 's', from: 'tap' },
      };
      home.write({
        ...project(steps, { warehouse: url }),
        'tap.jsonl': messages.map((one) => `${JSON.stringify(one)}\n`).join(''),
      });
      await runPipeline(home.path());
      const holders = async (id) => {
        for (const table of ['s.api', 's.t']) await home.ok('erase', table, '--where', `id = ${id}`, '--yes');
        return (await values("select 1 from rowsmith.position where value like '%2100123%'")).length;
      };
      expect([await holders(1), await holders(2100123)]).toEqual([2, 0]);
    },
  );

  test('a landed file that is named after an erased person is known by a hash, in its place', async () => {
    const { home, url, values } = await open();
    const steps = {
      rows: { read: 'in/*.csv', only_new: true, settle: 0, file_column: 'file' },
      keep: { load: 's.t', from: 'rows', key: 'id' },
    };
    home.write({
      ...project(steps, { warehouse: url }),
      'in/ann.csv': 'id,name\n1,Ann\n',
      'in/ZeldaLee.csv': 'id,name\n2,Zelda Lee\n3,Bo\n',
    });
    await runPipeline(home.path());
    await home.ok('erase', 's.t', '--where', 'id = 2', '--yes');
    const position = async () => (await values('select value from rowsmith.position')).join();
    expect(await position()).not.toMatch(/zelda/i);
    home.write({ 'in/zz.csv': 'id,name\n4,Cy\n' });
    expect((await runPipeline(home.path())).steps.rows.rows).toBe(1);
    expect(await position()).not.toMatch(/zelda/i);
    rmSync(home.path('in/ZeldaLee.csv'));
    home.write({ 'in/ann.csv': 'id,name\n3,Ann\n' });
    await expect(runPipeline(home.path())).rejects.toThrow('would undo');
  });

  if (isPostgres)
    test('extended statistics lose the values, and stay as they were defined', async () => {
      const { home, url, sql, values } = await open();
      const steps = { rows: { read: 'a.csv' }, keep: { load: 's.t', from: 'rows' } };
      home.write({ ...project(steps, { warehouse: url }), 'a.csv': 'name,town\nZelda,Hyrule\nZelda,Hyrule\n' });
      await runPipeline(home.path());
      await sql(`create statistics s.pairs (mcv) on name, town from s.t; alter statistics s.pairs set statistics 50;
      comment on statistics s.pairs is 'it''s mine'; create index on s.t (lower(name)); analyze s.t`);
      const held = async () =>
        (
          await values(`select most_common_vals::text from pg_stats_ext where schemaname = 's'
          union all select most_common_vals::text from pg_stats where schemaname = 's'`)
        ).join();
      expect(await held()).toContain('{Zelda,Hyrule}');
      await home.ok('erase', 's.t', '--where', "name = 'Zelda'", '--yes');
      expect(await held()).not.toMatch(/zelda/i);
      expect(
        await values('select stxname::text, stxstattarget::int, obj_description(oid) from pg_statistic_ext'),
      ).toEqual([['pairs', 50, "it's mine"]]);
    });

  const reading = async (rows, steps) => {
    const { home, url, values } = await open();
    const connection = inSqlite(
      home.path('app.db'),
      `create table t (id int primary key, at int); insert into t values ${rows}`,
    );
    home.write(project(steps(connection), { warehouse: url }));
    await runPipeline(home.path());
    return {
      erase: async (condition) => (await home.ok('erase', 's.t', '--where', condition, '--yes')).stderr,
      positions: async () => (await values('select value from rowsmith.position')).flat(),
      idsAfter: async (change) => {
        inSqlite(connection, change);
        await runPipeline(home.path(), { strict: true });
        return (await values('select id from s.t order by id')).flat();
      },
    };
  };

  test.each([
    ['append', 'delete from t where id = 2100123'],
    ['append', 'select 1'],
    ['history', 'select 1'],
  ])('a position on an erased key moves back, and mode %s then gets each row once: %s', async (mode, change) => {
    const { erase, positions, idsAfter } = await reading('(1, 1), (7, 2), (2100123, 3)', (connection) => ({
      rows: { extract: 'select * from t', connection, cursor: 'id' },
      keep: { load: 's.t', from: 'rows', mode, ...(mode === 'history' && { key: 'id' }) },
    }));
    expect(await erase('id = 2100123')).not.toContain('forgotten');
    expect((await positions()).map((text) => JSON.parse(text).value)).toEqual(['8']);
    await erase('id = 7');
    expect((await positions()).map((text) => JSON.parse(text).value)).toEqual(['2']);
    expect(await idsAfter(change)).toEqual([1]);
    expect(await idsAfter('insert into t values (2100124, 4)')).toEqual([1, 2100124]);
  });

  test('a position on an erased key is forgotten if it cannot move back, and one on another number stays', async () => {
    const { erase, positions, idsAfter } = await reading('(1, 1), (2100123, 2100123)', (connection) => ({
      app: { extract: { tables: 't' }, connection, cursor: 'id' },
      keep: { load: 's', from: 'app' },
      timed: { extract: 'select * from t', connection, cursor: 'at' },
      again: { load: 's.t', from: 'timed', key: 'id' },
    }));
    expect(await erase('id = 2100123')).toContain('app held an erased value');
    expect((await positions()).map((text) => JSON.parse(text).cursor)).toEqual(['at']);
    expect(await idsAfter('insert into t values (2100124, 0)')).toEqual([1, 2100124]);
  });

  test.each(['history', 'merge'])('after an erase from a table in mode %s, nothing holds the values', async (mode) => {
    const { home, url, values, lines } = await open();

    const steps = {
      rows: { read: 'patrons.jsonl', warn: { accepted_values: { name: ['Ben'] } } },
      keep: { load: 'lib.patron', from: 'rows', mode, key: 'id', normalize: true },
      book: {
        model: 'select name, phones from lib.patron p join lib.patron__phones on __root__id = p.id',
        into: 'report.book',
      },
      names: {
        model: 'select count(*) as n from (select name, max(phones) from report.book group by name) as named',
        into: 'report.names',
      },
    };
    home.write({ ...project(steps, { warehouse: url }), 'patrons.jsonl': patrons('Zelda Old', 'zelda-1') });
    await runPipeline(home.path());
    home.write({ 'patrons.jsonl': patrons('Zelda New', 'zelda-2') });
    await runPipeline(home.path(), { select: ['keep'] });

    const holders = async () => {
      const found = [];
      const tables = await values(`
        select table_schema || '.' || table_name from information_schema.tables where table_schema in ('lib', 'report', 'rowsmith')`);
      for (const [table] of tables)
        if (/zelda/i.test((await lines(`select * from ${table}`)).join())) found.push(table);
      const files = readdirSync(home.path('.rowsmith'), { recursive: true, withFileTypes: true }).filter((entry) =>
        entry.isFile(),
      );
      return [
        ...found,
        ...files
          .filter((file) => /zelda/i.test(readFileSync(join(file.parentPath, file.name), 'latin1')))
          .map(({ name }) => name),
      ];
    };
    expect(await holders()).toEqual(
      expect.arrayContaining(['report.book', 'run.json', expect.stringContaining('rowsmith.change')]),
    );

    const command = [
      'erase',
      'lib.patron',
      '--where',
      "id in (select __root__id from lib.patron__phones where phones = 'zelda-2')",
    ];
    expect(await home.run(...command)).toMatchObject({ code: 2, stderr: expect.stringContaining('Add --yes') });
    await home.ok(...command, '--yes');
    expect(await holders()).toEqual([]);
    expect(await values('select * from report.book')).toEqual([['Ben', 'kept']]);
    expect(await values("select count(*) from metadb.log where message like 'erased %'")).toEqual([[1]]);
    await home.ok('verify');
  });

  test.each([
    ['history', 'id', "name = 'Zelda'"],
    ['merge', 'id', "name like 'Z%'"],
    ['replace', undefined, 'id = 1'],
  ])('an erased record stays out of a table in mode %s until it is lifted', async (mode, key, where) => {
    const { load, home, url, values } = await open();
    const names = async (name) => {
      await load(patrons(name, '1'), 'lib.patron', { mode, key, normalize: true }, { strict: true });
      return (await values('select name from lib.patron order by 1')).flat();
    };
    const erase = (...args) => home.ok('erase', 'lib.patron', ...args, '--warehouse', url);
    await names('Zelda');
    await erase('--where', where, '--yes');
    expect(await names('Zelda Renamed')).toEqual(['Ben']);
    expect(await values('select phones from lib.patron__phones')).toEqual([['kept']]);
    expect((await erase('--lift', '--where', 'id = 2')).stderr).toContain('lifted 0');
    await erase('--lift', '--where', 'id = 1');
    expect(await names('Zelda')).toEqual(['Ben', 'Zelda']);
  });

  test.each(["lower(trim(email)) = 'z@x.org'", "email ilike 'z@%'"])(
    'a record without a key that is erased where %s stays out of a file of another name',
    async (where) => {
      const { load, home, url, values } = await open();
      const rows = (file) => ['Z@x.org', 'b@x.org'].map((email) => ({ email, file }));
      await load(rows('a.csv'), 'lib.patron');
      await home.ok('erase', 'lib.patron', '--where', where, '--yes', '--warehouse', url);
      await load(rows('a (1).csv'), 'lib.patron');
      expect(await values('select email from lib.patron')).toEqual([['b@x.org']]);
    },
  );

  test("an erase empties another project's model, which its next run fills again", async () => {
    const { load, home, url, values } = await open();
    await load(patrons('Zelda', '1'), 'lib.patron');
    const list = { model: 'select name, now() as at from lib.patron', into: 'r.list' };
    home.write({ 'other/rowsmith.yaml': project({ list }, { warehouse: url })['rowsmith.yaml'] });
    await runPipeline(home.path('other'));
    const { stderr } = await home.ok('erase', 'lib.patron', '--where', 'id = 1', '--yes', '--warehouse', url);
    expect([stderr, await values('select name from r.list')]).toEqual([
      expect.stringContaining('r.list was emptied'),
      [],
    ]);
    await runPipeline(home.path('other'));
    expect(await values('select name from r.list')).toEqual([['Ben']]);
  });

  test('an erase takes the appended rows that share a key with those that match', async () => {
    const { load, home, url, values } = await open();
    for (const name of ['Zelda Old', 'Zelda New'])
      await load(patrons(name, '1'), 'lib.patron', { mode: 'append', key: 'id', normalize: true });
    await home.ok('erase', 'lib.patron', '--where', "name = 'Zelda New'", '--yes', '--warehouse', url);
    expect(await values('select name from lib.patron')).toEqual([['Ben'], ['Ben']]);
  });

  test('an erase rebuilds a model whose condition is false, and names one that it cannot rebuild', async () => {
    const { home, url, values } = await open();
    const steps = {
      rows: { read: 'patrons.jsonl' },
      keep: { load: 'lib.patron', from: 'rows' },
      gated: { model: 'select name from lib.patron', into: 'r.gated', when: '(select count(*) from lib.patron) > 1' },
      checked: { model: 'select name from lib.patron', into: 'r.checked', expect: { row_count: 2 } },
    };
    home.write({ ...project(steps, { warehouse: url }), 'patrons.jsonl': patrons('Zelda', '1') });
    await runPipeline(home.path());
    expect(await home.run('erase', 'lib.patron', '--where', 'id = 1', '--yes')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/error: "?checked"? could not be rebuilt/),
    });
    expect(await values('select name from r.gated')).toEqual([['Ben']]);
  });
});
