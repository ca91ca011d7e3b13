import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { folder, project, ROOT } from '../../support/folder.js';

const STEP = `
import { writeFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { exporter } from 'rowsmith';
export default exporter<'save'>(async (rows) => {
  const text = inspect(await rows.toRows(), { depth: null }).replace(/ExactNumber \\{ text: ('.*?') \\}/g, 'new ExactNumber($1)').replace(/<Buffer.*?>/g, 'Buffer.of()');
  writeFileSync('seen.ts', \`import { ExactNumber, type Rows } from 'rowsmith'; export const seen: Rows['all'][] = \${text};\`);
});`;

const USES = `
import { transformer } from 'rowsmith';
export const typed = transformer<'save'>((rows) => {
  const joined = rows.select('id', 'price').rename({ price: 'cost' }).join(rows.drop('price'), { on: 'id', how: 'left' });
  // @ts-expect-error: a misspelt column
  rows.select('prise');
  // @ts-expect-error: it was renamed
  joined.select('price');
  // @ts-expect-error: the right side of a left join may be missing
  joined.mapRows((row) => ({ n: row.name.length }));
  // @ts-expect-error: it may be a bigint
  rows.mapRows((row) => ({ n: Math.abs(row.big ?? 0) }));
  return rows.mapRows((row) => ({ n: row.name.length })).select('n');
});
export const untyped = transformer((rows) => rows.join(rows, { on: 'any', how: 'left' }).select('thing'));`;

test('rows match their generated types, and a misspelt column does not compile', async () => {
  const sql = `
    select id, name, price, big, 1.5::double as ratio, 12345678901234567.891 as exact, date '2024-01-01' as day,
      id = 1 as first, '{"a": 1}'::json as doc, 'x'::blob as bytes, 1::integer as small
    from items`;
  const steps = {
    items: { read: 'items.csv' },
    all: { sql, expect: { not_null: 'name' } },
    save: { code: 'save.ts', from: 'all' },
  };
  const { ok, run, write, path } = folder({
    ...project(steps),
    'items.csv': 'id,name,price,big\n1,a,1.50,9007199254740993\n2,b,,\n',
    'save.ts': STEP,
    'uses.ts': USES,
    'tsconfig.json': JSON.stringify({
      extends: './.rowsmith/tsconfig.json',
      compilerOptions: { typeRoots: [join(ROOT, 'node_modules/@types')] },
    }),
  });
  await ok('types');
  await ok('run');
  const compiled = await promisify(execFile)(join(ROOT, 'node_modules/.bin/tsc'), [], { cwd: path() }).catch(
    (error) => error,
  );
  expect([compiled.stdout, compiled.code]).toEqual(['', undefined]);
  await ok('types', '--check');
  write({ 'items.csv': 'id,name,price,big,more\n1,a,1.50,1,x\n' });
  expect((await run('types', '--check')).code).toBe(1);
});
