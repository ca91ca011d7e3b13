import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { exporter, loader, runPipeline, source, stepContext } from 'rowsmith';
import { expect, test } from 'vitest';
import { serve } from '../support/api.js';
import { inSqlite } from '../support/database-files.js';
import { project } from '../support/folder.js';
import { warehouseAt } from '../support/warehouses.js';

const failed = (run) =>
  run.then(
    () => expect.unreachable(),
    (error) => error.run,
  );

test("a step runs for each row of another, and its union has the items' fields", async () => {
  const { home, values } = warehouseAt();
  home.write({
    ...project({
      branches: { read: 'branches.csv' },
      loans: { read: `in/\${vars.branch}.csv`, for_each: 'branches' },
      keep: { load: 's.loans', from: 'loans' },
      over: { sql: 'select count(*) as n from loans where id > $item', for_each: [0, 2] },
      save: { load: 's.over', from: 'over' },
      copies: { write: `out/\${vars.branch}.csv`, from: 'over', for_each: [{ branch: 'a' }, { branch: 'b' }] },
    }),
    'branches.csv': 'branch,opened\nwest,2020-01-02\neast,2021-01-02\n',
    'in/west.csv': 'id\n1\n2\n',
    'in/east.csv': 'id,note\n3,x\n',
  });
  expect((await home.ok('plan')).stdout).toContain('for each row of branches');
  expect((await home.ok('run')).stderr).toContain('2 items');
  expect(await values('select * from s.loans order by id')).toEqual([
    ['west', '2020-01-02', 1, null],
    ['west', '2020-01-02', 2, null],
    ['east', '2021-01-02', 3, 'x'],
  ]);
  expect(await values('select * from s.over order by 1')).toEqual([
    [0, 3],
    [2, 1],
  ]);
  expect(home.read('out/b.csv')).toBe('item,n\n0,3\n2,1\n');
});

test('a retry repeats only the items that failed, and no more run at once than allowed', async () => {
  const { run, values } = warehouseAt();
  const calls = [];
  let [isBroken, going, most] = [true, 0, 0];
  const rows = loader(async () => {
    const { item } = stepContext().vars;
    calls.push(item);
    most = Math.max(most, ++going);
    await new Promise((resolve) => setTimeout(resolve, 5));
    going--;
    if (isBroken && item === 2) throw new Error('down');
    return [{ twice: item * 2 }];
  });
  const steps = { rows: { code: rows, forEach: [1, 2, 3, 4], concurrency: 2 }, keep: { load: 's.t', from: 'rows' } };
  const first = await failed(run(steps));
  expect(first.steps.rows.error.message).toMatch(/1 of 4 items failed\n {2}item 2: .*down/);
  isBroken = false;
  await run(steps, { retry: first.id });
  expect([calls.sort(), most <= 2]).toEqual([[1, 2, 2, 3, 4], true]);
  expect(await values('select sum(twice), sum(item) from s.t')).toEqual([[20, 10]]);
});

test('each item of a source has its own position, which another item that fails does not hold back', async () => {
  const { home, values } = warehouseAt();

  let broken = 'b';
  const events = source(function* (after = 0) {
    if (stepContext().vars.item === broken) throw new Error('down');
    yield { rows: [{ n: after + 1 }], position: after + 1 };
  });
  const run = (forEach) =>
    runPipeline(
      { name: 'p', steps: { events: { code: events, forEach }, keep: { load: 's.t', from: 'events' } } },
      { directory: home.path() },
    );
  await failed(run(['a', 'b']));
  broken = '';
  await run(['a', 'b', 'c']);
  expect(await values('select item, n from s.t order by all')).toEqual([
    ['a', 1],
    ['a', 2],
    ['b', 1],
    ['c', 1],
  ]);
});

test('an item keeps its position when a field that its source does not use changes', async () => {
  const { home, values } = warehouseAt();
  const run = (branches) => {
    home.write({ 'branches.csv': branches });
    return runPipeline(home.path());
  };
  home.write({
    ...project({
      branches: { read: 'branches.csv' },
      loans: { read: `in/\${vars.branch}/*.csv`, only_new: true, settle: '1ms', for_each: 'branches' },
      keep: { load: 's.t', from: 'loans' },
    }),
    'in/east/1.csv': 'n\n1\n',
    'in/west/1.csv': 'n\n2\n',
  });
  await run('branch,head\neast,Ada\n');
  await run('branch,head\neast,Ben\nwest,Ben\n');
  home.write({ 'in/east/2.csv': 'n\n3\n' });
  await run('branch,head\neast,Cy\nwest,Ben\n');
  await run('branch,head\neast,Ada\nwest,Ben\n');
  expect(await values('select branch, head, n from s.t order by n')).toEqual([
    ['east', 'Ada', 1],
    ['west', 'Ben', 2],
    ['east', 'Cy', 3],
  ]);
});

test('a source that gives nothing for one item still gives the rows of the others', async () => {
  const { home, values } = warehouseAt();
  home.write({
    ...project({
      loans: { read: `in/\${vars.item}/*.csv`, only_new: true, settle: '1ms', for_each: ['east', 'west'] },
      keep: { load: 's.t', from: 'loans' },
    }),
    'in/east/1.csv': 'n\n1\n',
    'in/west/1.csv': 'n\n2\n',
  });
  await runPipeline(home.path());
  // A file that is saved again unchanged moves the position, and has no rows to give.
  home.write({ 'in/east/1.csv': 'n\n1\n', 'in/west/2.csv': 'n\n3\n' });
  await runPipeline(home.path());
  home.write({ 'in/east/1.csv': 'n\n1\n' });
  await runPipeline(home.path());
  expect(await values('select n from s.t order by n')).toEqual([[1], [2], [3]]);
});

test('items from an incremental source add to a table, and do not replace it', async () => {
  const { home, values } = warehouseAt();
  home.write(
    project({
      news: { read: 'in/*.csv', only_new: true, settle: '1ms' },
      twice: { sql: 'select $n * 2 as twice', for_each: 'news' },
      keep: { load: 's.t', from: 'twice' },
    }),
  );
  for (const [name, text] of Object.entries({ a: 'n\n1\n', b: 'n\n2\n', c: 'n\n' })) {
    home.write({ [`in/${name}.csv`]: text });
    await runPipeline(home.path());
  }
  expect(await values('select twice from s.t order by 1')).toEqual([[2], [4]]);
});

test('when skips a step and what needs its rows, and the run succeeds', async () => {
  const { run, file, values } = warehouseAt();
  let calls = 0;
  const steps = {
    rows: { read: file([{ id: 1 }]) },
    some: { sql: 'select * from rows', when: '(select count(*) from rows) >= $least' },
    keep: { load: 's.t', from: 'some' },
    tell: { code: exporter(() => calls++), after: 'keep' },
  };
  const skipped = await run(steps, { vars: { least: 2 } });
  expect(skipped.steps).toMatchObject({
    some: { status: 'skipped', skipped: '(select count(*) from rows) >= $least is not true' },
    keep: { status: 'skipped', skipped: 'it needs the rows of some, which was skipped' },
    tell: { status: 'done' },
  });
  await run(steps, { vars: { least: 1 }, select: ['keep'] });
  expect([await values('from s.t'), calls]).toEqual([[[1]], 1]);

  const feed = { code: source(function* () {}) };
  await expect(run({ feed, keep: { load: 's.u', from: 'feed', when: 'false' } })).rejects.toThrow(
    'passed over for good',
  );
});

test("an item's value stays one piece of a URL, and within its folder in a path", async () => {
  const { home, values } = warehouseAt();
  const { origin } = await serve(({ url }) => [{ asked: url.pathname + url.search }]);
  const tags = ['C#', 'a&b=c', 'x/../y'];
  home.write(
    project({
      tags: { sql: `select unnest(['${tags.join("', '")}']) as tag` },
      posts: { http: `${origin}/t/\${vars.tag}?q=\${vars.tag}`, for_each: 'tags' },
      keep: { load: 's.posts', from: 'posts' },
      names: { sql: `select unnest(['ok', '../up', '${home.path('root')}']) as name` },
      inside: { write: 'out/${vars.name}.csv', from: 'tags', for_each: 'names' },
      beside: { write: '${vars.name}.tsv', from: 'tags', for_each: 'names' },
    }),
  );
  const { steps } = await failed(runPipeline(home.path()));
  expect((await values('select asked from s.posts')).flat()).toEqual(
    tags.map(encodeURIComponent).map((tag) => `/t/${tag}?q=${tag}`),
  );
  expect(steps.inside.error.message).toMatch(/^1 of 3 items failed.*leave its folder/s);
  expect(steps.beside.error.message).toMatch(/^2 of 3 items failed/);
  expect(['out/ok.csv', 'up.csv', 'root.tsv'].map(home.has)).toEqual([true, false, false]);
});

test('a credential is no column, and it or an unused field may change', async () => {
  const { home, values } = warehouseAt();
  const { origin } = await serve(({ query }) => (query.after ? [] : [{ id: 1 }]));
  const tickets = {
    http: `${origin}/\${vars.tenant}`,
    headers: { authorization: '${vars.login}' },
    cursor: { column: 'id', param: 'after' },
    key: 'id',
    for_each: 'tenants',
  };
  home.write(project({ tenants: { read: 't.csv' }, tickets, keep: { load: 's.t', from: 'tickets' } }));
  const counts = [];
  for (const row of ['east,first-key,Ana', 'east,first-key,Bo', 'east,other-key,Bo']) {
    home.write({ 't.csv': `tenant,login,contact\n${row}\n` });
    counts.push((await runPipeline(home.path())).steps.tickets.rows);
  }
  expect(counts).toEqual([1, 0, 0]);
  expect(await values('select * from s.t')).toEqual([['east', 'Ana', 1]]);
});

test.each(['pin', 'pwd', 'userPin'])(
  'a field named %s beside others stops the step, and is stored nowhere',
  async (name) => {
    const { home } = warehouseAt();
    const rows = { sql: 'select 1 as id', for_each: [{ city: 'Pune', [name]: '411001' }] };
    home.write(project({ rows, keep: { load: 's.t', from: 'rows' } }));
    const run = await failed(runPipeline(home.path()));
    expect(run.steps.rows.error.message).toContain(`"${name}" of for_each could be a credential, or data`);
    expect(JSON.stringify(run)).not.toContain('411001');
  },
);

test("a run's records name an item only by its number and its place, and a pin is stored nowhere", async () => {
  const { home } = warehouseAt();
  const { origin } = await serve(({ url, query }, response) => {
    if (String(url).includes('west')) response.writeHead(403);
    return String(url).includes('west') ? { refused: query.code } : [{ id: 1 }];
  });
  const items = ['east', 'west'].map((site) => ({
    site,
    pin_secret: `hush-${site}`,
    pwd_secret: `hush-too-${site}`,
    word: `odd-${site}`,
  }));
  const tickets = {
    http: `${origin}/\${vars.site}?w=\${vars.word}`,
    params: { code: '${vars.pin_secret}' },
    for_each: items,
  };
  home.write(project({ tickets, keep: { load: 's.t', from: 'tickets' } }));
  const run = await failed(runPipeline(home.path()));
  expect(run.steps.tickets.error.message).toContain('item 2 (site=west): ');
  const holding = (text) =>
    readdirSync(home.path('.rowsmith'), { recursive: true, withFileTypes: true })
      .filter((file) => file.isFile() && readFileSync(join(file.parentPath, file.name), 'latin1').includes(text))
      .map(({ name }) => name);
  expect([holding('hush'), holding('odd-west')]).toEqual([[], []]);
  expect(holding('site=west')).toContain('run.json');
});

test('without items a step keeps its columns, and a retry reuses whole groups of items', async () => {
  const { run, values } = warehouseAt();
  let [calls, isBroken] = [0, true];
  const code = loader(() => {
    calls++;
    if (isBroken && stepContext().vars.n === 120) throw new Error('down');
    return [{ fine: 1 }];
  });
  const steps = (count) => ({
    items: { sql: `select range as n from range(${count})` },
    loans: { code, forEach: 'items' },
    total: { sql: 'select coalesce(sum(fine), 0) as fines from loans' },
    keep: { load: 's.t', from: 'total' },
  });
  const { id } = await failed(run(steps(130)));
  isBroken = false;
  await run(steps(130), { retry: id });
  expect([calls, await values('from s.t')]).toEqual([131, [[130]]]);
  await run(steps(0));
  expect(await values('from s.t')).toEqual([[0]]);
});

test("an item may give a source's whole address, its port or its file, and no password is stored", async () => {
  const { origin, requests } = await serve(() => [{ id: 1 }]);
  const { home, values } = warehouseAt();
  const { port } = new URL(origin);
  home.write(
    project({
      sites: { sql: `select 'http://ana:hush@127.0.0.1:${port}/a' as url` },
      whole: { http: `\${vars.url}`, for_each: 'sites', cursor: { column: 'id', param: 'since' } },
      ports: { http: `http://127.0.0.1:\${vars.item}/b`, for_each: [port] },
      shops: { extract: 'select * from t', connection: `\${vars.item}.db`, cursor: 'id', for_each: ['east', 'west'] },
      send: { post: `${origin}/tags/\${vars.item}/rows`, from: 'ports', for_each: ['C#'] },
      keep: { load: 's.whole', from: 'whole' },
      save: { load: 's.shops', from: 'shops' },
    }),
  );
  for (const shop of ['east', 'west']) inSqlite(home.path(`${shop}.db`), 'create table t as select 1 as id');
  await home.ok('run');
  expect(requests.map(({ url }) => url.pathname).sort()).toEqual(['/a', '/b', '/tags/C%23/rows']);
  inSqlite(home.path('west.db'), 'insert into t values (2)');
  await home.ok('run');
  expect(await values('select * from s.whole')).toEqual([[`http://ana:***@127.0.0.1:${port}/a`, 1]]);
  expect((await values('select item || id from s.shops order by 1')).flat()).toEqual(['east1', 'west1', 'west2']);
});
