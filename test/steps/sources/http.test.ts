import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { gzipSync } from 'node:zlib';
import { loader } from 'rowsmith';
import { describe, expect, test, vi } from 'vitest';
import { explain } from '../../../src/support/errors.js';
import { PAGINGS, pageOf, serve } from '../../support/api.js';
import { folder, project } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';
import { cases, randomFrom, SEED } from '../../support/random.js';
import { hasOpenssl, useCertificates } from '../../support/tls.js';

const QUICK = { requestRetry: { attempts: 3, delay: '1ms' } };
const CURSOR = { column: 'updated', param: 'since' };
const at = (second: number) => new Date(Date.UTC(2024, 0, 1, 0, 0, second)).toISOString().replace('.000', '');

/** Loads an API into `s.t`. */
function loading(http: string, step = {}, load = {}, others = {}) {
  const place = workplace();
  const steps = (more = {}) => ({
    ...others,
    api: { http, ...QUICK, ...step, ...more },
    keep: { load: 's.t', from: 'api', ...load },
  });
  const ids = async () => (await place.select('select id from s.t order by id')).map(({ id }) => id);
  return { ...place, ids, run: (more = {}, options = {}) => place.run(steps(more), options) };
}

describe.each(Object.keys(PAGINGS))('paging by %s', (paging) => {
  test('the table ends equal to the API, through failures, kills and changes', async () => {
    const random = randomFrom(SEED + paging.length);
    const tickets = new Map();
    let [clock, isCalm, kill] = [0, false, () => {}];
    const change = () => {
      const id = random.below(30);
      clock += random.below(2);
      const tags = Array.from({ length: random.below(3) }, () => ({ name: `t${random.below(99)}` }));
      tickets.set(id, { id, updated: at(clock), note: `n${random.below(1e6)}`, tags });
    };
    const { origin } = await serve((request, response) => {
      // The order has nothing to do with the cursor.
      const records = [...tickets.values()]
        .filter(({ updated }) => updated >= (request.query.since ?? ''))
        .sort((a, b) => ((a.id * 7) % 30) - ((b.id * 7) % 30));
      const body = JSON.stringify(pageOf(records, paging, request, response));
      const fault = isCalm ? -1 : random.below(16);
      if (fault === 0) return void response.writeHead(503).end();
      if (fault === 1) return void response.writeHead(429, { 'retry-after': '0' }).end();
      if (fault === 2) return body.slice(0, random.below(body.length));
      if (fault === 3) return void response.write(body.slice(0, 9), () => response.destroy());
      if (fault === 4) kill();
      return body;
    });
    const step = { http: origin, records: '$.data', paginate: PAGINGS[paging], cursor: CURSOR, key: ['id'] };
    const steps = { api: { ...step, ...QUICK }, keep: { load: 's.t', from: 'api', normalize: true } };
    const place = workplace({ 'rowsmith.ts': `export default ${JSON.stringify({ name: 'test', steps })};` });

    for (let round = 0; round < cases(5); round++) {
      for (let count = 10 + random.below(15); count > 0; count--) change();
      if (round % 4 === 1) {
        const { child, done } = place.start('run');
        const delay = random.below(150);
        kill = () => setTimeout(() => child.kill('SIGKILL'), delay);
        expect((await done).stderr).toMatch(/api|^$/);
      } else {
        const stop = new AbortController();
        kill = () => stop.abort();
        await place
          .run(steps, { signal: stop.signal })
          .catch(({ message }) => expect(message).toMatch(/3 attempts|interrupted|abort/));
      }
    }
    isCalm = true;
    await place.run(steps);
    const wanted = [...tickets.values()].sort((a, b) => a.id - b.id);
    expect(await place.select('select id, note from s.t order by id')).toEqual(
      wanted.map(({ id, note }) => ({ id, note })),
    );
    expect(await place.select('select __root__id as id, name from s.t__tags order by all')).toEqual(
      wanted.flatMap(({ id, tags }) =>
        tags
          .map(({ name }) => name)
          .sort()
          .map((name) => ({ id, name })),
      ),
    );
    expect((await place.run(steps)).steps.api.rows).toBe(0);
  });
});

describe('the cursor', () => {
  test('an overlap finds late records, and an append gets none twice', async () => {
    const records = [
      { id: 1, updated: at(0) },
      { id: 2, updated: at(7200) },
      { id: 3, updated: null },
    ];
    const { origin, requests } = await serve(({ query }) =>
      records.filter(({ updated }) => !updated || updated >= (query.since ?? '')),
    );
    const api = loading(origin, { cursor: { ...CURSOR, overlap: '1h' } });
    await api.run();
    records.push({ id: 4, updated: at(4000) }, { id: 5, updated: at(7200) });
    await api.run();
    await api.run();
    expect(await api.ids()).toEqual([1, 2, 3, 4, 5]);
    expect(requests.map(({ query }) => query.since)).toEqual([undefined, at(3600), at(3600)]);
  });

  test('a record that changes on a page already read is not passed over', async () => {
    const stamp = () => new Date().toISOString();
    const records = Array.from({ length: 8 }, (_, id) => ({ id, updated: at(id), note: 'old' }));
    const { origin, requests } = await serve(async (request, response) => {
      for (const id of requests.length === 2 ? [0, 7] : []) {
        records[id] = { id, updated: stamp(), note: 'new' };
        await vi.waitFor(() => expect(stamp() > records[id].updated).toBe(true));
      }
      return pageOf(
        records.filter(({ updated }) => updated >= (request.query.since ?? '')),
        'token',
        request,
        response,
      );
    });
    const api = loading(origin, { records: 'data', paginate: PAGINGS.token, cursor: CURSOR, key: 'id' });
    await api.run();
    await api.run();
    expect(await api.select("select id from s.t where note = 'new' order by id")).toEqual([{ id: 0 }, { id: 7 }]);
  });

  test('a record that shifts onto a page already read is fetched in the same run', async () => {
    const records = Array.from({ length: 8 }, (_, id) => ({ id, updated: at(id) }));
    const { origin, requests } = await serve((request, response) => {
      if (requests.length === 2) records.push({ ...records.shift(), updated: at(9) });
      return pageOf(
        records.filter(({ updated }) => updated >= (request.query.since ?? '')),
        'offset',
        request,
        response,
      );
    });
    const api = loading(origin, { records: 'data', paginate: PAGINGS.offset, cursor: CURSOR, key: 'id' });
    await api.run();
    expect(await api.ids()).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  });

  test('long numbers keep their digits in rows, cursors and tokens', async () => {
    const { origin, requests } = await serve(({ query }) =>
      query.after || query.since
        ? '{"data":[]}'
        : '{"data":[{"n":{"id":1},"id":9007199254740993,"price":0.1234567890123456789}]}',
    );
    const api = loading(origin, {
      records: '$.data',
      paginate: { token: '$.data[-1].id', param: 'after' },
      cursor: { column: 'id', param: 'since' },
    });
    await api.run();
    await api.run();
    expect(await api.select('select id::text as id, price::text as price from s.t')).toEqual([
      { id: '9007199254740993', price: '0.1234567890123456789' },
    ]);
    expect(requests.map(({ url }) => url.search)).toEqual(['', '?after=9007199254740993', '?since=9007199254740992']);
  });

  test('an API may start empty; other parameters stop the run, and another key does not', async () => {
    const records = [];
    const { origin } = await serve(() => records);
    const api = loading(origin, { cursor: CURSOR, key: 'id', params: { status: 'open', key: 'first-key' } });
    await api.run();
    records.push({ id: 1, updated: at(1) });
    await api.run({ params: { status: 'open', key: 'second-key' } });
    await expect(api.run({ params: { status: 'all' } })).rejects.toThrow('no longer holds');
    expect(await api.ids()).toEqual([1]);
  });
});

test.each([
  ['a page that repeats', () => ({ data: [{ id: 1 }] }), { paginate: { page: 'p' } }, 'same records as an earlier one'],
  [
    'links in a circle',
    ({ query }) => ({ data: [], next: query.b ? '/' : '/?b=1' }),
    { paginate: { nextUrl: '$.next' } },
    'never end',
  ],
  ['an HTML page', () => '<!doctype html><p>Sign in', {}, 'a web page'],
  ['a cut body', () => '{"data":[{"id":1},{"id"', {}, 'cut short'],
  ['an empty body', () => '', {}, 'is empty'],
  [
    'cut gzip',
    (_, response) => void response.setHeader('content-encoding', 'gzip').end(gzipSync('{"data":[]}').subarray(0, -4)),
    {},
    'unexpected end',
  ],
  ['a wrong path', () => ({ items: [{ id: 1 }] }), {}, /no records at \$\.data[\s\S]*\$\.items/],
  ['no path', () => ({ items: [{ id: 1 }] }), { records: undefined }, /\$\.items/],
  ['an error with status 200', () => ({ data: null, errors: [{ message: 'too costly' }] }), {}, 'too costly'],
  [
    'a misspelt next link',
    () => ({ data: [], links: { next: '/2' } }),
    { paginate: { nextUrl: '$.link.next' } },
    '$.links.next',
  ],
  ['a misspelt cursor', () => ({ data: [{ id: 1 }] }), { cursor: CURSOR }, 'no record has a value'],
  ['a 404', (_, response) => void response.writeHead(404).end('no such list'), {}, '404 Not Found: no such list'],
])('%s is an error', async (_, answer, step, message) => {
  const { origin } = await serve(answer);
  expect(
    await loading(origin, { records: '$.data', ...step })
      .run()
      .catch(explain),
  ).toMatch(message);
});

test('a POST carries its paging in the body', async () => {
  const { origin } = await serve(({ body, method }, response) => {
    const { after = 0 } = JSON.parse(body).variables;
    response.setHeader('content-encoding', 'gzip');
    return gzipSync(JSON.stringify({ edges: [{ node: { id: after, method } }], end: after + 1, more: after < 2 }));
  });
  const paginate = { token: '$.end', param: '$.variables.after', more: '$.more' };
  const api = loading(origin, { body: { query: '{ all }', variables: {} }, records: '$.edges[*].node', paginate });
  await api.run();
  expect(await api.select('from s.t')).toEqual([0, 1, 2].map((id) => ({ id, method: 'POST' })));
});

test('only the refused request is made again, no sooner than the server and the rate allow', async () => {
  const times = [];
  const { origin, requests } = await serve(({ query }, response) => {
    if (times.push(performance.now()) === 2) return void response.writeHead(429, { 'retry-after': '0.3' }).end();
    return { data: [{ id: query.p ?? 'a' }], next: { a: 'b', b: 'c' }[query.p ?? 'a'] };
  });
  const began = performance.now();
  await loading(origin, { records: 'data', paginate: { token: 'next', param: 'p' }, rate: '5/s' }).run();
  expect(requests.map(({ query }) => query.p)).toEqual([undefined, 'b', 'b', 'c']);
  expect(times[2] - times[1]).toBeGreaterThanOrEqual(300);
  expect(times[3] - began).toBeGreaterThanOrEqual(700);
});

describe('from', () => {
  test('fetches several rows at once, and keeps their order', async () => {
    const waiting = [];
    const { origin } = await serve(async ({ url }) => {
      await new Promise((resolve) => waiting.unshift(resolve) === 3 && waiting.map((release) => release()));
      return { path: url.pathname };
    });
    const parents = { code: loader(() => [{ id: 'a/b?' }, { id: 'é' }, { id: 'é' }, { id: '3' }]) };
    const api = loading(`${origin}/t/{id}`, { from: 'parents', include: { parent: 'id' } }, {}, { parents });
    await api.run();
    expect(await api.select('from s.t')).toEqual([
      { parent: 'a/b?', path: '/t/a%2Fb%3F' },
      { parent: 'é', path: '/t/%C3%A9' },
      { parent: '3', path: '/t/3' },
    ]);
  });

  test('each row has a cursor of its own', async () => {
    const { origin } = await serve(({ url, query }) => {
      const id = Number(url.pathname.slice(1));
      return [{ id, updated: at(id) }].filter(({ updated }) => updated >= (query.since ?? ''));
    });
    const rows = [{ n: 9 }];
    const api = loading(
      `${origin}/{n}`,
      { from: 'parents', cursor: CURSOR },
      {},
      { parents: { code: loader(() => rows) } },
    );
    await api.run();
    rows.push({ n: 1 });
    await api.run();
    expect(await api.ids()).toEqual([1, 9]);
  });

  test("the details of a cursor's new rows are added to the earlier ones", async () => {
    const records = [{ id: 1, updated: at(1) }];
    const { origin } = await serve(({ url }) =>
      url.pathname === '/' ? records : { id: Number(url.pathname.slice(1)) },
    );
    const api = loading(`${origin}/{id}`, { from: 'list', key: 'id' }, {}, { list: { http: origin, cursor: CURSOR } });
    await api.run();
    records.push({ id: 2, updated: at(2) });
    await api.run();
    await api.run();
    expect(await api.ids()).toEqual([1, 2]);
    await expect(api.run({ cursor: CURSOR })).rejects.toThrow('a position of its own');
  });
});

describe('logins', () => {
  test('an OAuth2 token is renewed when it is refused', async () => {
    let [tokens, needed] = [0, 1];
    const { origin } = await serve(({ url, query, headers, body }, response) => {
      if (url.pathname === '/token')
        return body.includes('client_secret=very+secret')
          ? { access_token: `token-${++tokens}` }
          : void response.writeHead(401).end();
      if (query.p > 1) needed = 2;
      if (headers.authorization !== `Bearer token-${needed}`) return void response.writeHead(401).end();
      return query.p < 3 ? [{ id: Number(query.p) }] : [];
    });
    const auth = { tokenUrl: `${origin}/token`, clientId: 'me', clientSecret: 'very secret' };
    const api = loading(origin, { auth, params: { p: 1 }, paginate: { page: 'p' } });
    await api.run();
    expect([await api.ids(), tokens]).toEqual([[1, 2], 2]);
  });

  test.each(['link', 'redirect'])('a %s to another origin gets no login', async (way) => {
    const other = await serve(() => [{ id: 2 }]);
    const own = await serve((_, response) =>
      way === 'link'
        ? void response.setHeader('link', `<${other.origin}>; rel=next`).end('[]')
        : void response.writeHead(302, { location: other.origin }).end(),
    );
    const login = {
      auth: { user: 'ana', password: 'pass-word' },
      headers: { 'X-Key': 'key-one' },
      params: { api_key: 'key-two' },
    };
    await loading(own.origin, { ...login, paginate: 'link_header' }).run();
    expect(own.requests[0].headers).toMatchObject({
      authorization: `Basic ${btoa('ana:pass-word')}`,
      'x-key': 'key-one',
    });
    expect(other.requests).toHaveLength(1);
    expect(JSON.stringify(other.requests)).not.toMatch(/Basic|key-/);
  });

  test('a server that repeats a login does not get it into a message or a record', async () => {
    const { origin, requests } = await serve(
      ({ headers, query }, response) =>
        void response.writeHead(401).end(`${headers.authorization.slice(7)} ${query.key}`),
    );
    const api = { http: origin, headers: { authorization: 'Bearer hush-one' }, params: { key: 'hush-two' } };
    const place = folder(project({ api, keep: { load: 's.t', from: 'api' } }));
    const output = JSON.stringify([await place.run('run', '--json'), await place.run('runs', '--json')]);
    expect(output).toContain('401');
    expect(output).not.toContain('hush');
    expect(requests).toHaveLength(1);
  });
});

test('requests go through the proxy that the environment names', async () => {
  const [api, proxy] = [await serve(() => [{ id: 1 }]), await serve(() => [{ id: 2 }])];
  for (const name of ['no_proxy', 'NO_PROXY', 'npm_config_no_proxy']) vi.stubEnv(name, '');
  vi.stubEnv('http_proxy', proxy.origin);
  await loading(`${api.origin}/list`).run();
  expect([api.requests.length, proxy.requests[0].url.href]).toEqual([0, `${api.origin}/list`]);
});

describe.skipIf(!hasOpenssl)('TLS', () => {
  const { ca, server } = useCertificates();
  test('a private authority is trusted once it is named', async () => {
    const files = { cert: readFileSync(server.cert), key: readFileSync(server.key) };
    const { origin } = await serve(
      () => [{ id: 1 }],
      (listener) => createServer(files, listener),
      'https',
    );
    expect(await loading(origin).run().catch(explain)).toMatch('NODE_EXTRA_CA_CERTS');
    await folder(project({ api: { http: origin }, keep: { load: 's.t', from: 'api' } }), {
      NODE_EXTRA_CA_CERTS: ca,
    }).ok('run');
  });
});
