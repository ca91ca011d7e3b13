import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { fullQuery } from '../../../src/steps/dbt/full-query.js';
import { folder } from '../../support/folder.js';
import { PROGRAMS } from '../../support/programs.js';
import { findProgram } from '../../support/servers.js';
import { onBothWarehouses } from '../../support/warehouses.js';

const dbt = findProgram(PROGRAMS.dbt);

const PROJECT = {
  'dbt_project.yml': JSON.stringify({
    name: 'loans',
    profile: 'loans',
    'on-run-end': ['select 1'],
    models: { loans: { '+materialized': 'table', staging: { '+materialized': 'view', '+schema': 'staging' } } },
    seeds: { loans: { raw_patrons: { '+column_types': { barcode: 'varchar(10)' } } } },
  }),
  'seeds/raw_patrons.csv': 'id,name,barcode\n1,Ada,007\n2,"O\'Neil, Ben",12\n3,,13\n',
  'seeds/raw_loans.csv': 'id,patron_id,kind,due\n1,1,book,2026-01-02\n2,1,film,2026-01-03\n3,2,book,2026-01-03\n',
  'macros/count_of.sql':
    "{% macro count_of(kind) %}count(*) filter (where kind = '{{ kind }}') as {{ kind }}s{% endmacro %}",
  'models/staging/patrons.sql': "select * from {{ ref('raw_patrons') }}",
  'models/_counts.sql': `{{ config(materialized='ephemeral') }}
    select patron_id {% for kind in ['book', 'film'] %}, {{ count_of(kind) }}{% endfor %} from {{ ref('raw_loans') }} group by 1`,
  'models/totals.sql':
    "select p.*, books, films from {{ ref('patrons') }} p left join {{ ref('_counts') }} on patron_id = id",
  'models/recent.sql': `{{ config(materialized='incremental', unique_key='id', alias='_recent') }}
    select * from {{ ref('raw_loans') }}
    {% if is_incremental() %} where due > (select max(due) from {{ this }}) {% endif %}`,
  'tests/few_books.sql': "select * from {{ ref('totals') }} where books > 1",
  'models/schema.yml': JSON.stringify({
    version: 2,
    models: [
      {
        name: 'totals',
        description: `Loans by patron: /* all */ of them, in \${ANY} year`,
        columns: [
          { name: 'id', description: 'The patron', data_tests: ['unique', 'not_null'] },
          { name: 'name', data_tests: [{ not_null: { config: { severity: 'warn' } } }] },
          { name: 'books', data_tests: [{ not_null: { config: { where: 'id < 3' } } }] },
        ],
      },
      {
        name: 'recent',
        columns: [
          { name: 'patron_id', data_tests: [{ relationships: { to: "ref('patrons')", field: 'id' } }] },
          { name: 'kind', data_tests: [{ accepted_values: { values: ['book', 'film'] } }] },
        ],
      },
    ],
  }),
};

onBothWarehouses((open, isPostgres) => {
  test.skipIf(!dbt)('a project gives the same tables under dbt and once it is imported', async () => {
    const [theirs, ours] = [await open(), await open()];
    const url = isPostgres && new URL(theirs.url);
    const output = url
      ? {
          type: 'postgres',
          host: url.hostname,
          port: Number(url.port),
          user: url.username,
          password: url.password,
          dbname: url.pathname.slice(1),
        }
      : { type: 'duckdb', path: theirs.url };
    const profiles = { loans: { target: 'test', outputs: { test: { ...output, schema: 'lib' } } } };
    theirs.home.write({ ...PROJECT, 'profiles.yml': JSON.stringify(profiles) });
    const env = { ...process.env, DBT_SEND_ANONYMOUS_USAGE_STATS: 'false', DO_NOT_TRACK: '1' };
    // The second command compiles the incremental model for a later run.
    for (const command of ['build', 'compile'])
      await promisify(execFile)(dbt, [command], { cwd: theirs.home.path(), env });

    const { ok, run, write } = ours.home;
    const { stderr } = await ok('init', '--from-dbt', theirs.home.path());
    expect(stderr).toMatch(/recent: .* now its full query/);
    expect(stderr).toMatch(/a hook is not carried over/);
    expect((await ok('run', '--warehouse', ours.url)).stderr).toMatch(/not_null name/);
    for (const table of ['lib.raw_patrons', 'lib.raw_loans', 'lib_staging.patrons', 'lib.totals', 'lib._recent'])
      expect(await ours.sql(`select * from ${table} order by id`)).toEqual(
        await theirs.sql(`select * from ${table} order by id`),
      );
    const comment = isPostgres
      ? "select obj_description('lib.totals'::regclass)"
      : "select comment from duckdb_tables() where table_name = 'totals'";
    expect(await ours.values(comment)).toEqual([[`Loans by patron: /* all */ of them, in \${ANY} year`]]);

    write({ 'seeds/raw_loans.csv': `${PROJECT['seeds/raw_loans.csv']}4,1,book,2026-01-04\n5,9,map,2026-01-04\n` });
    const failed = await run('run', '--warehouse', ours.url);
    for (const check of ['empty', 'relationships patron_id', 'accepted_values kind'])
      expect(failed.stderr).toContain(check);
  });
});

test('an incremental block is taken out only where that is certain', () => {
  const raw = (block) => `select * from t {% if is_incremental() %}${block}{% endif %}`;
  expect(
    fullQuery(raw("where a > {{ var('a') }} + 1{% else %}where a > 0"), 'select * from t where a > 5 + 1', 's.m'),
  ).toBe('select * from t where a > 0');
  expect(fullQuery(raw('where a > 1'), 'select * from t ', 's.m')).toBe('select * from t ');
  expect(fullQuery(raw('{{ newer() }}'), 'select * from t where a > 1', 's.m')).toBeUndefined();
});

test('a project that was not compiled is named, with the command that mends it', async () => {
  const { code, stderr } = await folder().run('init', 'new', '--from-dbt', '.');
  expect([code, stderr]).toEqual([2, expect.stringContaining('Run dbt build')]);
});
