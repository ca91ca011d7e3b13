import { verifyModels } from 'rowsmith';
import { expect, test } from 'vitest';
import { shop } from '../support/models.js';
import { onBothWarehouses } from '../support/warehouses.js';

const NUMBERED = 'select id, day, row_number() over (order by day) as nth from';
/** The first two orders are of one day. */
const SWAP = 'update r.t set nth = 3 - nth where nth < 3';

onBothWarehouses((open, isPostgres) => {
  async function built(model) {
    const { build, sql, home } = await shop(await open(), { 'r/t': model });
    await build();
    return async (statement) => {
      await sql(statement);
      return (await verifyModels(home.path()))[0];
    };
  }

  test('verify accepts another order of tied rows, and no other difference', async () => {
    const after = await built(`${NUMBERED} shop.orders`);
    expect(await after(SWAP)).toMatchObject({ isEqual: true });
    const wrong = await after('update r.t set nth = 4 - nth');
    expect([wrong.isEqual, wrong.caveat]).toEqual([false, undefined]);
  });

  test('verify accepts either spelling of a key', async () => {
    const after = await built(`
      select case id when 1 then interval '30 days' else interval '1 month' end as span, count(*) as n
      from shop.orders group by 1`);
    for (const span of ['30 days', '1 month'])
      expect(await after(`update r.t set span = '${span}'`)).toMatchObject({ isEqual: true });
    expect(await after('update r.t set n = 2')).toMatchObject({ isEqual: false });
  });

  if (isPostgres) return;
  test('verify says so where a join that is not understood may choose among ties', async () => {
    const after = await built(`${NUMBERED} shop.orders o asof join (select 0 as least) f on o.total >= f.least`);
    expect((await after(SWAP)).caveat).toContain('several right results');
  });
});
