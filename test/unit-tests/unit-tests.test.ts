import { expect, test } from 'vitest';
import { kinds } from '../../src/api/step-kinds.js';
import { loadProject } from '../../src/project/load.js';
import { withScope } from '../../src/support/scope.js';
import { runUnitTests } from '../../src/unit-tests/run.js';
import { project } from '../support/folder.js';
import { onBothWarehouses } from '../support/warehouses.js';

const STEPS = {
  loans: { read: 'loans.csv' },
  late: { sql: 'select id, fine, current_date - due as days from loans where due < current_date and branch = $branch' },
  stamped: { code: 'stamp.ts', from: 'late' },
  keep: { load: 'lib.loans', from: 'loans' },
  feed: { http: 'http://127.0.0.1:1/patrons' },
  named: { sql: 'select id + 1 as next, tags from feed' },
  fines: {
    model: 'select branch, sum(fine) as fines, max(current_date - due) as days from lib.loans group by 1 order by 1',
    into: 'report.fines',
  },
};

const TESTS = `
sql_with_a_clock_and_vars:
  step: late
  vars: { branch: west }
  now: 2024-01-11
  given: { loans: [{ id: 1, due: 2024-01-01, branch: west }, { id: 2, due: 2024-01-01, branch: east }] }
  want: [{ id: 1, days: 10, fine: null }]
code_with_a_clock:
  step: stamped
  now: 2024-01-11T09:30
  given: { late: [{ id: 1 }] }
  want: [{ at: '2024-01-11 09:30:00+00' }]
through_a_load:
  step: report.fines
  now: 2024-01-11
  given: { loans: two.csv }
  want: [{ branch: '007', fines: 3.30, days: 10 }]
without_rows: { step: fines, given: { lib.loans: [] }, want: [] }
types_that_no_plan_knows: { step: named, given: { feed: [{ id: 1, tags: { b: 1, a: [2] } }] }, want: [{ next: 2, tags: { a: [2], b: 1 } }] }
another_value: { step: fines, given: { keep: [{ fine: 1.10 }] }, want: [{ fines: 1.101 }] }
another_order:
  step: fines
  ordered: true
  given: { lib.loans: [{ branch: a }, { branch: b }] }
  want: [{ branch: b }, { branch: a }]
a_row_too_many: { step: fines, given: { lib.loans: [{ branch: a }] }, want: [] }
no_source_runs: { step: late, want: [] }
misspelt_table: { step: fines, given: { lib.loan: [] }, want: [] }
misspelt_column: { step: fines, given: { lib.loans: [{ fien: 1 }] }, want: [] }
never_rounded: { step: late, given: { loans: [{ id: 1.5 }] }, want: [] }
nor_with_an_exponent: { step: late, given: { loans: [{ id: 1e-3 }] }, want: [] }
`;

onBothWarehouses((open) => {
  test('unit tests pass, fail with their rows, or say why they cannot run', async () => {
    const { home, url, values } = await open();
    home.write({
      ...project(STEPS, { warehouse: url, vars: { branch: 'east' } }),
      'loans.csv': 'id,branch,due,fine\n9,east,2020-01-01,10.25\n',
      'stamp.ts':
        "import { transformer } from 'rowsmith'; export default transformer((late) => late.mapRows(() => ({ at: new Date() })));",
      'tests/two.csv': 'branch,due,fine\n007,2024-01-01,1.10\n007,2024-01-02,2.2\n',
      'tests/all.yaml': TESTS,
    });
    const run = (select = []) =>
      withScope({}, () => runUnitTests((vars) => loadProject(home.path(), kinds, { vars }), { select }));
    const results = Object.fromEntries(
      (await run()).map(({ name, status, error, missing, unexpected }) => [
        name,
        error ?? (missing ? [missing, unexpected] : status),
      ]),
    );
    expect(results).toEqual({
      sql_with_a_clock_and_vars: 'passed',
      code_with_a_clock: 'passed',
      through_a_load: 'passed',
      without_rows: 'passed',
      types_that_no_plan_knows: 'passed',
      another_value: [[{ fines: '1.101' }], [{ fines: expect.stringMatching(/^1\.10?$/) }]],
      another_order: [
        [
          { '#': '1', branch: 'b' },
          { '#': '2', branch: 'a' },
        ],
        [
          { '#': '1', branch: 'a' },
          { '#': '2', branch: 'b' },
        ],
      ],
      a_row_too_many: [[], [{ branch: 'a', fines: null, days: null }]],
      no_source_runs: expect.stringContaining('given has no rows for loans'),
      misspelt_table: expect.stringMatching(/no rows for lib.loans.*"lib.loan"/s),
      misspelt_column: expect.stringMatching(/no column "fien".*fine/s),
      never_rounded: expect.stringContaining('1.5 does not fit the column id'),
      nor_with_an_exponent: expect.stringContaining('does not fit the column id'),
    });
    expect((await run(['stamped', 'without_rows'])).map(({ name }) => name)).toEqual([
      'code_with_a_clock',
      'without_rows',
    ]);
    expect(
      await values("select table_name from information_schema.tables where table_schema in ('lib', 'report')"),
    ).toEqual([]);
  });
});
