import { expect, test } from 'vitest';
import { folder } from '../../support/folder.js';
import { onBothWarehouses } from '../../support/warehouses.js';
import { dbt, dbtProject } from './support.js';

const PROJECT = {
  'dbt_project.yml': JSON.stringify({
    name: 'loans',
    profile: 'test',
    'on-run-end': ['select 1'],
    models: { loans: { '+materialized': 'table', staging: { '+materialized': 'view', '+schema': 'staging' } } },
    seeds: {
      loans: {
        raw_patrons: { '+column_types': { barcode: 'varchar(10)' } },
        odd: { '+column_types': { synced: 'timestamp' } },
      },
    },
  }),
  'seeds/raw_patrons.csv': 'id,name,barcode\n1,Ada,007\n2,"O\'Neil, Ben",12\n3,,13\n',
  'seeds/raw_loans.csv': 'id,patron_id,kind,due\n1,1,book,2026-01-02\n2,1,film,2026-01-03\n3,2,book,2026-01-03\n',
  'seeds/more/odd.csv':
    'id,nothing,price,at,synced,flag,word,code\n1,,1.50,2026-01-02T03:04:05,2026-01-02T03:04:05.678Z,True,null,007\n2,,2,2026-01-03T00:00:00,,false,Total,12\n',
  'models/stamped.sql': "select 1 as id, '{{ run_started_at.year }}' as year",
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
          { name: 'nickname', description: 'Gone since' },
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
    unit_tests: [
      {
        name: 'patrons_pass',
        model: 'patrons',
        given: [{ input: "ref('raw_patrons')", format: 'csv', rows: 'id,name\n7,Eve' }],
        expect: { rows: [{ id: 7, name: 'Eve' }] },
      },
    ],
  }),
};

onBothWarehouses((open, isPostgres) => {
  test.skipIf(!dbt)('a project gives the same tables under dbt and once it is imported', async () => {
    const [theirs, ours] = [await open(), await open()];
    const underDbt = dbtProject(theirs.home, theirs.url, PROJECT);
    // The second build runs the incremental model's later SQL.
    await underDbt('build');
    await underDbt('build');

    const { ok, run, write } = ours.home;
    const { stderr } = await ok('init', '--from-dbt', theirs.home.path());
    expect(stderr).toMatch(/recent: .* now its full query/);
    expect(stderr).toMatch(/a hook is not carried over/);
    expect(stderr).toMatch(/stamped: its SQL depends on the run's time/);
    expect(['models/lib_staging/staging/patrons.sql', 'seeds/more/odd.csv'].map(ours.home.has)).toEqual([true, true]);
    const first = await ok('run', '--warehouse', ours.url);
    expect(first.stderr).toMatch(/not_null name/);
    expect(first.stderr).toMatch(/lib.stamped .* holds values as of 2\d{3}-/);
    for (const table of [
      'lib.raw_patrons',
      'lib.raw_loans',
      'lib.odd',
      'lib_staging.patrons',
      'lib.totals',
      'lib._recent',
    ])
      expect(await ours.sql(`select * from ${table} order by id`)).toEqual(
        await theirs.sql(`select * from ${table} order by id`),
      );
    const types = "select column_name, data_type from information_schema.columns where table_name = 'odd' order by 1";
    expect(await ours.sql(types)).toEqual(await theirs.sql(types));
    const tested = await ok('test', '--warehouse', ours.url);
    expect(tested.stdout + tested.stderr).toMatch(/1 of 1 test passed/);
    const comment = isPostgres
      ? "select obj_description('lib.totals'::regclass)"
      : "select comment from duckdb_tables() where table_name = 'totals'";
    expect(await ours.values(comment)).toEqual([[`Loans by patron: /* all */ of them, in \${ANY} year`]]);

    write({ 'seeds/raw_loans.csv': `${PROJECT['seeds/raw_loans.csv']}4,1,book,2026-01-04\n5,9,map,2026-01-04\n` });
    const failed = await run('run', '--warehouse', ours.url);
    for (const check of ['empty', 'relationships patron_id', 'accepted_values kind'])
      expect(failed.stderr).toContain(check);

    // In dbt's own warehouse, the incremental table has a row that its input has lost.
    write({ 'seeds/raw_loans.csv': PROJECT['seeds/raw_loans.csv'].replace(/1,1,book.*\n/, '') });
    await ok('state', 'take', '--all', '--warehouse', theirs.url);
    const refused = await run('run', '--warehouse', theirs.url);
    expect(refused.stderr).toContain('lib._recent holds 1 row that its query does not give');
    expect(await theirs.values('select id from lib._recent order by id')).toEqual([[1], [2], [3]]);
  });
});

test('a project that was not compiled is named, with the command that mends it', async () => {
  const { code, stderr } = await folder().run('init', 'new', '--from-dbt', '.');
  expect([code, stderr]).toEqual([2, expect.stringContaining('Run dbt build')]);
});
