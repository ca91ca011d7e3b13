import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { postgresProgram } from '../postgres.mjs';
import { judge, rowsmith, run } from '../support.mjs';
import { scratchFolder, warehouses } from '../warehouses.mjs';

const CLIENTS = 8;
const ACCOUNTS = 100_000;

const TABLES = [
  `create table account as select n as id, n % 50 as branch, 0 as balance, repeat('x', 80) as note from generate_series(1, ${ACCOUNTS}) as n`,
  'alter table account add primary key (id)',
  'create table entry (id bigint primary key, account integer, amount numeric(12, 2), at timestamptz, note text)',
];
const STEPS = {
  app: { external: ['public.account', 'public.entry'] },
  branches: { model: 'select branch, sum(balance) as balance from account group by branch', into: 'report.branches' },
  amounts: { model: 'select account, sum(amount) as amount from entry group by account', into: 'report.amounts' },
};

/** Each client keeps to rows of its own, so that any wait is Rowsmith's doing. */
const script = (pause) => `\\set id random(0, ${ACCOUNTS / CLIENTS - 1}) * ${CLIENTS} + :client_id + 1
begin;
update account set balance = balance + 1 where id = :id;
${pause ? `\\sleep ${pause} ms` : ''}
commit;
`;

/** What recording costs the application that writes to a tracked table. */
export default async function* writers({ rows = 1_000_000, rounds = 5, defer }) {
  for await (const warehouse of warehouses({ warehouse: 'postgres', defer })) {
    const folder = scratchFolder(defer);
    writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ warehouse: warehouse.url, steps: STEPS }));
    run(warehouse.client(TABLES));
    warehouse.save('plain');
    run(rowsmith('run', folder));
    warehouse.save('tracked');

    yield { title: `${CLIENTS} pgbench clients that update one row in each transaction`, contenders: [] };
    for (const [pause, least] of [
      [5, 0.85],
      [0, 0.7],
    ]) {
      writeFileSync(join(folder, 'script.sql'), script(pause));
      const throughput = (state) => {
        warehouse.restore(state);
        const report = run(
          [postgresProgram('pgbench'), '-n', '-c', CLIENTS, '-T', 3, '-f', 'script.sql', warehouse.url],
          folder,
        );
        return Number(/^tps = ([\d.]+)/m.exec(report)[1]);
      };
      const shares = Array.from({ length: rounds }, () => throughput('tracked') / throughput('plain')).sort(
        (a, b) => a - b,
      );
      judge(`the share of throughput kept, with ${pause} ms in each`, shares[Math.floor(rounds / 2)], least, true);
    }

    const file = join(folder, 'entries.csv');
    run(
      warehouse.client([
        `\\copy (select n, n % ${ACCOUNTS}, n / 100.0, now(), md5(n::text) from generate_series(1, ${rows}) as n) to '${file}' csv`,
      ]),
    );
    const command = warehouse.client([`\\copy entry from '${file}' csv`]);
    yield {
      title: `COPY of ${rows} rows`,
      contenders: [
        { name: 'read by no model', before: () => warehouse.restore('plain'), command },
        { name: 'tracked', before: () => warehouse.restore('tracked'), command, limits: { ratio: 1.25 } },
      ],
    };
  }
}
