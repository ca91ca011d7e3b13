import { expect, test } from 'vitest';
import { duckDbFunction } from '../../src/sql/functions.js';
import { printQuery } from '../../src/sql/print.js';
import { withQueries } from '../support/bound-queries.js';
import { shop } from '../support/models.js';
import { cases, randomFrom, SEED } from '../support/random.js';
import { CLOCK, queryMaker } from '../support/random-queries.js';
import { onBothWarehouses, warehouseAt } from '../support/warehouses.js';

const EXPRESSIONS = [
  `- -total`,
  `2 - (3 - total) * -1`,
  `not (total > 1) is null`,
  `day like 'm\\_%' escape '\\'`,
  `day || 'it''s' || e'\\n'`,
  `case day when 'mon' then 1 end`,
  `cast(total as decimal(9, 3)) / 4`,
  `extract(dow from timestamp '2024-02-29 10:00' + total * interval '1 day')`,
  `substring(day from 2 for 1)`,
  `trim(leading 'm' from day)`,
  `(array[total, id])[2]`,
  `(total, id) < (5, 2)`,
  `total not between 2 and 6`,
  `day is not distinct from null`,
  `sum(total) filter (where id > 1) over (order by id desc rows between 1 preceding and current row)`,
  `(select string_agg(day, '-' order by id desc) from shop.orders)`,
  `(select percentile_cont(0.25) within group (order by total) from shop.orders)`,
];

onBothWarehouses((open, isPostgres) => {
  test('a query gives the same rows once it is printed, and once that is parsed and printed again', async () => {
    const { url, sql, load } = await shop(await open());
    const random = randomFrom(SEED);
    const rows = Array.from({ length: 7 }, (_, id) => ({ k: random.below(4), v: id % 5 || null, list: [id, 1] }));
    await load(rows, 's.hist');
    await sql('create table s.typed as select k, k as span, v as ratio, v as amount, k as word from s.hist');
    const makeQuery = queryMaker(random, { tables: ['s.hist'], isPostgres });
    const queries = [
      ...EXPRESSIONS.map((value) => `select ${value} as value from shop.orders`),
      ...Array.from({ length: cases(30) }, () => makeQuery().replaceAll(CLOCK, '2')),
    ];
    await withQueries(url, async ({ site, bound, rowsOf }) => {
      for (const query of queries) {
        const wanted = await rowsOf((await site.dialect.parse(query)).text);
        const once = printQuery((await bound(query)).root, site.dialect);
        expect(await rowsOf(once), query).toEqual(wanted);
        expect(await rowsOf(printQuery((await bound(once)).root, site.dialect)), query).toEqual(wanted);
      }
    });
  });
});

test("the lists of DuckDB's functions agree with its catalog", async () => {
  const functions = await warehouseAt().sql(`
    select function_name as name, bool_or(function_type = 'aggregate') as is_aggregate,
      bool_or(stability <> 'CONSISTENT') as varies
    from duckdb_functions() where internal and function_type in ('scalar', 'aggregate', 'macro') group by 1`);
  const windows = /^(cume_dist|\w*rank\w*|fill|(first|last|nth)_value|lag|lead|ntile|row_number)$/;
  const unlisted = functions.filter(({ name, is_aggregate, varies }) => {
    const { isAggregate, volatility } = duckDbFunction(name);
    return (is_aggregate && !isAggregate && !windows.test(name)) || (varies && !volatility && name !== 'error');
  });
  expect(functions.length).toBeGreaterThan(500);
  expect(unlisted).toEqual([]);
});
