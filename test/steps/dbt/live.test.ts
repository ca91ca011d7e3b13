import { utimesSync } from 'node:fs';
import { expect, test } from 'vitest';
import { folder, project, until } from '../../support/folder.js';
import { onBothWarehouses } from '../../support/warehouses.js';
import { dbt, dbtProject } from './support.js';

const SOURCES = `
  create schema raw;
  create table raw.loan as
  select n as id, n % 3 + 1 as branch_id, cast(n % 7 as integer) as fee, date '2020-01-01' + cast(n % 5 as integer) as due
  from generate_series(1, 300) as series(n)`;

const FEES = `{{ config(tags=['money']) }}
  select name, count(*) as loans, cast(sum(fee) / 3.0 as numeric(10, {{ 4 if target.type == 'postgres' else 2 }})) as third
  from {{ ref('_charged') }} join {{ ref('branch') }} as branch on branch.id = branch_id group by name`;

const PROJECT = {
  'dbt_project.yml': JSON.stringify({
    name: 'loans',
    profile: 'test',
    models: { loans: { '+materialized': 'table' } },
  }),
  'seeds/branch.csv': 'id,name\n1,east\n2,west\n3,north\n',
  'macros/last_day.sql': `{% macro newest() %}
    {{ return(run_query('select max(due) from raw.loan')[0][0] if execute else '') }}{% endmacro %}`,
  'models/loan.sql': `{{ config(materialized='view') }}
    select {{ adapter.get_columns_in_relation(source('raw', 'loan')) | map(attribute='name') | join(', ') }}
    from {{ source('raw', 'loan') }}`,
  'models/_charged.sql': "{{ config(materialized='ephemeral') }} select * from {{ ref('loan') }} where fee > 0",
  'models/fees.sql': FEES,
  'models/last_day.sql': "select date '{{ newest() }}' as due",
  'models/due_last.sql': "select id from {{ ref('loan') }} join {{ ref('last_day') }} using (due)",
  'models/hooked.sql': `{{ config(post_hook='delete from {{ this }} where id > 5') }} select id from {{ ref('loan') }}`,
  'models/span.sql': `{{ config(grants={'select': ['public']} if target.type == 'postgres' else {}) }}
    select {{ 2000 if flags.WHICH in ('run', 'build') else 30 }} as days, count(*) as loans from {{ ref('loan') }}`,
  'macros/newer.sql': `{% macro newer(column) %}
    {% if is_incremental() %} where {{ column }} > (select max({{ column }}) from {{ this }}) {% endif %}{% endmacro %}`,
  'models/copy.sql': "{{ config(materialized='incremental') }} select id from {{ ref('loan') }} {{ newer('id') }}",
  'models/archive.sql': `{{ config(materialized='incremental') }} select id from {{ ref('loan') }}
    {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}`,
  'models/schema.yml': JSON.stringify({
    version: 2,
    sources: [
      {
        name: 'raw',
        config: { loaded_at_field: 'cast(due as timestamp)', freshness: { error_after: { count: 1, period: 'hour' } } },
        tables: [{ name: 'loan', columns: [{ name: 'id', data_tests: ['unique'] }] }, { name: 'absent' }],
      },
    ],
    models: [
      {
        name: 'fees',
        description: 'Fees by branch',
        config: { contract: { enforced: true } },
        columns: [
          { name: 'name', data_type: 'text', constraints: [{ type: 'primary_key' }] },
          { name: 'third', data_type: 'numeric(10,2)', constraints: [{ type: 'check', expression: 'third < 5000' }] },
          { name: 'loans', data_type: 'bigint' },
        ],
      },
    ],
  }),
};

onBothWarehouses((open, isPostgres) => {
  test.skipIf(!dbt)('a dbt project is kept current between its builds', async () => {
    const { home, url, sql, values } = await open();
    const underDbt = dbtProject(home, url, PROJECT);
    const ours = folder(project({ shop: { dbt: home.path(), take_over: 'copy', lag: '100ms' } }, { warehouse: url }));
    const run = async () => JSON.parse((await ours.ok('run', '--json')).stdout).steps;
    const rowsOf = async (...names) => {
      const all = [];
      for (const name of names) all.push(await sql(`select * from lib.${name} order by 1`));
      return all;
    };
    const constraints =
      "select constraint_type from information_schema.table_constraints where table_name = 'fees' order by 1";
    await sql(SOURCES);
    await underDbt('build');
    const [built, constrained] = [await rowsOf('fees', 'span', 'copy', 'hooked'), await sql(constraints)];

    const first = await run();
    expect(await rowsOf('fees', 'span', 'copy', 'hooked')).toEqual(built);
    expect(await sql(constraints)).toEqual(constrained);
    expect(first['lib.last_day'].note).toMatch(
      /^left to dbt, since its SQL depends on a query's result; as of 2\d{3}-/,
    );
    expect(first['lib.due_last'].note).toMatch(/^left to dbt, since it is built from lib.last_day/);
    expect(first['raw.loan'].warnings).toEqual([expect.stringContaining('error_after 1 hours')]);
    const { stdout: plan } = await ours.ok('plan');
    for (const reason of ['it is a seed', 'it has a post-hook', 'it is incremental']) expect(plan).toContain(reason);
    if (isPostgres)
      expect(await values("select has_table_privilege('public', 'lib.span', 'select')")).toEqual([[true]]);

    await sql("delete from raw.loan where id = 4; insert into raw.loan values (301, 1, 5, '2020-01-02')");
    const second = await run();
    expect(second['lib.copy'].refresh).toMatchObject({ kind: 'incremental', added: 1, removed: 1 });
    expect(await values('select count(*)::int from lib.archive where id in (4, 301)')).toEqual([[1]]);
    await ours.ok('verify');
    const refreshed = await rowsOf('fees', 'span', 'copy');
    expect(refreshed[0]).not.toEqual(built[0]);
    await underDbt('build');
    expect(await rowsOf('fees', 'span', 'copy')).toEqual(refreshed);

    await sql('update raw.loan set fee = 90000 where id = 1');
    expect((await ours.run('run', '--select', 'tag:money')).stderr).toContain('third < 5000');
    await sql('update raw.loan set fee = 1 where id = 1');

    // A checkout renews a file's time and changes nothing.
    for (const name of Object.keys(PROJECT)) utimesSync(home.path(name), new Date(), new Date());
    const follower = ours.start('run', '--follow');
    await until(() => /done in/.test(follower.output.stderr));
    home.write({ 'models/fees.sql': FEES.replace('count(*)', '-count(*)') });
    expect((await ours.run('plan')).stderr).toMatch(/older than the changes to models.fees.sql\n.*Run dbt build/);
    await underDbt('build', '--select', 'loan', 'fees');
    await sql("insert into raw.loan values (302, 1, 5, '2020-01-02')");
    const east = 'select -count(*)::int from raw.loan where fee > 0 and branch_id = 1';
    await until(async () => {
      expect(await values("select loans::int from lib.fees where name = 'east'")).toEqual(await values(east));
      expect(await values('select days, loans::int from lib.span')).toEqual([[2000, 301]]);
    });
    follower.child.kill('SIGTERM');
    await follower.done;
    await ours.ok('verify');

    await underDbt('compile');
    expect((await ours.run('run')).stderr).toMatch(
      /made by dbt compile, which gives span other SQL.*\n.*Run dbt build/,
    );
  });
});
