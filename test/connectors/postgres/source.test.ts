import { describe, expect, test } from 'vitest';
import { withPostgres } from '../../../src/connectors/postgres/connection.js';
import { readQuery } from '../../../src/connectors/postgres/read.js';
import { parseServerUrl } from '../../../src/connectors/shared/url.js';
import { Frame } from '../../../src/engine/frame/frame.js';
import { withScope } from '../../../src/support/scope.js';
import { redact, withoutSecrets } from '../../../src/support/secrets.js';
import { hasPostgres, psql, usePostgres } from '../../support/postgres.js';
import { freePort } from '../../support/servers.js';

test.each(['my pass', 'a/b#c?d', 'p@ss:word', '100%'])(
  'the password %s works as typed and is never shown',
  (password) => {
    const url = `postgres://ana:${password}@db.example:5433/shop?sslmode=require`;
    expect(parseServerUrl(url)).toMatchObject({ user: 'ana', password, host: 'db.example', port: 5433, path: 'shop' });
    expect(redact(`cannot open ${url}`)).toBe('cannot open postgres://ana:***@db.example:5433/shop?sslmode=require');
    expect(withoutSecrets(url)).toBe('postgres://ana@db.example:5433/shop?sslmode=require');
  },
);

describe.skipIf(!hasPostgres)('reading from PostgreSQL', () => {
  const server = usePostgres();
  const read = (sql: string, url = server.url()) =>
    withPostgres(url, async (postgres) => Frame.of(await readQuery(postgres, sql)).toRows());

  test('lines inside a value are not taken for rows, in a result large enough for several threads', async () => {
    const sql = `select n, repeat('1,' || repeat('x', 100) || E',0\\n', 40000) as text from generate_series(1, 20) as n`;
    const rows = await read(sql);
    expect(rows.map(({ n, text }) => [n, text.length])).toEqual(rows.map((_, index) => [index + 1, 105 * 40000]));
    expect(rows).toHaveLength(20);
  });

  test('every kind of value arrives exactly', async () => {
    const [row] = await read(`select
      E'\\uFEFFa,"b"\\r\\n\\\\.' as text, '' as empty, null::text as nothing, 9007199254740993 as big, 0.1::real as real,
      12345678901234567.891 as exact, 'NaN'::float8 as nan, '\\x00ff'::bytea as bytes, array[1, null] as list,
      '2024-01-02 03:04:05.123456+02'::timestamptz as instant, '0044-03-15 BC'::date as ides, 'infinity'::date as never,
      '{"n": 0.12345678901234567891}'::jsonb as json, '-1 day +2 hours'::interval as span, true as yes`);
    expect(
      JSON.parse(JSON.stringify({ ...row, big: `${row.big}`, nan: `${row.nan}`, bytes: row.bytes.toString('hex') })),
    ).toEqual({
      text: '\uFEFFa,"b"\r\n\\.',
      empty: '',
      nothing: null,
      big: '9007199254740993',
      real: 0.1,
      exact: '12345678901234567.891',
      nan: 'NaN',
      bytes: '00ff',
      list: [1, null],
      instant: '2024-01-02T01:04:05.123456Z',
      ides: '0044-03-15 (BC)',
      never: 'infinity',
      json: { n: '0.12345678901234567891' },
      span: '-1 days +02:00:00',
      yes: true,
    });
  });

  test.each([
    ['int[]', '[0:2]={1,2,3}', '{1,2}', [1, 2]],
    ['int[]', '[1:1][-1:0]={{1,2}}', '{{1,2}}', [[1, 2]]],
    ['text[]', '[10:10]={a}', '{"[0:0]={a}"}', ['[0:0]={a}']],
    ['float8[]', '{1,-0}', '{-0.5}', [-0.5]],
    ['jsonb[]', '{"null",NULL}', '{"{\\"a\\": null}"}', [{ a: null }]],
    ['jsonb[]', '{{1},{2}}', '{[1],[2]}', [[1], [2]]],
    ['json[]', '{"{\\"a\\":1,\\"a\\":2}"}', '{"{\\"a\\":1}"}', [{ a: 1 }]],
    ['pair', '(1,[0:0]={2})', '(1,{2})', { a: 1, b: [2] }],
    ['pair[]', '{"(1,[0:0]={2})"}', '{"(1,{2})"}', [{ a: 1, b: [2] }]],
  ])('the %s %s, which JSON would change, keeps its spelling', async (type, odd, usual, json) => {
    await psql(server.url(), 'create table if not exists pair (a int, b int[])');
    const warnings = [];
    const rows = await withScope({ warn: (message) => warnings.push(message) }, () =>
      read(`select v::${type} from (values ('${odd}'), ('${usual}'), (null)) as t(v)`),
    );
    expect(rows).toEqual([{ v: odd }, { v: json }, { v: null }]);
    expect(warnings).toEqual([expect.stringContaining('"v" has values that JSON would change')]);
  });

  test('rows of one null, and a 3 MB value, are kept', async () => {
    expect(await read('select null::text as a from generate_series(1, 2)')).toEqual([{ a: null }, { a: null }]);
    expect((await read(`select repeat('x', 3000000) as a`))[0].a).toHaveLength(3_000_000);
  });

  test('an error in the middle of the rows fails the read', async () => {
    await expect(read('select 1 / (100000 - n) from generate_series(1, 200000) n')).rejects.toThrow('division by zero');
  });

  test('a wrong password, a closed port and a missing privilege are told apart', async () => {
    await psql(server.url(), `create user ana password 'my pass'; create table secret (a int)`);
    await expect(read('select 1', server.url('postgres', 'ana:hunter22'))).rejects.toMatchObject({
      name: 'AccessError',
      message: expect.stringMatching(/refused the login/),
    });
    await expect(read('select 1', `postgres://ana@127.0.0.1:${await freePort()}/x`)).rejects.toMatchObject({
      name: 'ConnectionError',
      retryable: true,
    });
    await expect(read('select * from secret', server.url('postgres', 'ana:my pass'))).rejects.toThrow(
      'a privilege is missing',
    );
    await expect(read('select 1', `${server.url()}?sslmode=require`)).rejects.toThrow('TLS');
  });

  test('cancelling stops the statement on the server', async () => {
    const sleeping = `select count(*)::int as n from pg_stat_activity where wait_event = 'PgSleep'`;
    const controller = new AbortController();
    const reading = withScope({ signal: controller.signal }, () => read('select pg_sleep(600)')).catch(
      (error) => error,
    );
    await expect.poll(() => psql(server.url(), sleeping), { timeout: 30_000 }).toEqual([{ n: 1 }]);
    controller.abort(new Error('enough'));
    expect((await reading).message).toBe('enough');
    await expect.poll(() => psql(server.url(), sleeping), { timeout: 30_000 }).toEqual([{ n: 0 }]);
  });
});
