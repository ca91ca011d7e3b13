import { expect, test } from 'vitest';
import { serve } from '../../support/api.js';
import { workplace } from '../../support/pipeline.js';

const rows = {
  sql: `select 9007199254740993 + n as id, 0.10::decimal(30, 20) as part, '"é' as name from range(5) as t(n)`,
};

test('it sends exact JSON in batches, with a login, and repeats a request under its key', async () => {
  let calls = 0;
  const { origin, requests } = await serve((_, response) => void response.writeHead(++calls === 2 ? 503 : 204).end());
  const push = {
    post: `${origin}/in`,
    from: 'rows',
    batch: 2,
    auth: { user: 'a', password: 'b' },
    requestRetry: { delay: '1ms' },
  };
  const { steps } = await workplace().run({ rows, push });
  expect(steps.push.rows).toBe(5);
  expect(requests.map(({ body }) => body.match(/(?<="id":900719925474099)\d/g).join(''))).toEqual([
    '34',
    '56',
    '56',
    '7',
  ]);
  expect(requests[3].body).toBe('{"rows":[{"id":9007199254740997,"part":0.10000000000000000000,"name":"\\"é"}]}');
  expect(requests[0].headers).toMatchObject({ authorization: 'Basic YTpi', 'content-type': 'application/json' });
  const keys = requests.map(({ headers }) => headers['idempotency-key']);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 1, 1, 3]);
});

test('a function builds the body, and no rows make no request', async () => {
  const { origin, requests } = await serve(() => '');
  const { run } = workplace({ 'body.js': 'export default (rows) => ({ ids: rows.map(({ id }) => id) });' });
  await run({ rows, push: { post: origin, from: 'rows', batch: 4, body: 'body.js' } });
  const lines = { body: (some) => `${some.length}\n`, headers: { 'Content-Type': 'application/x-ndjson' } };
  await run({ rows, push: { post: origin, from: 'rows', ...lines } });
  await run({ rows: { sql: 'select 1 where false' }, push: { post: origin, from: 'rows' } });
  expect(requests.slice(1).map(({ body, headers }) => [body, headers['content-type']])).toEqual([
    ['{"ids":[9007199254740997]}', 'application/json'],
    ['5\n', 'application/x-ndjson'],
  ]);
  await expect(run({ rows, push: { post: origin, from: 'rows', body: () => {} } })).rejects.toThrow('returned nothing');
});

test('a refusal fails the step with what the server said, but not the path, which may be a secret', async () => {
  const { origin } = await serve(({ url }, response) => void response.writeHead(422).end(`no id at ${url.pathname}`));
  const failing = workplace().run({ rows, push: { post: `${origin}/hooks/T0K3NT0K3N`, from: 'rows' } });
  await expect(failing).rejects.toThrow(/422 Unprocessable Entity: no id at/);
  await expect(failing).rejects.not.toThrow('T0K3N');
});
