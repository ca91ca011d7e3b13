import { get } from 'node:http';
import { DuckDBInstance } from '@duckdb/node-api';

import { expect, onTestFinished, test } from 'vitest';
import { startServer } from '../../src/server/server.js';
import { served } from '../support/browser.js';
import { folder, until } from '../support/folder.js';

const TOKEN = 'a-token-for-this-test';

const PROJECT = {
  'wait.ts': "import { sensor } from 'rowsmith'; export default sensor(() => false);",
  'rowsmith.yaml': 'steps: {people: {code: wait.ts}}',
};

test('other hosts, sites and tokens are refused', async () => {
  const { call, url } = await served(PROJECT);
  const statusFor = (host) =>
    new Promise((resolve) =>
      get(`${url}/api/runs`, { headers: { host } }, (answer) => resolve(answer.resume().statusCode)),
    );
  expect([await statusFor('localhost:1'), await statusFor('127.0.0.1.other.example')]).toEqual([200, 403]);
  expect((await call('/api/runs', {}, { origin: 'http://other.example' })).status).toBe(403);
  expect((await call('/api/rows?step=people', undefined, { 'sec-fetch-site': 'cross-site' })).status).toBe(403);
  expect((await call('/api/runs/..%2F..%2Fx/rejects')).status).toBe(404);
  expect((await call('/api/runs', {})).status).toBe(202);
  expect((await call('/api/runs', {})).status).toBe(409);

  const locked = await served(PROJECT, { token: TOKEN });
  expect((await locked.call('/api/runs', undefined, { authorization: 'Bearer wrong' })).status).toBe(401);
  expect((await locked.call('/health')).status).toBe('healthy');
  const exposed = await folder(PROJECT, { ROWSMITH_TOKEN: '' }).run('serve', '--host', '0.0.0.0');
  expect([exposed.code, exposed.stderr]).toEqual([2, expect.stringContaining('needs a token')]);
});

test("the token may stand in the project's .env", async () => {
  const { output } = folder({ ...PROJECT, '.env': `ROWSMITH_TOKEN=${TOKEN}` }).start('serve', '--port', '0');
  await until(() => output.stderr.includes('serving'));
  const url = `${/http:\S+/.exec(output.stderr)[0]}/api/runs`;
  expect((await fetch(url)).status).toBe(401);
  expect((await fetch(url, { headers: { authorization: `Bearer ${TOKEN}` } })).status).toBe(200);
});

test("SqlApp's routes check, list and crawl a database", async () => {
  const project = await served({ 'rowsmith.yaml': 'steps: {shop: {crawl: shop.duckdb, output: out}}' });
  const instance = await DuckDBInstance.create(project.path('shop.duckdb'));
  const connection = await instance.connect();
  await connection.run('create schema sales; create table sales.item (id int); create table main.other (id int)');
  connection.closeSync();
  instance.closeSync();
  const call = (path, body) => project.call(`/workflows/v1/${path}`, body);
  const credentials = [{ key: 'database', value: project.path('shop.duckdb') }];

  expect(await call('auth', { credentials })).toMatchObject({ status: 200, data: { status: 'success' } });
  expect(await call('auth', { database: project.path('gone') })).toMatchObject({ status: 401, success: false });
  expect(await call('auth', { credentials: 5 })).toMatchObject({ status: 422, success: false });
  expect(await call('check', { credentials })).toMatchObject({
    data: { tablesCheck: { success: true } },
    preflight: { status: 'ready' },
  });
  expect((await call('metadata', { credentials })).data).toContainEqual({
    TABLE_CATALOG: 'shop',
    TABLE_SCHEMA: 'sales',
  });

  const { data } = await call('start', { include_filter: { '^shop$': ['^sales$'] }, output_path: project.path('no') });
  await until(async () => (await call(`status/${data.workflow_id}/${data.run_id}`)).data.status === 'COMPLETED');
  const tables = project.read('out/transformed/table/entities.json');
  expect([tables.includes('item'), tables.includes('other'), project.has('no')]).toEqual([true, false, false]);
  expect((await call('status/shop/unknown')).status).toBe(404);
});

test('a missing privilege is 403, and a refused login 401', async () => {
  const project = await served({
    'rowsmith.yaml': 'steps: {c: {crawl: app.ts, connection: "echo://a", output: out}}',
    'app.ts': `
      import { AccessError } from 'rowsmith';
      import { BaseSqlClient, DatabaseConfig, SqlApp } from 'rowsmith/catalog';
      class Client extends BaseSqlClient {
        dbConfig = new DatabaseConfig({ template: '{username}' });
        async connect(user: string) {
          throw new AccessError(user === 'known' ? 'a privilege is missing on a' : 'a refused the login');
        }
      }
      export default class extends SqlApp {
        sqlClientClass = Client;
        fetchSchemaSql = 'select 1';
      }`,
  });
  const statusFor = async (username) => (await project.call('/workflows/v1/metadata', { username })).status;
  expect([await statusFor('known'), await statusFor('unknown')]).toEqual([403, 401]);
});

test('a body may come in chunks, with nulls for what is not set, up to the limit', async () => {
  const project = folder({ 'rowsmith.yaml': 'steps: {c: {crawl: a.db, output: out}}', 'a.db': '' });
  const server = await startServer({ project: project.path(), host: '127.0.0.1', port: 0 });
  onTestFinished(() => server.close());
  const send = async (route, fields) => {
    const body = new Blob([JSON.stringify(fields)]).stream();
    return (await fetch(`${server.url}/workflows/v1/${route}`, { method: 'POST', body, duplex: 'half' })).status;
  };
  expect(await send('auth', { database: project.path('a.db'), metadata: null, timeout_seconds: null })).toBe(200);
  expect(await send('start', { metadata: null, connection: { attributes: { name: '' } } })).toBe(200);
  expect(await send('auth', { database: 'x'.repeat(2 ** 20) })).toBe(413);
});
