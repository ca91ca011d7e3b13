import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { postgresProgram, psql, startPostgres } from '../postgres.mjs';
import { jsonLines, rowsmith, run } from '../support.mjs';

const TRANSACTION_ROWS = 1000;

const count = (folder) => JSON.parse(run(rowsmith('sql', 'select count(*) n from library.doc', '--json'), folder)).n;

/** From a commit at a quiet source until `rowsmith sql` has printed its row, so one query's start-up is included. */
async function printDelay(url, folder) {
  const [program, ...args] = rowsmith('run', '--follow');
  const follower = spawn(program, args, { cwd: folder, stdio: 'ignore' });
  const delays = [];
  for (let change = 0; change < 5; change++) {
    const before = count(folder);
    await sleep(3000);
    run(psql(url, [`insert into doc values (gen_random_uuid(), '{}')`]));
    const started = performance.now();
    for (let tries = 0; tries < 100 && count(folder) === before; tries++);
    delays.push(((performance.now() - started) / 1000).toFixed(2));
  }
  follower.kill();
  await once(follower, 'exit');
  console.log(`seconds until a change to a quiet source shows (target 2): ${delays.join(', ')}`);
}

export default async function replication({ rows = 500_000, defer }) {
  const url = await startPostgres(defer);
  const setUp = [
    'create table input (n serial primary key, line jsonb)',
    `\\copy input (line) from '${jsonLines('inventory', rows)}' (format csv, quote e'\\x01', delimiter e'\\x02')`,
    'create table doc (id uuid primary key, jsondata jsonb)',
    'create publication drained for table doc',
  ];
  run(psql(url, setUp));
  const reset = () =>
    run(psql(url, ['select pg_drop_replication_slot(slot_name) from pg_replication_slots', 'truncate doc']));
  const change = `
    do $$ begin
      for start in 0..${rows - 1} by ${TRANSACTION_ROWS} loop
        insert into doc select (line ->> 'id')::uuid, line -> 'jsondata' from input where n > start and n <= start + ${TRANSACTION_ROWS};
        commit;
      end loop;
    end $$`;
  const drain = `${postgresProgram('pg_recvlogical')} -d ${url} -S drained --start -E $(cat end) -F 0 -f out -o proto_version=1 -o publication_names=drained`;
  return {
    title: `catching up on ${rows} JSON changes`,
    contenders: [
      {
        name: 'pg_recvlogical',
        command: ['sh', '-c', drain],
        before(folder) {
          reset();
          run(psql(url, [`select pg_create_logical_replication_slot('drained', 'pgoutput')`, change, 'checkpoint']));
          writeFileSync(join(folder, 'end'), run([...psql(url, ['select pg_current_wal_lsn()']), '-At']));
        },
      },
      {
        name: 'rowsmith',
        command: rowsmith('run'),
        before(folder) {
          reset();
          const steps = { feed: { changes: url, tables: ['doc'] }, keep: { load: 'library', from: 'feed' } };
          writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ steps }));
          run(rowsmith('run'), folder);
          run(psql(url, [change, 'checkpoint']));
        },
        async check(folder) {
          if (count(folder) !== rows) throw new Error(`the table has ${count(folder)} rows, not ${rows}`);
          await printDelay(url, folder);
        },
        limits: { ratio: 1.8 },
      },
    ],
  };
}
