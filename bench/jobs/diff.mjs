import { rowsmith, run } from '../support.mjs';
import { warehouses } from '../warehouses.mjs';

const JOIN = `
  select count(*) filter (where a.id is null) as added, count(*) filter (where b.id is null) as removed,
    count(*) filter (where (a.code, a.amount, a.day) is distinct from (b.code, b.amount, b.day)) as changed
  from s.a full join s.b on a.id = b.id`;

export default async function* diff({ rows = 5_000_000, ...options }) {
  const table = (name, amount) => `
    create table s.${name} as
    select n as id, md5(cast(n as text)) as code, ${amount} as amount, date '2020-01-01' + cast(n % 1000 as integer) as day
    from generate_series(1, ${rows}) as series(n)`;
  for await (const warehouse of warehouses(options)) {
    run(
      warehouse.client([
        'create schema s',
        table('a', 'n % 97'),
        table('b', 'case when n % 1000 = 0 then -1 else n % 97 end'),
        'analyze',
      ]),
    );
    yield {
      title: `two tables of ${rows} rows on ${warehouse.name}, of which a thousandth differ`,
      contenders: [
        { name: 'full join', command: warehouse.client([JOIN]) },
        {
          name: 'rowsmith',
          command: rowsmith('diff', 's.a', 's.b', '--key', 'id', '--warehouse', warehouse.url),
          exitCode: 1,
          limits: { ratio: 2 },
        },
      ],
    };
  }
}
