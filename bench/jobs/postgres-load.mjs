import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { psql, startPostgres } from '../postgres.mjs';
import { rowsmith, run } from '../support.mjs';

const COLUMNS = `
  n::bigint as id, md5(n::text) as code, 'Title number ' || n || ', a "story" of some length' as title,
  n::bigint % 1000 as copies, round(n % 100000 / 100.0, 2) as price, n % 3 = 0 as active,
  date '2020-01-01' + n % 1500 as added, timestamptz '2020-01-01 00:00:00+00' + n * interval '61 seconds' as seen`;

export default async function postgresLoad({ rows = 1_000_000, defer }) {
  const url = await startPostgres(defer);
  const folder = mkdtempSync(join(tmpdir(), 'rowsmith-bench-'));
  defer(() => rmSync(folder, { recursive: true, force: true }));
  const input = join(folder, 'flat.csv');
  const flat = (count) => `select ${COLUMNS.replace(/\s+/g, ' ')} from generate_series(1, ${count}) as n`;
  run(psql(url, [`\\copy (${flat(rows)}) to '${input}' csv header`]));
  const check = () => run(psql(url, [`do 'begin assert (select count(*) from public.flat) = ${rows}; end'`]));
  const empty = (...statements) => run(psql(url, ['drop table if exists public.flat', ...statements, 'checkpoint']));
  return {
    title: `${rows} flat rows from CSV into PostgreSQL`,
    contenders: [
      {
        name: 'psql \\copy',
        before: () => empty(`create table public.flat as ${flat(0)}`),
        command: psql(url, [`\\copy public.flat from '${input}' csv header`]),
        check,
      },
      {
        name: 'rowsmith',
        before: () => empty(),
        command: rowsmith('load', input, '--into', 'public.flat', '--warehouse', url),
        check,
        limits: { ratio: 1.3 },
      },
    ],
  };
}
