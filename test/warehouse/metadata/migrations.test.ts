import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { inDuckdb, inSqlite } from '../../support/database-files.js';
import { folder, project, ROOT } from '../../support/folder.js';
import { hasPostgres, psql, useSharedPostgres } from '../../support/postgres.js';

/** What format 1 stored: a project whose run failed at its last step, and the same tables on PostgreSQL. */
const FIXTURES = join(ROOT, 'test/fixtures/format-1');

const METADB_VIEWS = "select table_name from information_schema.tables where table_schema = 'metadb'";

const server = useSharedPostgres();

function unpacked() {
  const place = folder();
  execFileSync('tar', ['-xzf', join(FIXTURES, 'project.tar.gz'), '-C', place.path()]);
  const record = `.rowsmith/runs/${readdirSync(place.path('.rowsmith/runs'))[0]}/run.json`;
  place.write({ [record]: place.read(record).replaceAll('/tmp/project', place.path()) });
  return place;
}

/** The stored mappings, names and versions all carry on into the next day's load. */
async function expectToGoOn(place, ...flags) {
  await place.ok('run', '--var', 'day=2', '--exclude', 'late', ...flags);
  expect(await place.query(METADB_VIEWS, ...flags)).toHaveLength(3);
  const csv = async (sql) => (await place.ok('sql', sql, '--format', 'csv', ...flags)).stdout.split('\n').slice(1, -1);
  expect(
    await csv('select id, item_id, cost, meta__by, __current from library.item__t__ where id = 1 order by __start'),
  ).toEqual(['1,b,12345678901234567.89,x,false', '1,d,12345678901234567.89,x,true']);
  expect(await csv('select tags, __current from library.item__tags__ order by tags')).toEqual([
    'p,true',
    'q,false',
    'r,true',
  ]);
  expect(await csv('select tags from library.flat__doc__tags order by tags')).toEqual(['p', 'r']);
  expect(await csv('select id from library.log order by id')).toEqual(['1', '1', '2']);
}

test('a run and a DuckDB warehouse of format 1 open, and go on', async () => {
  const place = unpacked();
  expect(JSON.parse((await place.ok('runs', '--json')).stdout)).toMatchObject([
    { status: 'failed', steps: { log: { rows: 2 } } },
  ]);
  place.write({ 'late.csv': 'a\n1\n' });
  expect((await place.ok('retry')).stderr).toContain('log: reused');
  await expectToGoOn(place);
});

test.for(['DuckDB', 'PostgreSQL'])(
  'a file that an earlier format appended is not appended again, on %s',
  async (kind, { skip }) => {
    skip(kind === 'PostgreSQL' && !hasPostgres);
    const dump = readFileSync(join(FIXTURES, '../format-2/postgres.sql'), 'utf8');
    const place = folder();
    execFileSync('tar', ['-xzf', join(FIXTURES, '../format-2/project.tar.gz'), '-C', place.path()]);
    const flags = kind === 'DuckDB' ? [] : ['--warehouse', await server.database(dump)];
    place.write({ 'rowsmith.yaml': place.read('rowsmith.yaml').replace('merge, key: [id]', 'append') });
    const append = async (rows) => {
      place.write({ 'orders.csv': `id,day,total\n${rows}\n` });
      return (await place.run('run', '--select', 'keep', ...flags)).stderr.includes('would be doubled');
    };
    const old = '2,tue,2\n4,wed,9';
    expect(await append(old)).toBe(true);
    expect(await append(`1,mon,5\n3,tue,1\n${old}\n5,thu,1`)).toBe(true);
    expect(await append('4,wed,9\n5,thu,1')).toBe(false);
    expect(await append(old)).toBe(true);
    expect(await place.query('select id from raw.orders', ...flags)).toHaveLength(6);
  },
);

/** A cursor and a tap, as format 1 left them in a folder called `shop`. Here the folder has another name. */
async function expectPositionsToGoOn(...flags) {
  const place = folder();
  execFileSync('tar', ['-xzf', join(FIXTURES, 'positions.tar.gz'), '-C', place.path()]);
  inSqlite(place.path('app.db'), 'insert into orders values (3)');
  place.write({ 'events.txt': '3' });
  await place.ok('run', '--strict', ...flags);
  for (const table of ['orders', 'events'])
    expect(await place.query(`select id from s.${table} order by id`, ...flags)).toEqual([
      { id: 1 },
      { id: 2 },
      { id: 3 },
    ]);
  expect(JSON.parse((await place.ok('state', '--json', ...flags)).stdout)).toMatchObject([
    { source: 'app.db', tables: ['s.orders'] },
    { source: 'node tap.mjs', tables: ['s.events'] },
  ]);
}

test('positions of format 1 go on', () => expectPositionsToGoOn());

describe.skipIf(!hasPostgres)('a PostgreSQL warehouse of format 1', () => {
  test('keeps its positions', async () =>
    expectPositionsToGoOn('--warehouse', await server.database(readFileSync(join(FIXTURES, 'positions.sql'), 'utf8'))));
  test('opens, and goes on', async () => {
    await expectToGoOn(
      unpacked(),
      '--warehouse',
      await server.database(readFileSync(join(FIXTURES, 'postgres.sql'), 'utf8')),
    );
  });
});

/** What format 2 stored: three live models, and a load whose changes they have yet to take in. */
async function expectModelsToGoOn(...flags) {
  const place = folder();
  execFileSync('tar', ['-xzf', join(FIXTURES, '../format-2/project.tar.gz'), '-C', place.path()]);
  const refreshes = async () => {
    const { steps } = JSON.parse((await place.ok('run', '--json', '--strict', ...flags)).stdout);
    return ['daily', 'shares'].map((name) => steps[`report.${name}`].refresh.kind);
  };
  const shares = async () =>
    (await place.query('select * from report.shares order by id', ...flags)).map(({ total }) => total);
  await place.ok('run', '--select', 'report', ...flags);
  expect(await shares()).toEqual([5, 3, 3, 9]);
  expect(await place.query(METADB_VIEWS, ...flags)).toHaveLength(3);
  place.write({ 'orders.csv': 'id,day,total\n5,mon,1\n' });
  expect(await refreshes()).toEqual(['incremental', 'incremental']);
  expect(await shares()).toEqual([6, 3, 3, 9, 6]);
  expect(await place.query('select * from report.counted', ...flags)).toEqual([{ n: 5 }]);
}

/** As format 2 stored a model that was always rebuilt. */
const FORGET_INPUTS = `update rowsmith.model set state = replace(state, '"inputs":{"', '"inputs":{},"gone":{"')`;

test.for(['DuckDB', 'PostgreSQL'])(
  'an erasure finds a model of format 2 that kept no inputs, on %s',
  async (kind, { skip }) => {
    skip(kind === 'PostgreSQL' && !hasPostgres);
    const place = folder();
    execFileSync('tar', ['-xzf', join(FIXTURES, '../format-2/project.tar.gz'), '-C', place.path()]);
    const url =
      kind === 'DuckDB'
        ? await inDuckdb(place.path('warehouse.duckdb'), FORGET_INPUTS)
        : await server.database(`${readFileSync(join(FIXTURES, '../format-2/postgres.sql'), 'utf8')};${FORGET_INPUTS}`);
    const ids = async () => (await place.query('select id from report.shares', '--warehouse', url)).map(({ id }) => id);
    await folder().ok('erase', 'raw.orders', '--where', 'id = 1', '--yes', '--warehouse', url);
    expect(await ids()).toEqual([]);
  },
);

test('live models of format 2 go on, with the changes that were pending', () => expectModelsToGoOn());

describe.skipIf(!hasPostgres)('a PostgreSQL warehouse of format 2', () => {
  test('goes on, and its old triggers are gone', async () => {
    const url = await server.database(readFileSync(join(FIXTURES, '../format-2/postgres.sql'), 'utf8'));
    await expectModelsToGoOn('--warehouse', url);
    expect(await psql(url, "select tgname from pg_trigger where tgname like 'rowsmith_on_%'")).toEqual([]);
  });
});

describe.for(['DuckDB', 'PostgreSQL'])('a new warehouse on %s', (kind) => {
  const isPostgres = kind === 'PostgreSQL';
  async function loaded(options) {
    const flags = isPostgres ? ['--warehouse', await server.database()] : [];
    const place = folder(project({ rows: { sql: 'select 1 as id' }, keep: { load: 's.t', from: 'rows', ...options } }));
    await place.ok('run', ...flags);
    return (sql) => place.query(sql, ...flags);
  }

  test.skipIf(isPostgres && !hasPostgres)(
    "gets Metadb's views with a history table, or when asked for them",
    async () => {
      const plain = await loaded({});
      expect(await plain("select 1 from information_schema.schemata where schema_name = 'metadb'")).toEqual([]);
      expect(await plain('select table_name from metadb.table_update')).toEqual([{ table_name: 't' }]);
      expect(await plain("select * from mdblog('7 days')")).toEqual([]);
      const history = await loaded({ mode: 'history', key: 'id' });
      expect(await history(METADB_VIEWS)).toHaveLength(3);
    },
  );
});

const OWN_COLUMNS = `
  select table_name, column_name, data_type, is_nullable, exists (
    select 1 from information_schema.key_column_usage as used
    where (used.table_schema, used.table_name, used.column_name) = (own.table_schema, own.table_name, own.column_name)
  ) as is_key
  from information_schema.columns as own where table_schema = 'rowsmith' and table_name not like 'closed%'
  order by table_name, ordinal_position`;

test.for(['DuckDB', 'PostgreSQL'])(
  'the migrations arrive at the tables of a new warehouse, on %s',
  async (kind, { skip }) => {
    skip(kind === 'PostgreSQL' && !hasPostgres);
    const tablesOf = async (place, dump) => {
      const flags = kind === 'DuckDB' ? [] : ['--warehouse', await server.database(dump)];
      place.write({ 'one.csv': 'a\n1\n' });
      await place.ok('load', 'one.csv', '--into', 's.one', ...flags);
      return place.query(OWN_COLUMNS, ...flags);
    };
    const fresh = await tablesOf(folder());
    expect(fresh).toContainEqual(expect.objectContaining({ table_name: 'owner', column_name: 'kind', is_key: true }));
    expect(await tablesOf(unpacked(), readFileSync(join(FIXTURES, 'postgres.sql'), 'utf8'))).toEqual(fresh);
  },
);
