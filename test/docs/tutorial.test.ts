import { describe, expect, test } from 'vitest';
import { until } from '../support/folder.js';
import { desk, replay, textOf } from '../support/manual.js';
import { hasPostgres, usePostgres } from '../support/postgres.js';

test('the tutorial does what it says, up to a follower that picks up a new file', async () => {
  const place = desk();
  expect(await replay(textOf('docs/tutorial.md'), place)).toBeGreaterThan(10);
  const { child, done } = place.start('run', '--follow');
  await until(() => place.has('out/fines.csv'));
  place.write({ 'loans/wednesday.jsonl': '{"id": 4, "patron_id": 2, "fine": 1.00, "cancelled": false}\n' });
  await until(async () => (await place.query("select fines from report.fines where branch = 'west'"))[0].fines === 1.2);
  child.kill('SIGINT');
  expect((await done).code).toBe(130);
});

test("the README's example prints what it says", async () => {
  expect(await replay(textOf('README.md'), desk())).toBeGreaterThan(2);
});

describe.skipIf(!hasPostgres)('with PostgreSQL', () => {
  const server = usePostgres();

  test("the README's example prints the same", async () => {
    const place = desk({}, {}, { DATABASE_URL: await server.database() });
    expect(await replay(textOf('README.md'), place)).toBeGreaterThan(2);
    expect(place.has('shop.duckdb')).toBe(false);
  });
});
