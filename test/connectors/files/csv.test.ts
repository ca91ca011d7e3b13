import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import iconv from 'iconv-lite';
import { describe, expect, test } from 'vitest';
import { readFiles } from '../../../src/connectors/files/read.js';
import { engine } from '../../../src/engine/duckdb/session.js';
import { folder } from '../../support/folder.js';
import { runs, SEED } from '../../support/random.js';
import { readAll, readCsv } from '../../support/read.js';

const column = (values: string[], delimiter = ',') =>
  `id${delimiter}v\n${values.map((value, index) => `${index}${delimiter}${value}\n`).join('')}`;

describe('types', () => {
  test.each([
    [['1', '-2', ''], 'BIGINT', [1, -2, null]],
    [['1', '2.75'], 'DECIMAL(18,2)', [1, 2.75]],
    [['1.5e-05', '2'], 'DECIMAL(18,6)', [0.000015, 2]],
    [['1.5e300', '0.1'], 'DOUBLE', [1.5e300, 0.1]],
    [['"1,234.50"', '7'], 'DECIMAL(18,2)', [1234.5, 7]],
    [[' 1', '2 '], 'BIGINT', [1, 2]],
    [['"1"', '""'], 'BIGINT', [1, null]],
    [['TRUE', 'false'], 'BOOLEAN', [true, false]],
    [['2024-02-29'], 'DATE', ['2024-02-29']],
    [['25/12/2024', '1/2/2024'], 'DATE', ['2024-12-25', '2024-02-01']],
    [['12/25/2024 1:05 PM', '1/2/2024'], 'TIMESTAMP', ['2024-12-25T13:05:00', '2024-01-02T00:00:00']],
    [['3-MAY-2024', '25-December-2024'], 'DATE', ['2024-05-03', '2024-12-25']],
    [['2024-01-02 03:04:05.000001-05:00'], 'TIMESTAMP WITH TIME ZONE', ['2024-01-02T08:04:05.000001Z']],
  ])('%j is %s', async (values, type, expected) => {
    const { rows, types, warnings } = await readCsv(column(values));
    expect([types.v, rows.map((row) => row.v), warnings]).toEqual([type, expected, '']);
  });

  test.each([
    [['007', '1']],
    [['+15551234']],
    [['03-04-05']],
    [['NO', 'NULL', 'NA']],
    [['0x1F', '1_000']],
    [['2310009E13']],
    [['2023-02-29']],
    [['2024-01-02T03:04:05.123456789Z']],
    [['2024-01-02T03:04:05Z', '2024-01-02T03:04:05']],
  ])('%j stays as typed', async (values) => {
    expect((await readCsv(column(values))).rows.map((row) => row.v)).toEqual(values);
  });

  test.each([
    ['01/02/2024', ',', 'date_format', { dateFormat: 'MM/DD/YYYY' }, '2024-01-02'],
    ['1.234', ';', 'decimal', { decimal: ',' }, 1234],
    ['1,234', ';', 'decimal', { decimal: ',' }, 1.234],
    ['"1,2"', ',', 'decimal', { decimal: ',' }, 1.2],
  ])('%s is text until an option settles it', async (value, delimiter, option, options, expected) => {
    const unsettled = await readCsv(column([value], delimiter));
    expect([unsettled.types.v, unsettled.warnings]).toEqual(['VARCHAR', expect.stringContaining(option)]);
    expect((await readCsv(column([value], delimiter), options)).rows[0].v).toBe(expected);
  });

  test('a later cast gets the value, not its spelling in the file', async () => {
    const path = folder({ 'in.csv': 'a,b\n007,1.5\n8,2.25\n' }).path('in.csv');
    const { sql } = await readFiles(path, { columns: { a: 'bigint' } });
    const [first] = await engine.rows(`select cast(a as text) as a, cast(b as text) as b from (${sql})`);
    expect(first).toEqual({ a: '7', b: '1.50' });
  });

  test('long numbers keep every digit, or become text with a warning', async () => {
    expect((await readCsv(column(['9223372036854775808', '1']))).lines[0]).toContain(':9223372036854775808}');
    const { rows, warnings } = await readCsv(column([`1${'2'.repeat(45)}`]));
    expect([rows[0].v, warnings]).toEqual([`1${'2'.repeat(45)}`, expect.stringContaining('digits')]);
  });

  test('a totals row is pointed out; spaces after delimiters and in thousands are understood', async () => {
    expect((await readCsv(column(['1', '2', '3', 'Total']))).warnings).toContain('it holds "Total"');
    expect((await readCsv('a; b\n1\u00a0234,50; x\n')).rows).toEqual([{ a: 1234.5, b: 'x' }]);
  });

  test.each(['$5', '5%', '(5)', '5-', '５'])('%s is kept as text, with a warning', async (value) => {
    const { rows, warnings } = await readCsv(column(['1', value]));
    expect(rows.map((row) => row.v)).toEqual(['1', value]);
    expect(warnings).toContain(`it holds "${value}"`);
    expect(warnings.includes('declare it text')).toBe(/[$€£%]/.test(value));
  });

  test("a typeset minus is a minus, and a declared number may have an accountant's sign", async () => {
    const values = async (texts, options) => (await readCsv(column(texts), options)).rows.map((row) => row.v);
    expect(await values(['1', '−5', '-6'])).toEqual([1, -5, -6]);
    expect(await values(['(5)', '6-', '−7', '8', '-9'], { columns: { v: 'integer' } })).toEqual([-5, -6, -7, 8, -9]);
    await expect(values(['(5'], { columns: { v: 'integer' } })).rejects.toThrow('(5');
  });

  test('a closing Ctrl-Z is not a row', async () => {
    expect((await readCsv('a,b\r\n1,2\r\n\x1a')).rows).toEqual([{ a: 1, b: 2 }]);
    expect((await readCsv('a,b\r\n1,2\r\n\x1a\r\n')).rows).toEqual([{ a: 1, b: 2 }]);
  });

  test('null, empty text and the word NULL differ', async () => {
    expect((await readCsv('a,b,c\n,"",NULL\n')).rows).toEqual([{ a: null, b: '', c: 'NULL' }]);
  });

  test('a value decides the type wherever it stands', async () => {
    const value = fc.constantFrom(
      '1',
      '12345678901234567890',
      '9223372036854775807',
      '9223372036854775808',
      '1.25',
      '0.1234567890123456789012',
      '007',
      '',
      '""',
      '1.5e+200',
      '2024-02-30',
      '2024-02-03',
      '13/01/2024',
      '01/13/2024',
      '01/02/2024',
      'true',
    );
    await fc.assert(
      fc.asyncProperty(value, value, async (common, rare) => {
        const many = Array(300).fill(common);
        const [first, last] = [await readCsv(column([rare, ...many])), await readCsv(column([...many, rare]))];
        expect(last.types).toEqual(first.types);
        expect(last.lines.at(-1).replace(/\d+/, '0')).toBe(first.lines[0]);
      }),
      runs(60),
    );
  });
});

describe('files as people save them', () => {
  const clean = 'name,qty\nZoë Müller für Größe,1\n"a ""b"", c",2\n';
  const expected = [
    { name: 'Zoë Müller für Größe', qty: 1 },
    { name: 'a "b", c', qty: 2 },
  ];
  test.each([
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['CR', clean.replaceAll('\n', '\r')],
    ['mixed line ends', clean.replace('\n', '\r\n')],
    ['no last line end', clean.trimEnd()],
    ['a byte order mark', `\uFEFF${clean}`],
    ['UTF-16', iconv.encode(clean, 'utf-16')],
    ['Windows-1252', iconv.encode(clean, 'windows-1252')],
    ['gzip', gzipSync(clean)],
    ['tabs', clean.replace(/,(?=\S)/g, '\t')],
    ['a sep= line', `sep=;\n${clean.replace(/,(?=\S)/g, ';')}`],
    ['a title and empty rows', `Stock list,\n,\n\n${clean},\n\n`],
    ['trailing delimiters', clean.replaceAll('\n', ',,\n')],
    ['spaces around headers', clean.replace('name,qty', ' name , qty')],
  ])('%s', async (_, content) => {
    expect((await readCsv(content)).rows).toEqual(expected);
  });

  test('any text survives, across chunk boundaries too', async () => {
    const cell = fc
      .string({ unit: fc.constantFrom('a', 'é', '😀', '"', ',', ';', '\n', '\r', ' ', '#', '\\') })
      .map((text) => `x${text}`);
    const rows = fc.sample(fc.record({ a: cell, b: cell }), { seed: SEED, numRuns: 60_000 });
    const quote = (text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
    for (const end of ['\n', '\r\n']) {
      const read = await readCsv(`a,b${end}${rows.map(({ a, b }) => `${quote(a)},${quote(b)}${end}`).join('')}`);
      expect(read.lines.length).toBe(rows.length);
      expect(read.rows.findIndex((row, index) => row.a !== rows[index].a || row.b !== rows[index].b)).toBe(-1);
    }
  });

  test('headers that repeat, differ by case or are numbers all become columns', async () => {
    const { rows } = await readCsv('id,ID,id,2024,\n1,2,3,4,5\n');
    expect(rows).toEqual([{ id: 1, ID_384397: 2, id_2: 3, 2024: 4, column_5: 5 }]);
  });

  test('a file without a header', async () => {
    expect((await readCsv('1,a\n2,b\n', { header: ['n', 's'] })).rows).toEqual([
      { n: 1, s: 'a' },
      { n: 2, s: 'b' },
    ]);
    expect((await readCsv('1,a\n', { header: false })).rows).toEqual([{ column_1: 1, column_2: 'a' }]);
  });

  test('a glob joins files by column name, and takes names and folders literally', async () => {
    const files = { 'id=9/a[1].csv': 'id,x\n1,5\n', 'id=9/a1.csv': 'X;ID;y\n007;2;b\n', 'id=9/empty.csv': '' };
    expect((await readAll(files, {}, 'id=9/a[1].csv')).rows).toEqual([{ id: 1, x: 5 }]);
    expect((await readAll(files, {}, '*/*.csv')).rows).toEqual([
      { id: 1, x: '5', y: null },
      { id: 2, x: '007', y: 'b' },
    ]);
  });

  test('a 3 MB line', async () => {
    expect((await readCsv(`a,b\n1,${'x'.repeat(3e6)}\n`)).rows[0].b).toHaveLength(3e6);
  });
});

describe('records that cannot be used', () => {
  test.each([
    ['a,b\n"x\ny",1\n2\n', /in\.csv:4: the row has 1 cell/],
    ['a,b\n1,2\n3,"open\n4,5\n', /in\.csv:3: a quote is never closed/],
    ['a,b;c\n1,2;3\n', /delimiter could be/],
  ])('%j is refused', async (text, message) => {
    await expect(readCsv(text)).rejects.toThrow(message);
  });

  test('a file of one column loses no row that holds only white space', async () => {
    const { rows } = await readCsv('note\na\n" "\n"\n"\n \nb\n');
    expect(rows.map(({ note }) => note)).toEqual(['a', ' ', '\n', null, 'b']);
  });

  test('bytes that stop being UTF-8 late are refused, not replaced', async () => {
    const late = Buffer.concat([
      Buffer.from(column(Array(200_000).fill('plain'))),
      Buffer.from('1,caf\xe9\n', 'latin1'),
    ]);
    await expect(readCsv(late)).rejects.toMatchObject({ hint: expect.stringContaining('encoding') });
  });

  test.each([
    ['integer', '1.5'],
    ['integer', '2147483648'],
    ['decimal(4,2)', '1.235'],
    ['decimal(4,2)', '100'],
    ['double', '0.12345678901234567891'],
  ])('%s refuses %s, however many values fit before it', async (type, value) => {
    const fitting = type === 'integer' ? ['2147483647', '1.0'] : ['99.99', '1.500'];
    const text = column([...Array(100).fill(fitting).flat(), value]);
    await expect(readCsv(text, { columns: { v: type } })).rejects.toThrow(
      `in.csv:202: column "v": "${value}" does not fit`,
    );
  });

  test('a declared type reads what would otherwise be text, and keeps text as text', async () => {
    const { rows } = await readCsv('n,t,b,at\n007,1.10,yes,2024-01-02 03:04\n', {
      columns: { n: 'integer', t: 'text', b: 'boolean', at: 'timestamptz' },
    });
    expect(rows).toEqual([{ n: 7, t: '1.10', b: true, at: '2024-01-02T03:04:00Z' }]);
    await expect(readCsv('d\n2024-01-02 03:04\n', { columns: { d: 'date' } })).rejects.toThrow('does not fit date');
    await expect(readCsv('d\n01/02/2024\n', { columns: { d: 'date' } })).rejects.toThrow('date_format');
  });

  test('a rejected record is set aside whole, and has no say in the types', async () => {
    const rejects = [];
    const { rows, types } = await readCsv('n,q\n1,2\nx,"te\nxt"\n3,4,5\n6,7\n', {
      columns: { n: 'int' },
      reject: (reject) => rejects.push(reject),
    });
    expect([rows, types.q]).toEqual([
      [
        { n: 1, q: 2 },
        { n: 6, q: 7 },
      ],
      'BIGINT',
    ]);
    expect(rejects).toMatchObject([
      { line: 3, column: 'n', record: 'x,"te\nxt"' },
      { line: 5, record: '3,4,5' },
    ]);
  });
});

test('a declared date takes midnight, and no other time', async () => {
  const options = { columns: { day: 'date' } };
  const { rows } = await readCsv('day\n2024-01-02 00:00:00\n2024-01-03T00:00:00.000+00:00\n2024-01-04\n', options);
  expect(rows.map(({ day }) => day)).toEqual(['2024-01-02', '2024-01-03', '2024-01-04']);
  await expect(readCsv('day\n2024-01-02T00:00:00+02:00\n', options)).rejects.toThrow('does not fit date');
});
