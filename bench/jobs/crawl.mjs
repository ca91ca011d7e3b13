import { join } from 'node:path';
import { PostgresApp } from '../../dist/catalog/index.js';
import { psql, startPostgres } from '../postgres.mjs';
import { expectLines, rowsmith, run } from '../support.mjs';

const COLUMN_TYPES = ['integer', 'numeric(12,2) default 0', 'varchar(80)', 'boolean not null', 'timestamptz'];
const COLUMNS = 20;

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
