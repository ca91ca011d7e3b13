import { describe, expect, test } from 'vitest';
import { countRows, withConnection } from '../../../src/engine/duckdb/session.js';
import { withScope } from '../../../src/support/scope.js';

const ENDLESS = 'range(1000000000000)';

describe('a streamed query that would never end', () => {
  test('stops whenever it is cancelled: while it is planned, opened or fetched', async () => {
    for (let round = 0; round < 100; round++) {
      const controller = new AbortController();
      setTimeout(() => controller.abort(new Error('enough')), round % 10);
      const reading = withScope({ signal: controller.signal }, () =>
        withConnection((connection) => connection.texts(`select sum(hash(range))::varchar from ${ENDLESS}`).next()),
      );
      await expect(reading).rejects.toThrow('enough');
    }
  });

  test('leaves its connection fit for the next statement when its reader stops early', async () => {
    await withConnection(async (connection) => {
      const chunks = connection.texts(`select range::varchar from ${ENDLESS}`);
      expect((await chunks.next()).value[0]).toBe('0');
      await chunks.return(undefined);
      expect(await countRows('from range(1000000) where range % 2 = 0', connection)).toBe(500_000);
    });
  });
});
