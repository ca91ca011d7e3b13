import fc from 'fast-check';
import { ExactNumber, runPipeline } from 'rowsmith';
import { DatabaseConfig } from 'rowsmith/catalog';
import { runStep } from 'rowsmith/testing';
import { describe, expect, test } from 'vitest';
import { connectionSettings } from '../../../src/connectors/postgres/settings.js';
import { parseServerUrl } from '../../../src/connectors/shared/url.js';
import { asSeparateCall } from '../../../src/support/call-state.js';
import { inDuckdb } from '../../support/database-files.js';
import { folder } from '../../support/folder.js';
import { hasMariadb } from '../../support/mariadb.js';
import { workplace } from '../../support/pipeline.js';
import { runs } from '../../support/random.js';
import { useSources } from '../../support/sources.js';

const { mariadb, SOURCES, available } = useSources();

describe.each(available)('%s', (kind) => {
  test('a cursor neither loses nor doubles rows at its boundary, or without a value', async () => {
    const { connection, change } = await SOURCES[kind](
      'create table t (name varchar(9), seen timestamp(6) null, price double precision)',
    );
    const place = workplace();
    const steps = { t: { extract: 'select * from t;', connection, cursor: 'seen' }, keep: { load: 's.t', from: 't' } };
    const [early, late] = ["'2024-01-01 00:00:00.000001'", "'2024-01-01 00:00:00.000002'"];
    const batches = [
      '',
      `('a', ${early}, 2), ('a', ${early}, 2), ('n', null, 1)`,
      '',
      `('a', ${early}, 2), ('b', ${early}, 1.25), ('m', null, 1)`,
      `('c', ${early}, 1), ('d', ${late}, 1)`,
      '',
    ];
    for (const values of batches) {
      if (values) await change(`insert into t values ${values}`);
      await place.run(steps);
    }
    expect((await place.select('select name from s.t order by 1')).map(({ name }) => name).join('')).toBe('aaabcdmn');
  });

  test('a whole-number cursor is exact beyond 53 bits, and a key merges', async () => {
    const { connection, change } = await SOURCES[kind](
      'create table t (id int, v bigint); insert into t values (1, 9007199254740995)',
    );
    const place = workplace();
    const steps = {
      t: { extract: 'select * from t', connection, cursor: 'v', key: 'id' },
      keep: { load: 's.t', from: 't' },
    };
    await place.run(steps);
    await change('update t set v = v + 2; insert into t values (2, 9007199254740995)');
    await place.run(steps);
    expect(await place.select('select * from s.t order by id')).toEqual([
      { id: 1, v: 9007199254740997n },
      { id: 2, v: 9007199254740995n },
    ]);
  });

  test('vars stay values', async () => {
    const { connection } = await SOURCES[kind]('create table t (id int)');
    const extract = "select $text as v, '$text;' as kept, 1-$n as n -- it's $unknown";
    const check = async (text) => {
      const { rows } = await runStep({ extract, connection }, [], { vars: { text, n: -1 } });
      expect(rows).toEqual([{ v: text, kept: '$text;', n: 2 }]);
    };
    await fc.assert(fc.asyncProperty(fc.string({ unit: fc.constantFrom(...`a'"\\$;-#é東?`) }), check), runs(8));
  });

  test('two columns of one name are refused', async () => {
    const { connection } = await SOURCES[kind]('create table t (id int)');
    const extract = 'select * from t a, t b';
    await expect(runStep({ extract, connection })).rejects.toThrow(/two columns named "id"/);
  });

  test('the source cannot be changed', async () => {
    const { connection } = await SOURCES[kind]('create table t (id int); insert into t values (1)');
    for (const extract of ['delete from t returning id', 'select 1; delete from t']) {
      await expect(runStep({ extract, connection }), extract).rejects.toThrow(/read.?only|SELECT statement|syntax/i);
    }
    expect((await runStep({ extract: 'select * from t', connection })).rows).toEqual([{ id: 1 }]);
  });
});

test.skipIf(!hasMariadb)('text from MariaDB that is not UTF-8 is refused, and not garbled', async () => {
  const { connection } = await SOURCES.mariadb(
    "create table t (good text, bad text); insert into t values (x'efbfbded9fbf', x'61eda0bdedb880')",
  );
  expect((await runStep({ extract: 'select good from t', connection })).rows).toEqual([{ good: '\uFFFD\uD7FF' }]);
  await expect(runStep({ extract: 'select * from t', connection })).rejects.toThrow('"bad" holds text that is not');
});

test.skipIf(!hasMariadb)("bytes outside a column's character set are refused, and a question mark is not", async () => {
  const { connection } = await SOURCES.mariadb(`
    set sql_mode = '';
    create table t (good text charset cp1251, pair text charset sjis, a text charset ascii, c text charset cp1250);
    insert into t values (x'c03f', x'81403f', x'3fe9', x'6181')`);
  expect((await runStep({ extract: 'select good, pair from t', connection })).rows).toEqual([
    { good: '\u0410?', pair: '\u3000?' },
  ]);
  for (const [name, charset] of Object.entries({ a: 'ascii', c: 'cp1250' }))
    await expect(runStep({ extract: `select good, ${name} from t`, connection })).rejects.toThrow(
      `"${name}" holds text that is not ${charset}`,
    );
});

test.skipIf(!hasMariadb)("MariaDB's values are exact", async () => {
  const { connection } = await SOURCES.mariadb(`
    set sql_mode = '', time_zone = '+02:00';
    create table t (u bigint unsigned, d decimal(30,10), wide decimal(60,2), f float, x double, at timestamp(6), day date,
      zero datetime, span time(6), b varbinary(4), bits bit(10), j json, s text, e text, p point, y year);
    insert into t values (18446744073709551615, 12345678901234567890.0123456789, 1.5, 1.2345678, 0.1, '2024-01-01 02:00:00.000001',
      '2024-02-29', '0000-00-00', '-800:00:00.000051', x'00ff', b'1000000001', '{"n": 12345678901234567890}', '東京😀\\0', '', point(1, 2), 2024)`);
  const { rows, types, warnings } = await runStep({ extract: 'select * from t', connection });
  expect(rows[0]).toEqual({
    u: 18446744073709551615n,
    d: new ExactNumber('12345678901234567890.0123456789'),
    wide: 1.5,
    f: 1.2345678,
    x: 0.1,
    at: '2024-01-01T00:00:00.000001Z',
    day: '2024-02-29',
    zero: '0000-00-00 00:00:00',
    span: '-800:00:00.000051',
    b: Buffer.from([0, 255]),
    bits: 513,
    j: { n: 12345678901234567890n },
    s: '東京😀\0',
    e: '',
    p: Buffer.from('000000000101000000000000000000f03f0000000000000040', 'hex'),
    y: 2024,
  });
  expect(types.d).toBe('DECIMAL(30,10)');
  expect(warnings).toEqual([expect.stringContaining('"zero" is read as text')]);
});

test.skipIf(!hasMariadb)('a text cursor follows the collation of its source', async () => {
  const { connection, change } = await SOURCES.mariadb(
    "create table t (v varchar(9)); insert into t values ('a'), ('B'), ('b')",
  );
  const place = workplace();
  const steps = { t: { extract: 'select * from t', connection, cursor: 'v' }, keep: { load: 's.t', from: 't' } };
  await place.run(steps);
  await change("insert into t values ('C')");
  await place.run(steps);
  await place.run(steps);
  expect((await place.select('select v from s.t order by 1')).map(({ v }) => v)).toEqual(['B', 'C', 'a', 'b']);
});

test("SQLite's values are exact, whatever its columns declare", async () => {
  const { connection } = await SOURCES.sqlite(`
    create table t (n integer, mixed integer, r real, b blob, code text);
    insert into t values (9223372036854775807, 1, 0.1 + 0.2, x'00ff', '007'), (null, 'x', 9e999, null, '')`);
  expect((await runStep({ extract: 'select * from t', connection })).rows).toEqual([
    { n: 9223372036854775807n, mixed: '1', r: 0.1 + 0.2, b: Buffer.from([0, 255]), code: '007' },
    { n: null, mixed: 'x', r: Number.POSITIVE_INFINITY, b: null, code: '' },
  ]);
  const mixed = "select 9e999 as a, '007' as b union all select 'Infinity', -9e999";
  expect((await runStep({ extract: mixed, connection })).rows).toEqual([
    { a: 'Infinity', b: '007' },
    { a: 'Infinity', b: '-Infinity' },
  ]);
  expect((await runStep({ extract: 'select 1e18 as r', connection })).rows).toEqual([{ r: 10n ** 18n }]);
  await expect(runStep({ extract: "select b from t union all select 'abcd'", connection })).rejects.toThrow(
    /both bytes/,
  );
});

test.each([
  ['ssl-ca=gone.pem', /ssl-ca names gone.pem/],
  ['server-public-key-path=gone.pem', /server-public-key-path names gone.pem/],
  ['ssl-ca=.', /ssl-ca names ., which is a folder/],
  ['connect_timeout=soon', /number of seconds/],
  ['ssl-mode=VERIFY_IDENTITY', /needs a host name/],
])('a MySQL URL with %s is refused', async (query, message) => {
  await expect(runStep({ extract: 'select 1', connection: `${mariadb.url()}?${query}` })).rejects.toThrow(message);
});

test('PostgreSQL checks the same parameters, and a very long timeout does not end at once', () => {
  const configs = (query) => connectionSettings(`postgres://127.0.0.1/db?${query}`).configs;
  expect(() => configs('connect_timeout=soon')).toThrow('number of seconds');
  expect(() => configs('sslrootcert=.')).toThrow('is a folder');
  expect(configs('connect_timeout=9999999')[0].connectionTimeoutMillis).toBe(2 ** 31 - 1);
});

test('a missing file is not created, and an unknown scheme is named', async () => {
  const place = workplace();
  await expect(place.run({ t: { extract: 'select 1', connection: 'sqlite:gone.db' } })).rejects.toThrow(
    /no database file/,
  );
  expect(place.has('gone.db')).toBe(false);
  await expect(place.run({ t: { extract: 'select 1', connection: 'snowflake://x' } })).rejects.toThrow(
    /no client for snowflake/,
  );
});

test('another source is a subclass of BaseSqlClient', async () => {
  const place = folder({
    'client.ts': `
      import { BaseSqlClient, DatabaseConfig } from 'rowsmith/catalog';
      export default class extends BaseSqlClient {
        dbConfig = new DatabaseConfig({ template: 'echo://{account}', required: ['account'] });
        async connect(url: string) { this.address = url; }
        async *runQuery(sql: string) { yield [{ address: this.address, sql, big: 2n ** 62n }]; }
      }`,
    'rowsmith.yaml': `
      steps:
        t: { extract: select $v, client: client.ts, connection: { account: a/b } }
        out: { write: '-', from: t }`,
  });
  expect((await place.ok('run', '--var', 'v=x')).stdout).toBe(
    `{"address":"echo://a%2Fb","sql":"select 'x'","big":4611686018427387904}\n`,
  );
  expect((await place.run('run', '--var', "v=it's")).stderr).toContain('cannot be sent safely');
});

test('a URL template escapes every field', () => {
  const config = new DatabaseConfig({
    template: 'postgresql+psycopg://{username}:{password}@{host}:{port}/{database}',
    required: ['username', 'password', 'host', 'port', 'database'],
    defaults: { connect_timeout: 5 },
    parameters: ['sslmode'],
  });
  const field = fc.string({ unit: fc.constantFrom(...'a1 @:/?#%&=+é'), minLength: 1, maxLength: 4 });
  const check = (username, password, database, sslmode) => {
    const url = parseServerUrl(
      config.url({ username, password, host: '::1', port: 5, extra: JSON.stringify({ database, sslmode }) }),
    );
    expect(url).toMatchObject({ user: username, password, host: '::1', port: 5, path: database });
    expect(Object.fromEntries(url.parameters)).toEqual({ connect_timeout: '5', sslmode });
  };
  // Otherwise the passwords would be masked in later tests' messages.
  asSeparateCall(() => fc.assert(fc.property(field, field, field, field, check), runs(100)));
  expect(() => config.url([{ key: 'host', value: 'h' }])).toThrow('lack username, port, database');
});

test.each(['UTF-8', 'UTF-16le', 'UTF-16be'])("SQLite's text and bytes are exact in %s", async (encoding) => {
  const { connection } = await SOURCES.sqlite(`
    pragma encoding = '${encoding}';
    create table t (s, b);
    insert into t values (char(65279, 233, 0, 128512), x'00ff'), ('', x''), ('¤00', null), ('a' || char(0) || 'b', null)`);
  const place = workplace();
  await place.run({ t: { extract: 'select * from t', connection }, keep: { load: 's.t', from: 't' } });
  expect(await place.select('select s, hex(b) as b from s.t')).toEqual([
    { s: '\uFEFFé\0😀', b: '00FF' },
    { s: '', b: '' },
    { s: '¤00', b: null },
    { s: 'a\0b', b: null },
  ]);
});

test('Latin-1 in a SQLite text is an error that names the column', async () => {
  const { connection } = await SOURCES.sqlite("create table t (s); insert into t values (cast(x'5a6feb' as text))");
  await expect(workplace().run({ t: { extract: 'select * from t', connection } })).rejects.toThrow(
    'column "s" holds text that is not UTF-8',
  );
});

test("a pipeline's own warehouse is not a source", async () => {
  const project = folder();
  await inDuckdb(project.path('warehouse.duckdb'), 'create table t as select 1 as n');
  const run = (steps) => runPipeline({ steps }, { directory: project.path() });
  const keep = { load: 's.t', from: 't' };
  for (const t of [{ extract: 'from t', connection: 'duckdb:./warehouse.duckdb' }, { crawl: 'warehouse.duckdb' }])
    await expect(run({ t, keep })).rejects.toThrow("is this pipeline's warehouse");
  expect((await run({ t: { crawl: 'warehouse.duckdb', output: 'out' } })).status).toBe('done');
});

test.each([
  'host=127.0.0.1 user=u password=Hunter22',
  'Server=127.0.0.1;Uid=u;Pwd=Hunter22',
  'postgres:/u:Hunter22@127.0.0.1/db',
  'u:Hunter22/x@127.0.0.1/db',
])('%s is refused without showing or storing its password', async (connection) => {
  const project = folder();
  const run = runPipeline({ steps: { t: { extract: 'select 1', connection } } }, { directory: project.path() });
  const { message } = await run.catch((error) => error);
  expect(message).toContain('neither a URL nor the path of a file');
  expect([message.includes('Hunter22'), project.has('.rowsmith')]).toEqual([false, false]);
});
