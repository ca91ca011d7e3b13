import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PostgresApp } from '../../dist/catalog/index.js';
import { expectLines, rowsmith, run } from '../support.mjs';

const DEBIAN = '/usr/lib/postgresql';
const COLUMN_TYPES = ['integer', 'numeric(12,2) default 0', 'varchar(80)', 'boolean not null', 'timestamptz'];
const COLUMNS = 20;

async function startPostgres(defer) {
  const programs = existsSync(DEBIAN) ? join(DEBIAN, readdirSync(DEBIAN).sort().at(-1), 'bin') : '';
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const cwd = mkdtempSync(join(tmpdir(), 'rowsmith-bench-'));
  defer(() => rmSync(cwd, { recursive: true, force: true }));
  // PostgreSQL refuses to run as root.
  const owner = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;
  if (owner) chownSync(cwd, owner.uid, owner.gid);
  const call = (name, ...args) =>
    execFileSync(join(programs, name), ['-D', 'data', ...args], { cwd, stdio: 'ignore', ...owner });
  call('initdb', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--locale=C', '--no-sync');
  call('pg_ctl', '-w', '-l', 'log', '-o', `-p ${port} -h 127.0.0.1 -k '' -c fsync=off`, 'start');
  defer(() => call('pg_ctl', '-w', '-m', 'immediate', 'stop'));
  return `postgres://postgres@127.0.0.1:${port}/postgres`;
}

const psql = (url, statements) => [
  'psql',
  '-Xq',
  '-v',
  'ON_ERROR_STOP=1',
  url,
  ...statements.flatMap((sql) => ['-c', sql]),
];

export default async function crawl({ rows = 200_000, defer }) {
  const url = await startPostgres(defer);
  const tables = Math.ceil(rows / COLUMNS);
  const columns = Array.from({ length: COLUMNS - 1 }, (_, n) => `field_${n} ${COLUMN_TYPES[n % COLUMN_TYPES.length]}`);
  const fill = `
    do $$ begin
      for n in 0..${tables - 1} loop
        if n % 100 = 0 then execute format('create schema s%s', n / 100); commit; end if;
        execute format('create table s%s.table_%s (id bigint primary key, ${columns.join(', ')})', n / 100, n);
      end loop;
    end $$`;
  run(psql(url, [fill, 'vacuum analyze']));

  const copies = Object.entries(new PostgresApp())
    .filter(([name]) => /^fetch\w+Sql$/.test(name))
    .map(([, sql]) => sql.replace('{normalized_include_regex}', '.*').replace(/\{\w+_regex\}/g, () => '^$'))
    .map((sql) => `copy (${sql}) to stdout (format csv)`);
  return {
    title: `a PostgreSQL catalog of ${tables} tables and ${tables * COLUMNS} columns`,
    contenders: [
      { name: 'psql', command: [...psql(url, copies), '-o', 'out.csv'] },
      {
        name: 'rowsmith',
        command: rowsmith('crawl', url, '--output', 'out'),
        check: (folder) => expectLines(join(folder, 'out/transformed/column/entities.json'), tables * COLUMNS),
        limits: { ratio: 2, megabytes: 500 },
      },
    ],
  };
}
