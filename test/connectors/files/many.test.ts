import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { readAll, readCsv } from '../../support/read.js';

const numbered = (extension, make) =>
  Object.fromEntries(Array.from({ length: 40 }, (_, index) => [`${index}.${extension}`, make(index)]));
const ids = Array.from({ length: 40 }, (_, index) => index);

describe('many small files keep their order, whatever each one needs', () => {
  const csv = (id) =>
    ({
      3: 'id,v\n3,é',
      4: '\uFEFFid,v\n4,é\n',
      5: 'id,v\r\n5,é\r\n',
      6: 'v;id\né;6\n',
      7: gzipSync('id,v\n7,é\n'),
      8: 'id,v\n\n8, "é"\n',
      9: Buffer.from('\uFEFFid,v\n9,é\n', 'utf16le'),
      10: `id,v\n10,é${'\n'.repeat(300_000)}`,
      11: 'id,v\r11,é\r',
    })[id] ?? `id,v\n${id},é\n`;
  const json = (id) =>
    ({
      3: '{"id":3,"v":"é"}',
      4: '\uFEFF{"id":4,"v":"é"}\n',
      5: '[\r\n {\r\n  "id": 5,\r\n  "v": "é"\r\n }\r\n]',
      7: gzipSync('{"id":7,"v":"é"}\n'),
      10: `{"id":10,"v":"é"}${'\n'.repeat(300_000)}`,
    })[id] ?? `{"v":"é","id":${id}}\n`;

  test.each([
    ['csv', csv],
    ['json', json],
  ])('%s', async (extension, make) => {
    const files = { ...numbered(extension, make), [`41.${extension}`]: extension === 'csv' ? 'id,v' : '[]' };
    expect((await readAll(files)).rows).toEqual(ids.map((id) => ({ id, v: 'é' })));
    const { rows } = await readAll(files, { fileColumn: 'file' });
    expect(rows.map(({ id, file }) => [id, file.split('/').at(-1)])).toEqual(
      ids.map((id) => [id, `${id}.${extension}`]),
    );
  });
});

test.each([
  ['csv', (id) => (id === 30 ? 'id,v\n30,1\n1,2,3\n' : `id,v\n${id},1\n`), '30.csv:3'],
  ['json', (id) => (id === 30 ? '[\n{"id":30},\n{"id":}]' : `{"id":${id}}`), '30.json:3'],
])('a bad record among many %s files names its own file and line', async (extension, make, place) => {
  const rejects = [];
  const { rows } = await readAll(numbered(extension, make), { reject: (reject) => rejects.push(reject) });
  expect(rows.map(({ id }) => id)).toEqual(ids);
  expect(rejects.map(({ file, line }) => `${file}:${line}`)).toEqual([expect.stringContaining(place)]);
});

test('files whose headers take turns keep their order', async () => {
  const rowsOf = (file) => Array.from({ length: file % 5 === 0 ? 0 : file * 3 }, (_, row) => file * 1000 - row);
  const files = numbered('csv', (file) =>
    [file % 2 ? 'id' : 'id,v', ...rowsOf(file).map((id) => (file % 2 ? id : `${id},x`))].join('\n'),
  );
  const wanted = ids.flatMap((file) =>
    rowsOf(file).map((id) => ({ id, v: file % 2 ? null : 'x', file: `${file}.csv` })),
  );
  expect((await readAll(files, { fileColumn: 'file' })).rows).toEqual(wanted);
  expect((await readAll(files)).rows).toEqual(wanted.map(({ id, v }) => ({ id, v })));
});

test('a key named file_index does not disturb the file column', async () => {
  const { rows } = await readAll({ 'a.jsonl': '{"file_index":1}', 'b.jsonl': '{"file_index":0}' }, { fileColumn: 'f' });
  expect(rows.map((row) => [row.file_index, row.f.slice(-7)])).toEqual([
    [1, 'a.jsonl'],
    [0, 'b.jsonl'],
  ]);
});

test('of columns that differ only by case, a later file fills the one that it spells', async () => {
  const { rows } = await readAll({ 'a.csv': 'id,key,KEY\n1,a,b\n', 'b.csv': 'id,KEY\n2,c\n' });
  expect(rows.map(Object.values)).toEqual([
    [1, 'a', 'b'],
    [2, null, 'c'],
  ]);
});

test('a table past the limit of columns is refused', async () => {
  const header = Array.from({ length: 10_001 }, (_, index) => `c${index}`);
  await expect(readCsv(`${header}\n`)).rejects.toThrow('the limit of 10,000 columns');
});

// The larger one is also surveyed by two threads.
test.each([
  [2500, '\r\n', '\uFEFF'],
  [9000, '\n', ''],
])('%i long cells whose lines look like records are read whole and in order', async (count, lineEnd, mark) => {
  const wanted = Array.from({ length: count }, (_, id) => ({ id, v: `7,é${lineEnd}`.repeat(800 + (id % 7)) }));
  const text = `${mark}id,v${lineEnd}${wanted.map(({ id, v }) => `${id},"${v}"`).join(lineEnd)}`;
  const { rows } = await readCsv(text, { fileColumn: 'file' });
  expect(rows.length).toBe(count);
  expect(rows.find(({ id, v, file }, at) => id !== at || v !== wanted[at].v || file !== 'in.csv')).toBeUndefined();
});

test.each(['\n', '\r\n', '\r'])(
  'more cells with line breaks than a row group has are cut between rows (%j)',
  async (lineEnd) => {
    const cell = (id) => `${id},"say ""${id}""${lineEnd}`.repeat(id % 4);
    const rows = Array.from({ length: 260_000 }, (_, id) => `${id},"${cell(id).replaceAll('"', '""')}"${lineEnd}`);
    const { rows: read } = await readCsv(`id,v${lineEnd}${rows.join('')}`);
    expect(read.length).toBe(rows.length);
    expect(read.find(({ id, v }, at) => id !== at || v !== cell(at))).toBeUndefined();
  },
);

describe('a file whose values can be read in two ways', () => {
  const file = (value, last = value) => `k;v\n${`a;${value}\n`.repeat(40_000)}a;${last}\n`;

  test.each([
    ['02/03/2024', '25/01/2024', '2024-03-02', { dateFormat: '%d/%m/%Y' }, 'date_format: "%d/%m/%Y"'],
    ['1.250', '1,5', 1250, { decimal: ',' }, 'decimal: ","'],
  ])(
    'takes the format of %s only from another of its series, and says so',
    async (open, plain, value, option, setting) => {
      for (const [borrower, lender] of ['12', '21']) {
        const files = { [`${borrower}.csv`]: file(open), [`${lender}.csv`]: file(open, plain) };
        const { rows, warnings } = await readAll(files);
        expect(rows[0].v).toBe(value);
        expect(warnings).toMatch(new RegExp(`${borrower}.csv can be read .* as in .*${lender}.csv; set ${setting}`));
        expect((await readAll(files, option)).warnings).toBe('');
      }
      const apart = { 'us.csv': `k;v\na;${open}\n`, 'uk.csv': `k;v\na;${plain}\n` };
      await expect(readAll(apart)).rejects.toThrow(/us.csv can be read in more than one way/);
      expect((await readAll(apart, option)).rows[1].v).toBe(value);
      const settled = { 'a.csv': file(open, plain), 'b.csv': `k;v\na;${plain}\n`, 'c.csv': 'k;v\na;\n' };
      expect((await readAll(settled)).warnings).toBe('');
    },
  );
});

test('a glob passes over the lock file of an open workbook, unless it names it', async () => {
  const files = { 'a.csv': 'n\n1\n', '~$a.csv': 'n\n2\n' };
  expect((await readAll(files, {}, '*.csv')).rows).toEqual([{ n: 1 }]);
  expect((await readAll(files, {}, '~$*.csv')).rows).toEqual([{ n: 2 }]);
});
