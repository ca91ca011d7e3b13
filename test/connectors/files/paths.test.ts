import { renameSync, utimesSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { transformer } from 'rowsmith';
import { describe, expect, test } from 'vitest';
import { readFiles } from '../../../src/connectors/files/read.js';
import { writeRelation } from '../../../src/connectors/files/write.js';
import { parseQuery } from '../../../src/engine/duckdb/parse.js';
import { engine } from '../../../src/engine/duckdb/session.js';
import { query } from '../../../src/engine/frame/query.js';
import { describe as bind, materialize } from '../../../src/engine/frame/relation.js';
import { readRows } from '../../../src/engine/frame/rows.js';
import { withScope } from '../../../src/support/scope.js';
import { folder } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';
import { readAll } from '../../support/read.js';

describe('a file that changes while it is read', () => {
  test.each([
    ['a.csv', 'n\n100\n', 'n\n1.6\n'],
    ['a.csv.gz', gzipSync('n\n100\n'), gzipSync('n\n1.6\n')],
    ['a.jsonl', '{"n":100}\n', '{"n":1.6}\n'],
  ])('%s fails every way of reading it', async (name, before, after) => {
    const place = folder({ [name]: before, [name.replace('a', 'b')]: before });
    // A coarse clock could give both versions the same time.
    utimesSync(place.path(name), 1e9, 1e9);
    await withScope({ directory: place.path() }, async () => {
      const relation = await readFiles('*');
      const total = await query(await parseQuery('select sum(n) from t'), () => relation);
      writeFileSync(place.path(name), after);
      const message = `${name} changed while it was being read`;
      await expect(materialize(total)).rejects.toThrow(message);
      await expect(readRows(relation).next()).rejects.toThrow(message);
      await expect(writeRelation(total, place.path('out.csv'))).rejects.toThrow(message);
      expect(place.has('out.csv')).toBe(false);
    });
  });

  test('so does a Parquet file, and one that changes during the survey', async () => {
    const place = folder({ 'a.csv': 'n\nx\n1\n' });
    await writeRelation(await bind('select 1 n'), place.path('a.parquet'));
    const relation = await readFiles(place.path('a.parquet'));
    await writeRelation(await bind('select 1.6 n'), place.path('a.parquet'));
    await expect(materialize(relation)).rejects.toThrow('changed while');
    const reject = () => writeFileSync(place.path('a.csv'), 'n\nx\n1.6\n');
    await expect(readFiles(place.path('a.csv'), { columns: { n: 'int' }, reject })).rejects.toThrow('changed while');
  });

  test('is read again by a step that may retry', async () => {
    const place = workplace({ 'in.csv': 'n\n5\n', 'next.csv': 'n\n1.6\n' });
    const swap = transformer(async (frame) => {
      await frame.schema();
      if (place.has('next.csv')) renameSync(place.path('next.csv'), place.path('in.csv'));
      return frame;
    });
    await place.run({
      rows: { read: 'in.csv' },
      same: { code: swap, from: 'rows', retry: { attempts: 2, delay: '1ms' } },
      out: { write: 'out.csv', from: 'same' },
    });
    expect(place.read('out.csv')).toBe('n\n1.6\n');
  });
});

test.each([
  ['reports (2024)/a.csv', 'reports (2024)/*.csv'],
  ['reports (2024)/a.csv', '*(2024)/*.csv'],
  ['reports [2024] {a,b}/a.csv', 'reports [2024] {a,b}/*.csv'],
  ['x/report (1).csv', '**/report (*).csv'],
  ['x/b.csv', 'x/@(a|b).csv'],
])('%s is found by %s', async (name, pattern) => {
  expect((await readAll({ [name]: 'n\n1\n' }, {}, pattern)).rows).toEqual([{ n: 1 }]);
});

test.each([
  `read_csv('package.json', header = true)`,
  `read_csv(['package.json'], header = true)`,
  `read_csv($name, header = true)`,
  `/* é */ read_csv(concat('pack', '*') || '.json' /* , */, header = true)`,
])("%s starts at the project's folder, not the working one", async (call) => {
  const place = folder({ 'a [1]/package.json': 'v\nright\n' });
  await withScope({ directory: place.path('a [1]'), vars: { name: 'package.json' } }, async () => {
    const { sql } = await query(await parseQuery(`select * from ${call}`), () => undefined);
    expect(await engine.rows(sql)).toEqual([{ v: 'right' }]);
    place.write({ 'a [1]/package.json': 'v\nanother\n' });
    await expect(engine.rows(sql)).rejects.toThrow('changed while');
  });
});
