import { readdirSync } from 'node:fs';
import { loader, runPipeline } from 'rowsmith';
import { expect, test } from 'vitest';
import { serve } from './api.js';
import { folder } from './folder.js';
import { workplace } from './pipeline.js';
import { hasPostgres, useSharedPostgres } from './postgres.js';

test('a column that is named like a secret is no secret', async () => {
  const place = workplace();
  const rows = { code: loader(() => [{ token: 1 }]) };
  const steps = (name, expectation) => ({
    rows,
    renamed: { rename: { token: name }, from: 'rows', checkpoint: true },
    out: { write: 'out.csv', from: 'renamed', expect: expectation },
  });
  const error = await place.run(steps('first_name', { notNull: ['second_name'] })).catch((thrown) => thrown);
  expect(JSON.stringify(error.run.steps.out.error)).toContain('first_name');
  await place.run(steps('second_name', { notNull: ['second_name'] }), { retry: error.run.id });
  expect(place.read('out.csv')).toBe('second_name\n1\n');
});

test('a secret reaches neither the terminal nor the run folder', async () => {
  const place = folder({
    'rowsmith.yaml': 'vars: {key: "${API_TOKEN}"}\nsteps: {a: {code: a.ts}}',
    'a.ts': `import { loader, stepContext } from 'rowsmith';
      export default loader(() => { stepContext().log.info('using ' + stepContext().vars.key); throw new Error('bad ' + stepContext().vars.key); });`,
    '.env': 'API_TOKEN=s3cr3t-value',
  });
  const { stderr } = await place.run('run');
  const [id] = readdirSync(place.path('.rowsmith/runs'));
  expect(stderr).toContain('a.ts:2: Error: bad ${API_TOKEN}');
  expect(
    stderr + place.read(`.rowsmith/runs/${id}/run.json`) + place.read(`.rowsmith/runs/${id}/events.jsonl`),
  ).not.toContain('s3cr3t');
});

test('a var that a shell took from the environment is kept by name, and a retry needs the same value', async () => {
  const env = { PEPPER: 'first-pinch' };
  const place = folder({ 'rowsmith.yaml': 'vars: {x: a}\nsteps: {a: {read: a.csv}, b: {sql: select $x from a}}' }, env);
  const { stdout } = await place.run('run', '--var', 'x=first-pinch', '--json');
  expect(JSON.parse(stdout).source.vars).toEqual({ x: '${PEPPER}' });
  place.write({ 'a.csv': 'id\n1\n' });
  env.PEPPER = 'other-pinch';
  expect((await place.run('retry')).stderr).toContain('has another value now');
  env.PEPPER = 'first-pinch';
  await place.ok('retry');
});

test('a short secret is masked where it is a whole value, and nowhere else', async () => {
  const said = (pin) => `GET /a?p=${pin}&q=1 with Bearer ${pin}, {"X-Pin":"${pin}"}, password: ${pin}.`;
  const plain = 'the cat, name: cat, ?p=cats';
  const code = loader(() => {
    throw new Error(`${said('cat')} ${plain}`);
  });
  const run = runPipeline({ vars: { token: 'cat' }, steps: { a: { code } } }, { directory: folder().path() });
  await expect(run).rejects.toThrow(`${said('***')} ${plain}`);
});

test('a short number that is a secret leaves the pages and sizes of a query as they are', async () => {
  const code = loader(() => {
    throw new Error('GET /a?limit=100&auth=100');
  });
  const run = runPipeline({ vars: { max_tokens: 100 }, steps: { a: { code } } }, { directory: folder().path() });
  await expect(run).rejects.toThrow('GET /a?limit=100&auth=***');
});

const failureOf = (vars, rows) =>
  runPipeline({ vars, steps: { rows, out: { write: 'out.csv', from: 'rows' } } }, { directory: folder().path() }).catch(
    ({ run }) => run.steps.rows.error.message,
  );

test.each([
  ['cat', 'cats, a bobcat'],
  ['4711', '47110, 1.4711, 4711.5'],
  ['a+/!', 'aa+/!'],
])('the short secret %s is masked as a whole word in what a server says', async (token, plain) => {
  const said = (pin) => `${pin} is wrong: me:${pin}, "\\n${pin}", is%20${pin}, bad_${pin}. ${plain}`;
  const { origin } = await serve((_, response) => {
    response.writeHead(400, `No ${token}`);
    return said(token);
  });
  expect(await failureOf({ token }, { http: origin })).toContain(`400 No ***: ${said('***')}`);
});

test("a short secret leaves Rowsmith's own words, and a status's usual ones", async () => {
  const { origin } = await serve((_, response) => void response.writeHead(400).end());
  expect(await failureOf({ token: 'the', password: 'Bad' }, { http: origin })).toContain(
    'the server answered 400 Bad Request',
  );
});

test('a short secret within a long one that a server escapes leaves none of that', async () => {
  const { origin } = await serve((_, response) => void response.writeHead(400).end('hush\\/a\\/b, then.'));
  expect(await failureOf({ token: 'a', password: 'hush/a/b', secret: '..' }, { http: origin })).toMatch(
    /: \*{3}, then\.$/,
  );
});

const server = useSharedPostgres();

test.skipIf(!hasPostgres)('a short secret is masked in what a database says', async () => {
  const rows = { extract: "select cast(concat('c', 'at') as integer) as n", connection: server.url() };
  expect(await failureOf({ token: 'cat' }, rows)).toContain('invalid input syntax for type integer: "***"');
});
