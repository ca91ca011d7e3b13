import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { writeRelation } from '../../../src/connectors/files/write.js';
import { describe as bind } from '../../../src/engine/frame/relation.js';
import { folder } from '../../support/folder.js';
import { runs } from '../../support/random.js';
import { readAll, readJsonl } from '../../support/read.js';
import { zip } from '../../support/zip.js';

describe('JSON', () => {
  const many = '{"a":1,"n":{"x":1}}\n'.repeat(500);

  test.each([
    ['{"a":1.5}', 'DECIMAL(18,1)', '"a":1.5,'],
    ['{"a":"007"}', 'VARCHAR', '"a":"007",'],
    ['{"a":12345678901234567890.123}', 'DECIMAL(38,3)', '"a":12345678901234567890.123,'],
    ['{"a":[1]}', 'JSON', '"a":[1],'],
    ['{"n":{"x":0.12345678901234567891,"s":"1e5"}}', 'BIGINT', '"n":{"x":0.12345678901234567891,"s":"1e5"}'],
    ['{"late":true}', 'BIGINT', '"late":true'],
  ])('%s in the last row is exact', async (last, type, json) => {
    const { lines, types } = await readJsonl(many + last);
    expect([types.a, lines.at(-1)]).toEqual([type, expect.stringContaining(json)]);
  });

  test('any documents come back as they went in', async () => {
    const value = fc.jsonValue({ maxDepth: 3, stringUnit: 'grapheme' });
    await fc.assert(
      fc.asyncProperty(fc.array(value, { minLength: 1, maxLength: 8 }), async (values) => {
        const lines = Array(12)
          .fill(values)
          .flat()
          .map((item) => JSON.stringify({ v: [item] }));
        expect((await readJsonl(lines.join('\n'))).rows).toEqual(lines.map((line) => JSON.parse(line)));
      }),
      runs(60),
    );
  });

  test('keys that collide get distinct columns, whatever their order', async () => {
    const [one, other] = [
      await readJsonl('{"id":1,"ID":2,"":3,"a\\u0000b":4,"a/b":5}'),
      await readJsonl('{"a/b":5,"a\\u0000b":4,"":3,"ID":2,"id":1}'),
    ];
    expect(one.rows).toEqual([{ id: 1, ID_384397: 2, _: 3, a_b: 4, 'a/b': 5 }]);
    expect(other.rows).toEqual(one.rows);
  });

  test.each([
    ['an array', '[{"a":"],\\"{"},\n {"a":"y"}]'],
    ['indented objects', '{\r\n  "a": "],\\"{"\r\n}\r\n{\r\n  "a": "y"\r\n}\r\n'],
    ['lines with a byte order mark and blanks', '\uFEFF{"a":"],\\"{"}\n\n{"a":"y"}'],
  ])('%s', async (_, text) => {
    expect((await readAll({ 'in.json': text })).rows).toEqual([{ a: '],"{' }, { a: 'y' }]);
  });

  test('a large array is cut into records across chunks', async () => {
    const rows = Array.from({ length: 40_000 }, (_, id) => ({
      id,
      text: `a\\"}]${'é'.repeat(id % 7)}`,
      list: [{ id }],
    }));
    expect((await readAll({ 'in.json': JSON.stringify(rows, null, 1) })).rows).toEqual(rows);
  });

  test.each([
    [`${many}{"a":1,}`, /in\.jsonl:501: not valid JSON/],
    [`${many}{"a":nan}`, /:501: not valid JSON/],
    [`${many}7`, /:501: not a JSON object/],
    ['{"a":"\\ud800"}', /:1: .*surrogate/],
    ['{"a":1,"a":2}', /key/],
    ['[{"a":1},\n{"a":2},\n{"a":}]', /:3: not valid JSON/],
    ['[{"a":1},\n{"a":2}', /ends before/],
    [`{"a":${'['.repeat(200)}${']'.repeat(200)}}`, /:1: .*100 levels/],
    [Array.from({ length: 10_100 }, (_, index) => `{"k${index}":1}`).join('\n'), /:10001: .*10000 distinct keys/],
  ])('bad input %# is refused', async (text, message) => {
    await expect(readJsonl(text)).rejects.toThrow(message);
  });

  test('declared types and rejects work as for CSV', async () => {
    const rejects = [];
    const text = `${'{"n":"5","d":"2024-01-02"}\n'.repeat(50)}{"n":1.5}\n{oops\n{"n":6,"d":null}\n`;
    const { rows } = await readJsonl(text, {
      columns: { n: 'integer', d: 'date' },
      reject: (reject) => rejects.push(reject),
    });
    expect(rows.slice(-2)).toEqual([
      { n: 5, d: '2024-01-02' },
      { n: 6, d: null },
    ]);
    expect(rejects).toMatchObject([
      { line: 51, column: 'n', record: '{"n":1.5}' },
      { line: 52, record: '{oops' },
    ]);
  });
});

describe('xlsx', () => {
  const XMLNS = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"';
  const text = (ref, value) => `<c r="${ref}" t="inlineStr"><is><t>${value}</t></is></c>`;
  const sheet = (...rows) =>
    `<worksheet ${XMLNS}><sheetData>${rows.map((cells, index) => `<row r="${index + 1}">${cells}</row>`).join('')}</sheetData></worksheet>`;
  const relation = (id, type, target) =>
    `<Relationship Id="${id}" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/${type}" Target="${target}"/>`;
  const parts = {
    'xl/workbook.xml': `<workbook ${XMLNS} xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"><sheets><sheet name="Sales" sheetId="1" r:id="a"/><sheet name="Notes" sheetId="2" r:id="b"/></sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': `<Relationships>${relation('a', 'worksheet', 'worksheets/sheet1.xml')}${relation('b', 'worksheet', 'worksheets/sheet2.xml')}${relation('s', 'styles', 'styles.xml')}</Relationships>`,
    'xl/styles.xml': `<styleSheet ${XMLNS}><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>`,
    'xl/worksheets/sheet1.xml': sheet(
      text('A1', 'March'),
      text('A2', 'code') + text('B2', 'price') + text('C2', 'sold'),
      `${text('A3', '007')}<c r="B3"><v>1.1000000000000001</v></c><c r="C3" s="1"><v>45651</v></c>`,
    ),
    'xl/worksheets/sheet2.xml': sheet(text('A1', 'note'), text('A2', 'hello')),
  };
  const workbook = (xmls) => ({ 'in.xlsx': zip(xmls) });
  const files = workbook(parts);

  test('a sheet follows the rules for CSV, and other sheets are pointed out', async () => {
    const { rows, warnings } = await readAll(files);
    expect(rows).toEqual([{ code: '007', price: 1.1, sold: '2024-12-25' }]);
    expect(warnings).toContain('Sales, Notes');
    expect((await readAll(files, { sheet: 'Notes' })).rows).toEqual([{ note: 'hello' }]);
    await expect(readAll(files, { sheet: 'Note' })).rejects.toMatchObject({ hint: 'Did you mean "Notes"?' });
    await expect(readAll({ 'in.xlsx': 'a,b' })).rejects.toThrow('not an xlsx workbook');
  });

  const readCell = (format, stored, { properties = '', type = 'n' } = {}) => {
    const isCustom = typeof format === 'string';
    const custom = isCustom ? `<numFmts><numFmt numFmtId="164" formatCode="${format}"/></numFmts>` : '';
    const changed = {
      ...parts,
      'xl/workbook.xml': parts['xl/workbook.xml'].replace('<sheets>', `<workbookPr ${properties}/><sheets>`),
      'xl/styles.xml': `<styleSheet ${XMLNS}>${custom}<cellXfs><xf numFmtId="0"/><xf numFmtId="${isCustom ? 164 : format}"/></cellXfs></styleSheet>`,
      'xl/worksheets/sheet1.xml': sheet(
        text('A1', 'blank') + text('B1', 'a'),
        `<c r="A2" s="1"/><c r="B2" s="1" t="${type}"><f>Z9</f><v>${stored}</v></c>`,
      ),
    };
    return readAll(workbook(changed), { sheet: 1 });
  };

  test.each([
    [46, 1.5625, '37:30:00'],
    ['[h]:mm', 2.5, '60:00:00'],
    ['[h]:mm;[Red]\\-[h]:mm', -0.125, '-03:00:00'],
    [20, 0, '00:00:00'],
    [20, 1, '24:00:00'],
    [20, 45651.4375, '2024-12-25T10:30:00'],
    ['h:mm\\ AM/PM', 0.4375, '10:30:00'],
    ['mm:ss.000', 1.001 / 86400, '00:00:01.001'],
    ['yyyymmdd', 45651, '2024-12-25'],
    ['yyyy-mm-ddThh:mm:ss', 45651.437499999, '2024-12-25T10:30:00'],
    ['[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy', 45651, '2024-12-25'],
    ['[$-409]00000_)', 420, '00420'],
    ['yyyy-mm-dd 00:00:00', 45651, '2024-12-25'],
    ['hh:mm:00', 0.4375, '10:30:00'],
    [14, 2958465, '9999-12-31'],
    [14, 15551234567, 15551234567],
    ['00000', 420, '00420'],
    ['00000\\-0000', 4201234, '004201234'],
    ['00000;@', 420, '00420'],
    ['00000', 1.5, 1.5],
    ['Standard', 45651, 45651],
    ['0.0\\ &quot;days&quot;', 12.5, 12.5],
    ['General&quot; days&quot;', 12.5, 12.5],
    ['0.00E+00', 12.5, 12.5],
    ['[Red]General', 12.5, 12.5],
  ])('in the format %s, %s is %s', async (format, stored, value) => {
    expect((await readCell(format, stored)).rows).toEqual([{ blank: null, a: value }]);
  });

  test('dates are counted from the day that the workbook names', async () => {
    for (const properties of ['date1904="1"', 'date1904="true"']) {
      expect((await readCell(14, 44189, { properties })).rows[0].a).toBe('2024-12-25');
      expect((await readCell(20, 0.4375, { properties })).rows[0].a).toBe('10:30:00');
    }
    const early = (properties) =>
      Promise.all([0, 2, 60, 61].map(async (days) => (await readCell(14, days, { properties })).rows[0].a));
    expect(await early('')).toEqual([0, '1900-01-02', 60, '1900-03-01']);
    const fromCalc = '/><fileVersion appName="Calc"';
    expect(await early(fromCalc)).toEqual(['1899-12-30', '1900-01-01', '1900-02-28', '1900-03-01']);
  });

  test("a date that is spelled out does not move with the machine's time zone", async () => {
    vi.stubEnv('TZ', 'Asia/Tokyo');
    onTestFinished(() => void vi.unstubAllEnvs());
    expect((await readCell(22, '2024-12-25T01:00:00', { type: 'd' })).rows[0].a).toBe('2024-12-25T01:00:00');
  });

  test('errors and formulas without a result do not turn into nulls unnoticed', async () => {
    const cells = '<c r="A2" t="e"><f>1/0</f><v>#DIV/0!</v></c><c r="B2"><f>1+1</f><v></v></c>';
    const changed = { ...parts, 'xl/worksheets/sheet1.xml': sheet(text('A1', 'a') + text('B1', 'b'), cells) };
    await expect(readAll(workbook(changed))).rejects.toThrow('in.xlsx:2: a formula has no result');
    expect((await readAll(workbook(changed), { nullValues: ['#NO_RESULT'] })).rows).toEqual([
      { a: '#DIV/0!', b: null },
    ]);
  });

  test('a hidden sheet is read only by name', async () => {
    const hidden = workbook({
      ...parts,
      'xl/workbook.xml': parts['xl/workbook.xml'].replace('"1"', '"1" state="veryHidden"'),
    });
    expect(await readAll(hidden)).toMatchObject({ rows: [{ note: 'hello' }], warnings: '' });
    expect((await readAll(hidden, { sheet: 'sales' })).rows).toMatchObject([{ code: '007' }]);
  });

  test('a later sheet that may hold the table is not passed over', async () => {
    const twice = workbook({ ...parts, 'xl/worksheets/sheet2.xml': parts['xl/worksheets/sheet1.xml'] });
    await expect(readAll(twice)).rejects.toThrow('"Sales" and "Notes" may each hold the table');
    const covered = {
      'xl/worksheets/sheet1.xml': sheet(text('A1', 'Report')),
      'xl/worksheets/sheet2.xml': parts['xl/worksheets/sheet1.xml'],
    };
    await expect(readAll(workbook({ ...parts, ...covered }))).rejects.toThrow('may each hold the table');
    const narrower = sheet(text('A1', 'code') + text('B1', 'n'), text('A2', '008'));
    await expect(readAll(workbook({ ...parts, 'xl/worksheets/sheet2.xml': narrower }))).rejects.toThrow('may each');
  });

  test('a small table may be the cover of a long single column', async () => {
    const beside = (count) => {
      const list = sheet(...Array.from({ length: count }, (_, row) => text(`A${row + 1}`, `u${row}@a.example`)));
      const cover = sheet(text('A1', 'Report') + text('B1', 'Members'), text('A2', 'Owner') + text('B2', 'Ana'));
      return readAll(workbook({ ...parts, 'xl/worksheets/sheet1.xml': cover, 'xl/worksheets/sheet2.xml': list }));
    };
    await expect(beside(500)).rejects.toThrow('may each hold the table');
    expect((await beside(15)).rows).toHaveLength(1);
  });

  test('parts are found by their relations', async () => {
    const moved = workbook({
      '[Content_Types].xml': '<Types/>',
      '_rels/.rels': `<Relationships>${relation('w', 'officeDocument', '/book/Main.xml')}</Relationships>`,
      'book/main.xml': parts['xl/workbook.xml'],
      'book/_rels/main.xml.rels': `<Relationships>${relation('a', 'worksheet', '../my%20sheet.xml')}${relation('b', 'chartsheet', 'c.xml')}${relation('s', 'styles', 'looks.xml')}</Relationships>`,
      'book/looks.xml': parts['xl/styles.xml'],
      'my sheet.xml': parts['xl/worksheets/sheet1.xml'],
    });
    expect((await readAll(moved)).rows).toEqual([{ code: '007', price: 1.1, sold: '2024-12-25' }]);
  });
});

describe('writers', () => {
  const write = async (sql, name, options = {}) => {
    const path = folder().path(name);
    await writeRelation(await bind(sql), path, options);
    return readFileSync(path);
  };

  test('JSON lines are exact and valid, at any depth', async () => {
    const sql = `select 0.5::decimal(18,18) a, 'nan'::double b, 0.7::float c, '{"n":1.00000000000000000001}'::json d,
      {t: [timestamptz '2024-01-02 03:04:05.1+02'], n: 170141183460469231731687303715884105727} e, 'hi'::blob f, null::struct(t timestamp) g`;
    expect((await write(sql, 'out.jsonl')).toString()).toBe(
      '{"a":0.500000000000000000,"b":"NaN","c":0.7,"d":{"n":1.00000000000000000001},"e":{"t":["2024-01-02T01:04:05.1Z"],"n":170141183460469231731687303715884105727},"f":"aGk=","g":null}\n',
    );
  });

  test.each(['out.csv', 'out.tsv.gz', 'out.jsonl.gz', 'out.json', 'out.parquet'])(
    '%s reads back the same',
    async (name) => {
      const sql = `select * from (values (12345678901234567890123, '', timestamptz '2024-01-02 03:04:05.000001Z'), (1, null, null), (2, 'a,"\n', null)) t(n, s, seen)`;
      expect((await readAll({ [name]: await write(sql, name) })).lines).toEqual([
        '{"n":12345678901234567890123,"s":"","seen":"2024-01-02T03:04:05.000001Z"}',
        '{"n":1,"s":null,"seen":null}',
        '{"n":2,"s":"a,\\"\\n","seen":null}',
      ]);
    },
  );

  /** DuckDB writes no names that differ only by case, so one is put in afterwards. */
  const withTwin = async (sql: string) => ({
    'in.parquet': Buffer.from((await write(sql, 'in.parquet')).toString('latin1').replaceAll('TWIN', 'CODE'), 'latin1'),
  });

  test("Parquet columns that differ only by case are named as a CSV file's are, in any order", async () => {
    const { rows } = await readAll({ 'in.csv': 'code,CODE,code_1\na,b,c\n' });
    for (const items of ["'a' code, 'b' TWIN, 'c' code_1", "'b' TWIN, 'a' code, 'c' code_1"]) {
      const read = await readAll(await withTwin(`select ${items}`));
      expect(read.rows).toEqual(rows);
      expect(read.warnings).toContain('"CODE" is column "CODE_');
    }
    await expect(readAll(await withTwin("select {code: 'a', TWIN: 'b'} as item"))).rejects.toThrow(
      'two fields of "item" are named "CODE"',
    );
  });

  test('in several Parquet files, and beside other formats, such columns are matched as in CSV files', async () => {
    const both = (await withTwin("select 1 id, 'a' code, 'b' TWIN"))['in.parquet'];
    const one = await write(`select 2 "ID", 'c' "CODE"`, 'in.parquet');
    const [bothText, oneText] = ['id,code,CODE\n1,a,b\n', 'ID,CODE\n2,c\n'];
    const { rows } = await readAll({ 'a.csv': bothText, 'b.csv': oneText });
    expect(Object.values(rows[1])).toEqual([2, null, 'c']);
    expect((await readAll({ 'a.parquet': both, 'b.parquet': one })).rows).toEqual(rows);
    expect((await readAll({ 'a.parquet': both, 'b.csv': oneText })).rows).toEqual(rows);
    expect((await readAll({ 'a.parquet': one, 'b.parquet': both })).rows).toEqual(
      (await readAll({ 'a.csv': oneText, 'b.csv': bothText })).rows,
    );
  });

  test('declared types apply to Parquet', async () => {
    const files = { 'in.parquet': await write(`select unnest(['1', 'x', '3']) n`, 'in.parquet') };
    const rejects = [];
    expect((await readAll(files, { columns: { n: 'int' }, reject: (reject) => rejects.push(reject) })).rows).toEqual([
      { n: 1 },
      { n: 3 },
    ]);
    expect(rejects).toMatchObject([{ line: 2, record: '{"n":"x"}' }]);
  });

  test('a write that fails keeps the old file, and never hangs', async () => {
    const place = folder({ 'out.csv': 'old' });
    const failing = await bind(`select if(range < 500000, range, error('no')) n from range(600000)`);
    for (let attempt = 0; attempt < 20; attempt++)
      await expect(writeRelation(failing, place.path('out.csv'))).rejects.toThrow('no');
    expect(place.read('out.csv')).toBe('old');
  });
});

test('a record with one key twice can be set aside', async () => {
  const rejects = [];
  const { rows } = await readJsonl('{"a":1,"n":{"a":":"}}\n{"a":2,"a":3}\n', { reject: (one) => rejects.push(one) });
  expect([rows.length, rejects]).toMatchObject([1, [{ line: 2, cause: 'the record has the same key twice: "a"' }]]);
});
