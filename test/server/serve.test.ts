import { get } from 'node:http';
import { DuckDBInstance } from '@duckdb/node-api';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { startServer } from '../../src/server/server.js';
import { folder, until } from '../support/folder.js';
import { PROGRAMS } from '../support/programs.js';
import { findProgram } from '../support/servers.js';

const executablePath = findProgram(PROGRAMS.chromium);
const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];
const MARKUP = '<img src=x onerror=alert(1)>';
const TOKEN = 'a-token-for-this-test';

const PROJECT = {
  'people.csv': `id,${MARKUP},joined\n12345678901234567,${MARKUP},2026-01-02\n2,Bo,soon\n`,
  'gate.ts': `
    import { existsSync } from 'node:fs';
    import { sensor, stepContext } from 'rowsmith';
    export default sensor(() => {
      if (existsSync(stepContext().directory + '/broken')) throw new Error('the gate is broken');
      return existsSync(stepContext().directory + '/open');
    });`,
  'rowsmith.yaml': `
steps:
  people: {read: people.csv, columns: {joined: date}, on_error: reject}
  years: {sql: "select id, year(joined) as since from people"}
  gate: {code: gate.ts, interval: 50ms}
  keep: {load: club.member, from: years, after: gate}`,
};

async function served(files, options = {}) {
  const project = folder(files);
  const server = await startServer({ project: project.path(), host: '127.0.0.1', port: 0, ...options });
  onTestFinished(() => server.close());
  const call = async (path, body, headers = {}) => {
    const response = await fetch(server.url + path, {
      method: body ? 'POST' : 'GET',
      body: JSON.stringify(body),
      headers,
    });
    return { status: response.status, ...(await response.json()) };
  };
  return { ...project, ...server, call };
}

test.skipIf(!executablePath)('the page runs, retries, follows a column and opens a reject', async () => {
  const project = await served(PROJECT, { token: TOKEN });
  const browser = await chromium.launch({ executablePath, args: OFFLINE });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const [strays, errors] = [[], []];
  page.on('request', (request) => request.url().startsWith(project.url) || strays.push(request.url()));
  page.on('pageerror', (error) => errors.push(error));
  await page.goto(`${project.url}/#token=${TOKEN}`);
  const press = (name) => page.getByRole('button', { name, exact: true }).press('Enter');
  const node = (name, status) => page.locator(`.node[data-key="${name}"]${status ? `[data-status="${status}"]` : ''}`);

  await node('keep').waitFor();
  await press('Run');
  await node('gate', 'running').waitFor();
  project.write({ broken: '' });
  await page.getByText('the gate is broken').waitFor();
  project.write({ 'gate.ts': PROJECT['gate.ts'].replace('/broken', '/mended'), open: '' });
  await press('Retry');
  await node('keep', 'done').waitFor();
  await node('people', 'reused').waitFor();

  await node('years').press('Enter');
  await press('since');
  await page.locator('#lineage').getByText('club.member.since').waitFor();
  expect(await page.locator('.node.lit small').allTextContents()).toEqual(['joined', 'since', 'since']);
  expect(await page.evaluate(() => document.activeElement.textContent)).toBe('since');

  await press('people.joined');
  await press('Rejects1');
  await page.getByText('people.csv:3 · joined').click();
  expect(await page.locator('details[open] pre').textContent()).toBe('2,Bo,soon');
  await press('Rows');
  await page.getByRole('cell', { name: MARKUP }).waitFor();
  expect(await page.locator('#step td').allTextContents()).toEqual(['12345678901234567', MARKUP, '2026-01-02']);
  expect([await page.locator('main img').count(), strays, errors]).toEqual([0, [], []]);

  await node('keep').click();
  await page.getByRole('cell', { name: '2026', exact: true }).waitFor();
  // Another process can write, so the server has let go of the warehouse.
  await project.ok('sql', 'delete from club.member');
});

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
