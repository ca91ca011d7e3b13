import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { kinds } from '../../src/api/step-kinds.js';
import { loadProject } from '../../src/project/load.js';
import { splitIntoTasks } from '../../src/run/graph/split-into-tasks.js';
import { folder, ROOT } from '../support/folder.js';

const load = (yaml: string, files = {}) => loadProject(folder({ 'rowsmith.yaml': yaml, ...files }).path(), kinds);
const mistakes = (yaml: string, files = {}) =>
  load(yaml, files).then(
    () => [],
    (error) => error.problems.map(({ message, hint }) => `${message.replace(/^\S*\//, '')}${hint ? ` (${hint})` : ''}`),
  );

describe('mistakes', () => {
  test('are all reported at once, with line and column', async () => {
    const yaml = `steps:
  patrons:
    read: p.csv
    columns: {joined: daet}
  active:
    sql: |
      select *
      from patron
  keep:
    load: s.t
    from: activ
    primary_key: [id]
`;
    expect(await mistakes(yaml)).toEqual([
      'rowsmith.yaml:4:23: step "patrons": columns.joined: "daet" is not a type (Did you mean "date"?)',
      'rowsmith.yaml:8:12: step "active": there is no other step "patron" (Did you mean "patrons"? A warehouse table is named schema.table.)',
      'rowsmith.yaml:11:11: step "keep": there is no step "activ" (Did you mean "active"?)',
      'rowsmith.yaml:12:5: step "keep": unknown key "primary_key" (Here that is key.)',
    ]);
  });

  test('a key that is written twice is named', async () => {
    expect(await mistakes('steps:\n  a: { sql: select 1 }\nsteps:\n  b: { sql: select 2 }\n')).toEqual([
      expect.stringContaining('rowsmith.yaml:3:1: the key "steps" is written twice (Keep one'),
    ]);
  });

  test.each([
    ['a: {reed: x.csv}', 'Did you mean "read"?'],
    ['a: {read: x.csv, write: y.csv}', 'both read and write'],
    ['a: {read: x.csv, retry: {delay: soon}}', 'expected a duration'],
    ['a: {read: x.csv, expect: {notnull: [a]}}', 'Did you mean "not_null"?'],
    ['a: {read: x.csv, depends_on: b}', 'after'],
    ['a: {load: s.t}', 'it takes 1 input, but from lists 0'],
    ['a: {sql: from b}, b: {sql: from a}', 'a needs b needs a'],
    ['a: {sql: select $nope}', 'there is no var "nope"'],
    ['a: {sql: "select \'${HOME}\'"}', 'would be pasted into SQL'],
    ['a: {read: "${ROWSMITH_NOT_SET}"}', 'ROWSMITH_NOT_SET is not set'],
    ['a: {sql: q.sql}', 'q.sql:2:6: syntax error'],
    ['a: {sql: select 1}, b: {write: o.csv, from: a}, c: {load: s.t, from: b}', '"b" gives no rows'],
    ['a: {sql: select 1}, b: {code: two.ts, from: a}', 'it takes 2 inputs, but from lists 1'],
    ['a: {changes: a.jsonl}, b: {load: "*", from: a}, c: {write: o.csv, from: b.t}', 'loads into several schemas'],
    ['a: {code: nope.ts}', 'there is no file'],
  ])('%s', async (steps, message) => {
    const files = {
      'q.sql': 'select 1\nfrom from',
      'two.ts': `import { transformer } from 'rowsmith'; export default transformer((a, b) => a.concat(b));`,
    };
    expect(await mistakes(`steps: {${steps}}`, files)).toEqual([expect.stringContaining(message)]);
  });
});

test.each([
  ['steps:\n\ta: {sql: select 1}', 'Indent with spaces'],
  ['steps:\n  a:\n    read: *.csv', 'starts with * in quotes'],
  ['steps:\n  a:\n    read: "C:\\data\\in.csv"', 'in single quotes'],
  ['steps:\n  a:\n    read: !env FILE', 'takes ! for a tag'],
  ['steps:\n  a: {read: ${FILE}}', 'put "${NAME}" in quotes'],
  ['steps:\n  a:\n    sql: select {x: 1}', 'a colon and a space'],
])('the slip in %j is named', async (yaml, hint) => expect((await mistakes(yaml)).join()).toContain(hint));

test('a .env is read as editors save it', async () => {
  const names = ['A', 'B', 'C'].map((letter) => `ROWSMITH_SAVED_${letter}`);
  const env = `\uFEFF${names[0]}=1\r\n\r\n# a note\r\n  ${names[1]} = two words\r\nexport ${names[2]}='a#b'\r\n`;
  const yaml = `vars:\n${names.map((name, at) => `  v${at}: \${${name}}\n`).join('')}steps: {s: {sql: select 1}}`;
  expect((await load(yaml, { '.env': env })).vars).toEqual({ v0: '1', v1: 'two words', v2: 'a#b' });
});

test('vars come from the environment and .env, and numbers stay as typed', async () => {
  const yaml =
    'vars:\n  a: ${ROWSMITH_TEST_A}\n  b: ${ROWSMITH_NOT_SET:-b}\n  zip: 007\n  n: 5\nsteps: {s: {sql: select 1}}';
  expect((await load(yaml, { '.env': 'ROWSMITH_TEST_A="x: y"' })).vars).toEqual({
    a: 'x: y',
    b: 'b',
    zip: '007',
    n: 5,
  });
});

test("the editor's schema has the YAML keys", () => {
  const schema = JSON.parse(readFileSync(`${ROOT}/dist/schema.json`, 'utf8'));
  const read = schema.properties.steps.additionalProperties.anyOf.find(({ required }) => required.includes('read'));
  expect(read.additionalProperties).toBe(false);
  expect(read.properties).toHaveProperty('header_row');
  expect(read.properties).toHaveProperty('expect.properties.not_null');
});

describe('planning', () => {
  const yaml = `steps:
    raw: {read: x.csv}
    stg_a: {sql: from raw}
    stg_b: {sql: from stg_a, tags: daily}
    keep: {load: s.t, from: stg_b}
    out: {write: o.csv, from: stg_b}
    report: {sql: from s.t}
    send: {write: r.csv, from: report, tags: daily}`;
  const plan = async (selection = {}) =>
    splitIntoTasks(await load(yaml), selection).map(
      ({ steps, needs }) => `${steps.join('+')}${needs.length ? `<${needs}` : ''}`,
    );

  test('a chain is one task, and a reader of a table waits for its load', async () => {
    expect(await plan()).toEqual(['raw+stg_a+stg_b', 'keep<stg_b', 'out<stg_b', 'report+send<keep']);
  });

  test.each([
    [{ select: ['send'] }, ['report+send']],
    [{ select: ['+send'] }, ['raw+stg_a+stg_b+keep', 'report+send<keep']],
    [{ select: ['stg_*'] }, ['raw+stg_a+stg_b']],
    [{ select: ['keep+1'] }, ['raw+stg_a+stg_b+keep', 'report<keep']],
    [{ select: ['tag:daily,keep+'] }, ['report+send']],
    [{ exclude: ['keep+'] }, ['raw+stg_a+stg_b+out']],
  ])('%j', async (selection, tasks) => {
    expect(await plan(selection)).toEqual(tasks);
  });

  test('a selector that matches nothing, or cuts off needed rows, is refused', async () => {
    await expect(plan({ select: ['kep'] })).rejects.toMatchObject({ exitCode: 2, hint: 'Did you mean "keep"?' });
    await expect(plan({ exclude: ['raw'] })).rejects.toThrow('needs its rows');
  });
});

test('--var keeps the type of a number or a boolean', async () => {
  const place = folder({
    'rowsmith.yaml': 'vars: {n: 5, b: false, code: 1}\nsteps: {a: {sql: "select $n + 1 n, $b b, $code code"}}',
  });
  const { stdout } = await place.ok('show', 'a', '--json', '--var', 'n=7', '--var', 'b=true', '--var', 'code=007');
  expect(stdout).toBe('{"n":8,"b":true,"code":"007"}\n');
});
