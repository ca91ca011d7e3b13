import { expect, test } from 'vitest';
import { buildProgram } from '../../src/cli/program.js';
import { folder, project } from '../support/folder.js';

/** One idea has one spelling in every command and step. */

test('every command that takes a project takes --project', async () => {
  const { commands } = await buildProgram();
  const lacking = commands
    .filter((command) => command.registeredArguments.some((argument) => argument.name() === 'project'))
    .filter((command) => !command.options.some(({ long }) => long === '--project'));
  expect(lacking.map((command) => command.name())).toEqual([]);

  const { ok, run, write } = folder({
    'sub/rowsmith.yaml': 'steps: {a: {sql: select 1 as n}, b: {write: "-", from: a}}',
  });
  write({ 'rowsmith.yaml': 'steps: {other: {sql: select 2 as n}}' });
  expect((await ok('run', '--project', 'sub')).stdout).toBe('{"n":1}\n');
  expect((await ok('run', 'sub')).stdout).toBe('{"n":1}\n');
  expect(await run('run', '.', '--project', 'sub')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('twice'),
  });
});

const models = (b: string) =>
  project({ a: { model: 'select 1 as n', into: 's.a' }, b: { model: b, into: 's.b' } }, { vars: { n: 2 } });

test('test and verify take --select and --exclude, as run does', async () => {
  const { ok, run } = folder({
    ...models('select 2 as n'),
    'tests/all.yaml': 'right: {step: a, given: {}, want: [{n: 1}]}\nwrong: {step: b, given: {}, want: [{n: 3}]}',
  });
  await ok('run');
  expect((await run('test')).code).toBe(1);
  for (const excluded of ['b', 'wrong']) expect((await ok('test', '--exclude', excluded)).stdout).toContain('1 of 1');
  for (const flags of [['a'], ['--select', 'a'], ['--exclude', 'b']])
    expect((await ok('verify', ...flags)).stdout).toBe('s.a: equal to its query\n');
});

test('verify and diff see an environment as run built it', async () => {
  const { ok, run, write } = folder(models('select (1 + 2)::bigint as n'));
  await ok('run');
  expect((await run('verify', '--env', 'dev')).stderr).toContain('dev has no copy to verify');
  write(models('select $n::bigint as n'));
  const dev = ['--env', 'dev', '--var', 'n=3'];
  await ok('run', ...dev);
  expect((await ok('verify', ...dev)).stdout).toMatch(/^\S*dev\S*\.b: equal to its query\n$/);
  await ok('diff', ...dev);
  expect((await run('diff', '--env', 'dev')).stderr).toContain('no current copy');
});

test('load has flags for the time_column, keep_history and lists keys', async () => {
  const { ok, query, write } = folder({
    'day.csv': 'day,n\n2024-01-01,1\n',
    'old.csv': 'id,at\n1,2001-01-01\n',
    'new.csv': 'id,at\n1,2002-01-01\n',
    'books.xml': '<books><book><tag>a</tag></book></books>',
  });
  const interval = '--mode interval --time-column day --var start=2024-01-01 --var end=2024-01-02'.split(' ');
  await ok('load', 'day.csv', '--into', 's.day', ...interval);
  write({ 'day.csv': 'day,n\n2024-01-01,2\n' });
  await ok('load', 'day.csv', '--into', 's.day', ...interval);
  expect(await query('select n from s.day')).toEqual([{ n: 2 }]);

  const history = '--into s.kept --mode history --key id --updated-at at --keep-history 1y'.split(' ');
  for (const file of ['old.csv', 'new.csv']) await ok('load', file, ...history);
  expect(await query('select "at" from s.kept__')).toEqual([{ at: '2002-01-01' }]);

  await ok('load', 'books.xml', '--into', 's.book', '--records', 'book', '--lists', 'tag');
  expect(await query('select tag from s.book')).toEqual([{ tag: ['a'] }]);
});
