import { expect, test } from 'vitest';
import { serve } from '../../support/api.js';
import { folder, project, until } from '../../support/folder.js';
import { freePort } from '../../support/servers.js';

async function listener() {
  const posts = [];
  const { origin } = await serve(({ url, headers, body }, response) => {
    posts.push({ path: url.pathname, key: headers.authorization, body: JSON.parse(body) });
    response.writeHead(url.pathname === '/down' ? 500 : 200).end();
  });
  return { posts, url: origin };
}

const DIRECT = { NO_PROXY: '127.0.0.1', no_proxy: '127.0.0.1' };

test('hooks are told what happened, without values or their own address, and cannot change the result', async () => {
  const { posts, url } = await listener();
  const steps = {
    rows: { read: 'in.csv', expect: { unique: 'name' }, on_success: 'note.ts', on_failure: `${url}/down` },
  };
  const { run, write, read } = folder(
    {
      ...project(steps, { on_failure: `${url}/T0/hidden-part`, on_success: `${url}/down` }),
      'in.csv': 'name\nAda\nAda\n',
      'note.ts':
        "import { writeFileSync } from 'node:fs'; export default (message) => writeFileSync('note.json', JSON.stringify(message));",
    },
    DIRECT,
  );
  const failed = await run('run', '--json');
  expect([failed.code, failed.stdout.includes('hidden-part')]).toEqual([1, false]);
  expect(posts[1]).toMatchObject({
    path: '/T0/hidden-part',
    body: { text: expect.stringMatching(/^test: rows failed/), event: 'failure' },
  });
  expect(JSON.stringify(posts)).not.toContain('Ada');

  write({ 'in.csv': 'name\nAda\n' });
  const done = await run('run');
  expect([done.code, done.stderr]).toEqual([
    0,
    expect.stringMatching(/on_success: 127.0.0.1:\d+ failed: .*answered 500/),
  ]);
  expect(JSON.parse(read('note.json'))).toMatchObject({ event: 'success', steps: [{ name: 'rows', rows: 1 }] });
});

test('OpenLineage gets each table with its schema and the origins of its columns', async () => {
  const { posts, url } = await listener();
  const steps = {
    rows: { read: 'in.csv' },
    keep: { load: 's.t', from: 'rows' },
    total: { model: 'select sum(a + b) as total from s.t', into: 's.total' },
  };
  const { ok, path } = folder(
    { ...project(steps), 'in.csv': 'a,b\n1,2\n' },
    { ...DIRECT, OPENLINEAGE_URL: url, OPENLINEAGE_API_KEY: 'sesame' },
  );
  await ok('run');
  expect(posts.map(({ body }) => `${body.eventType} ${body.job.name}`)).toEqual([
    'START test',
    'START test.keep',
    'COMPLETE test.keep',
    'START test.total',
    'COMPLETE test.total',
    'COMPLETE test',
  ]);
  expect(posts[0]).toMatchObject({ path: '/api/v1/lineage', key: 'Bearer sesame' });
  expect(posts[0].body.run.runId).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-8[\da-f]{3}-[\da-f]{12}$/);
  expect(posts[2].body.inputs).toEqual([{ namespace: 'file', name: path('in.csv') }]);
  const table = { namespace: `duckdb://${path('warehouse.duckdb')}`, name: 's.t' };
  expect(posts[4].body).toMatchObject({
    inputs: [table],
    outputs: [
      {
        name: 's.total',
        facets: {
          schema: { fields: [{ name: 'total', type: 'hugeint' }] },
          columnLineage: { fields: { total: { inputFields: ['a', 'b'].map((field) => ({ ...table, field })) } } },
        },
      },
    ],
  });
});

test('a follower serves its health and metrics, and a schedule with a zone gives adjoining intervals', async () => {
  const steps = {
    tick: {
      sql: 'select $start as opened, $end as closed',
      schedule: { cron: '* * * * * *', timezone: 'Asia/Kolkata' },
    },
    keep: { load: 's.t', from: 'tick', mode: 'append' },
  };
  const { start, query } = folder(project(steps, { vars: { start: 'first', end: 'first' } }));
  const port = await freePort();
  const { child, done } = start('run', '--follow', '--metrics-port', String(port));
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  const rows = async () =>
    Number(/rowsmith_rows_total\{step="keep"\} (\d+)/.exec(await (await get('/metrics')).text())?.[1]);
  await until(async () => (await rows().catch(() => 0)) >= 3);
  expect(await (await get('/health')).json()).toEqual({ failing: [] });
  child.kill('SIGTERM');
  await done;
  const [first, second] = await query("select * from s.t where opened <> 'first' order by 1");
  expect([first.closed, first.opened < first.closed]).toEqual([second.opened, true]);
  expect(first.closed).toMatch(/T\d\d:\d\d:\d\d\+05:30$/);
});
