import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { exporter, Frame, loader, runPipeline, stepKind, transformer, z } from 'rowsmith';
import { runStep } from 'rowsmith/testing';
import { expect, test } from 'vitest';
import { folder, project, ROOT } from '../support/folder.js';

const SAMPLE = `import { stepKind, transformer, z } from 'rowsmith';
  export default stepKind({
    name: 'firstRows',
    options: z.object({ firstRows: z.int().min(1).describe('How many rows to keep.'), orderBy: z.string().default('id') }),
    prepare: ({ firstRows, orderBy }) => transformer((input) => input.sort(orderBy).head(firstRows)),
  });`;
const DATA = { 'a.csv': 'id,name\n3,a\n1,c\n2,b\n' };
const steps = (few) => ({ a: { read: 'a.csv' }, few: { from: 'a', ...few }, out: { write: 'out.csv', from: 'few' } });
const sampling = (few, plugins = ['./sample.ts']) => ({
  ...DATA,
  'sample.ts': SAMPLE,
  ...project(steps(few), { plugins }),
});

test('a kind from a file takes its keys in snake_case, and those of every step', async () => {
  const place = folder(sampling({ first_rows: 2, order_by: 'name', expect: { row_count: 2 } }));
  await runPipeline(place.path());
  expect(place.read('out.csv')).toBe('id,name\n3,a\n2,b\n');
});

test('a kind comes from a package with its own Zod, and the schema command describes it', async () => {
  const place = folder({
    ...sampling({ first_rows: 1 }, ['rowsmith-sample']),
    'node_modules/rowsmith-sample/package.json': '{"type": "module", "exports": "./main.js"}',
    'node_modules/rowsmith-sample/main.js': `import { z } from 'zod';\n${SAMPLE.replace(', z }', ' }')}`,
  });
  symlinkSync(join(ROOT, 'node_modules/zod'), place.path('node_modules/zod'));
  await place.ok('run');
  expect(place.read('out.csv')).toBe('id,name\n1,c\n');
  const kinds = JSON.parse((await place.ok('schema')).stdout).properties.steps.additionalProperties.anyOf;
  expect(kinds.at(-1)).toMatchObject({
    required: ['first_rows'],
    properties: { first_rows: { description: 'How many rows to keep.' }, order_by: {}, retry: {} },
  });
});

test.each([
  [{ first_rows: 0 }, undefined, /rowsmith.yaml:1:\d+: step "few": first_rows: expected number to be >=1/],
  [{ first_rows: 1, order_bi: 'id' }, undefined, /unknown key "order_bi".*order_by/s],
  [{ first_row: 1 }, undefined, /"first_row" is not a kind of step.*first_rows/s],
  [{ first_rows: 1 }, ['./none.ts'], /plugins: there is no file .*none.ts/],
  [{ first_rows: 1 }, ['sample'], /the package sample is not installed/],
  [{ first_rows: 1 }, ['./empty.ts'], /empty.ts exports no step kind/],
  [{ first_rows: 1 }, ['./sample.ts', './sample.ts'], /"firstRows" is already defined/],
])('the mistake in %j with %j is named', async (few, plugins, message) => {
  const place = folder({ ...sampling(few, plugins), 'empty.ts': 'export const a = 1;' });
  const { problems } = await runPipeline(place.path()).catch((error) => error);
  expect(problems.map((problem) => `${problem.message}\n${problem.hint}`)).toEqual([expect.stringMatching(message)]);
});

test.each([
  ['sql', { sql: z.string() }, /is already defined/],
  ['top_n', { top_n: z.int() }, /camelCase/],
  ['top', { count: z.int() }, /an option of its own name/],
  ['top', { top: z.int(), timeout: z.int() }, /timeout, which every step already has/],
  ['top', { top: z.int() }, /returned no step/],
])('the kind %s is refused if it is malformed', async (name, shape, message) => {
  const kind = stepKind({ name, options: z.object(shape), prepare: () => () => [] });
  await expect(runStep({ top: 1 }, [], { plugins: [kind] })).rejects.toThrow(message);
});

test('a kind is given as a value, and a refinement of its options is checked', async () => {
  const range = stepKind({
    name: 'range',
    options: z.object({ range: z.int(), to: z.int() }).refine((it) => it.range <= it.to, 'it ends before it starts'),
    prepare: (options) => loader(() => [{ n: options.range }, { n: options.to }]),
  });
  expect((await runStep({ range: 1, to: 4 }, [], { plugins: [range] })).rows).toEqual([{ n: 1 }, { n: 4 }]);
  await expect(runStep({ range: 5, to: 4 }, [], { plugins: [range] })).rejects.toThrow('it ends before it starts');
});

test("a retry reuses a plugin's step until a file that the plugin imports changes", async () => {
  const place = folder({
    ...sampling({ first_rows: 1 }),
    'extra.ts': 'export const extra = 0;',
    'sample.ts': `import { extra } from './extra.ts';\n${SAMPLE.replace('head(firstRows)', 'head(firstRows + extra)')}`,
    'out.csv/in-the-way': '',
  });
  const fail = (retry) =>
    runPipeline(place.path(), { retry }).then(
      () => undefined,
      (error) => error.run,
    );
  const { id } = await fail(undefined);
  expect((await fail(id)).steps.few).toMatchObject({ status: 'reused', rows: 1 });
  place.write({ 'extra.ts': 'export const extra = 1;' });
  expect((await fail(id)).steps.few).toMatchObject({ status: 'done', rows: 2 });
});

test('a retry notices a change to the data files or the functions of a kind in a definition', async () => {
  const place = folder(DATA);
  const refuse = exporter((_rows) => Promise.reject(new Error('not now')));
  const fail = (prepare, retry) => {
    const options = z.object({ list: z.string() });
    const plugins = [stepKind({ name: 'list', options, files: ({ list }) => [list], prepare })];
    const definition = { plugins, steps: { a: { list: 'a.csv' }, out: { code: refuse, from: 'a' } } };
    return runPipeline(definition, { directory: place.path(), retry }).catch((error) => error.run);
  };
  const whole = ({ list }) => loader(() => Frame.fromFile(list));
  const { id } = await fail(whole, undefined);
  expect((await fail(whole, id)).steps.a).toMatchObject({ status: 'reused', rows: 3 });
  place.write({ 'a.csv': 'id\n1\n2\n' });
  expect((await fail(whole, id)).steps.a).toMatchObject({ status: 'done', rows: 2 });
  const first = ({ list }) => transformer(() => Frame.fromFile(list).head(1));
  expect((await fail(first, id)).steps.a).toMatchObject({ status: 'done', rows: 1 });
});
