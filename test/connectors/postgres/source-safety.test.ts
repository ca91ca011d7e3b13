import { execFileSync } from 'node:child_process';
import { renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { project } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';
import { hasPostgres, psql, usePostgres } from '../../support/postgres.js';

describe.skipIf(!hasPostgres)('following PostgreSQL', () => {
  const source = usePostgres();

  async function following(sql: string, options = {}) {
    const url = await source.database(sql);
    const place = workplace();
    const steps = { feed: { changes: url, tables: ['doc'], ...options }, keep: { load: 's', from: 'feed' } };
    const sync = async (change = '', run = {}) => {
      if (change) await psql(url, change);
      return (await place.run(steps, run)).steps.feed.warnings.join('\n');
    };
    const ids = async () => (await place.query('select id from s.doc order by id')).map(({ id }) => id);
    const published = async () =>
      (await psql(url, 'select tablename from pg_publication_tables order by 1')).map((row) => row.tablename);
    return { url, place, steps, sync, ids, published };
  }

  const PARENT = 'create table doc (id int not null, code int not null) partition by list (id);';
  const PART = 'table part partition of doc default;';
  const KEYED = `${PARENT} alter table doc add primary key (id);`;
  const BY_INDEX = 'create unique index doc_id on doc (id); alter table doc replica identity using index doc_id;';

  test.each([
    ['has no replica identity', `${PARENT} create ${PART} ${BY_INDEX}`],
    ['has no replica identity', `${KEYED} create ${PART} alter table part replica identity nothing;`],
    [
      'does not hold the key',
      `${KEYED} create ${PART} create unique index code on part (code); alter table part replica identity using index code;`,
    ],
    ['is unlogged', `${KEYED} create unlogged ${PART}`],
    ['generated column', 'create table doc (code int, id int generated always as (code + 1) stored primary key);'],
  ])('a table that %s is refused, and still takes updates', async (reason, sql) => {
    const { url, sync, published } = await following(sql);
    await expect(sync()).rejects.toThrow(reason);
    expect(await published()).toEqual([]);
    await psql(url, 'update doc set code = 1');
  });

  test('a generated column under a full replica identity never blocks updates', async () => {
    const { url, sync, ids } = await following(
      `
      create table doc (id int primary key, twice int generated always as (id * 2) stored);
      alter table doc replica identity full; insert into doc values (1)`,
      { except: 'doc.twice' },
    );
    const [{ refuses }] = await psql(url, `select current_setting('server_version_num')::int >= 180000 as refuses`);
    if (refuses) await expect(sync()).rejects.toThrow('generated column "twice"');
    else await sync();
    await psql(url, 'update doc set id = 2');
    await sync('alter table doc replica identity default');
    expect(await ids()).toEqual([2]);
  });

  test('a table that gains a partition without a replica identity is unpublished until that is mended', async () => {
    const { url, sync, ids } = await following(PARENT + BY_INDEX);
    await sync();
    await expect(sync(`create ${PART} insert into doc values (1, 1)`)).rejects.toThrow('has no replica identity');
    await psql(url, 'update doc set id = 2');
    await sync('alter table part replica identity full');
    expect(await ids()).toEqual([2]);
  });

  test("someone else's publication is read, and never altered or dropped", async () => {
    const { place, steps, sync, ids, published } = await following(
      `create table doc (id int primary key); create table other (id int primary key);
       create publication theirs for table other`,
      { slot: 'theirs' },
    );
    await expect(sync()).rejects.toMatchObject({ hint: expect.stringContaining('add table only "public"."doc"') });
    await sync('alter publication theirs add table doc');
    expect(await sync('insert into doc values (1); insert into other values (2)')).toBe('');
    await sync(`alter publication theirs set (publish = 'update'); insert into doc values (3);
      alter publication theirs set (publish = 'insert, update, delete, truncate')`);
    expect(await ids()).toEqual([1, 3]);
    place.write(project(steps));
    await place.ok('drop-slot', 'feed');
    expect(await published()).toEqual(['doc', 'other']);
  });

  test('a renamed label reaches arrays, domains and composite values', async () => {
    for (const [type, value] of [
      ['mood[]', '{calm}'],
      ['usual', 'calm'],
      ['pair[]', '{"(1,calm)"}'],
    ]) {
      const { place, sync } = await following(`create type mood as enum ('calm'); create domain usual as mood;
        create type pair as (n int, m usual); create table doc (id int primary key, v ${type});
        insert into doc values (1, '${value}')`);
      await sync();
      await sync(`alter type mood rename value 'calm' to 'still'`);
      expect(await place.query('select v from s.doc')).toEqual([{ v: value.replace('calm', 'still') }]);
    }
  });

  const HALF = String.raw`{"text": "cut \ud83d"}`;
  const ODD = `create table doc (id int primary key, note json, seen timestamp); alter table doc replica identity full;
    insert into doc values (1, '{}', '294276-01-01')`;

  test('a value that no type here holds makes its column text', async () => {
    const { place, sync } = await following(ODD);
    expect(await sync()).toContain('public.doc.seen is read as text');
    expect(await sync(`insert into doc values (2, '${HALF}')`)).toContain('public.doc.note is read as text');
    expect(await place.query('select note, seen from s.doc order by id')).toEqual([
      { note: '{}', seen: '294276-01-01 00:00:00' },
      { note: HALF, seen: null },
    ]);
  });

  test('or is rejected, which leaves the type and later changes alone', async () => {
    const { place, sync } = await following(ODD, { onError: 'reject' });
    expect(await sync()).toMatch(/1 record rejected.*public\.doc.*"seen"/);
    await sync(`insert into doc values (2, '{}'), (3, '{"a": 1}')`);
    expect(await sync(`update doc set note = '${HALF}' where id = 2; delete from doc where id = 2`)).toContain(
      '1 record rejected',
    );
    expect(await place.query('select id, note from s.doc')).toEqual([{ id: 3, note: { a: 1 } }]);
  });

  const FILLER = (rows: number) => `create table filler as select generate_series(1, ${rows})`;

  test.each([
    ['is shorter than what was loaded', 'insert into doc values (2)', 'insert into doc values (3)', ''],
    ['has grown past it, with other changes', '', 'insert into doc values (3)', FILLER(20_000)],
    ['has grown past it, without a change that was loaded', 'insert into doc values (2)', '', FILLER(20_000)],
  ])('a restored source whose log %s is noticed', async (_, lost, made, growth) => {
    const { url, sync, ids } = await following('create table doc (id int primary key); insert into doc values (1)');
    const [data, copy] = ['data', 'copy'].map((name) => join(source.folder, name));
    await sync();
    source.stop('fast');
    execFileSync('cp', ['-a', data, copy]);
    source.start();
    await sync(`${FILLER(5000)}; ${lost}`);
    source.stop();
    rmSync(data, { recursive: true });
    renameSync(copy, data);
    source.start();
    if (made) await psql(url, made);
    await expect(sync(growth)).rejects.toThrow('restoring it from a backup');
    await sync('', { fullRefresh: true });
    expect(await ids()).toEqual(made ? [1, 3] : [1]);
  });

  test('a source that crashed, and forgot how far it was read, is not taken for a restored one', async () => {
    const { place, sync } = await following('create table doc (id int primary key)');
    await sync();
    await sync('insert into doc values (1)');
    source.stop();
    source.start();
    await sync('insert into doc values (2)');
    expect(await place.query('select id from s.doc__ order by id')).toEqual([{ id: 1 }, { id: 2 }]);
  });
});
