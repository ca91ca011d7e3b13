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
      const { code, stdout } = await home.run('verify', '--json');
      const [result] = JSON.parse(stdout);
      expect(code).toBe(result.isEqual ? 0 : 1);
      return result;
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

  test('verify leaves out a column that varies, and compares the others', async () => {
    const after = await built('select id, total, now() as at from shop.orders');
    expect(await after('select 1')).toMatchObject({ isEqual: true, leftOut: ['at'] });
    const wrong = await after('update r.t set total = 0 where id = 1');
    expect([wrong.isEqual, wrong.caveat]).toEqual([false, undefined]);
  });

  test('verify fails where the clock chooses the rows and they differ', async () => {
    const after = await built("select id from shop.orders where now() > date '2000-01-01' + cast(id as integer)");
    expect(await after('update r.t set id = 0 where id = 1')).toMatchObject({
      isEqual: false,
      caveat: expect.stringContaining('now()'),
    });
  });

  if (isPostgres) return;
  test('verify fails, and names the tie, where a join that is not understood may choose among ties', async () => {
    const after = await built(`${NUMBERED} shop.orders o asof join (select 0 as least) f on o.total >= f.least`);
    // Not a swap of the tied rows: the join gives them in either order, so the table might then equal its query.
    const wrong = await after('update r.t set nth = 4 - nth');
    expect(wrong).toMatchObject({ isEqual: false, caveat: expect.stringContaining('several right') });
    const short = await after('delete from r.t where id = 3');
    expect([short.isEqual, short.caveat]).toEqual([false, undefined]);
  });
});
