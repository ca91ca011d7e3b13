import { expect, test } from 'vitest';
import { readAll } from '../../support/read.js';
import { zip } from '../../support/zip.js';

const LINKS = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';

/** A string that starts with `<` is a cell's XML. No row or cell has an address unless it is given one. */
function read(rows, { merges = [], settings = '', ...options } = {}) {
  const cell = (value) => {
    if (value === null) return '<c/>';
    if (typeof value === 'number') return `<c><v>${value}</v></c>`;
    return value.startsWith('<') ? value : `<c t="inlineStr"><is><t>${value}</t></is></c>`;
  };
  const data = rows.map((row) => `<row>${row.map(cell).join('')}</row>`).join('');
  const merged = merges.map((range) => `<mergeCell ref="${range}"/>`).join('');
  const parts = {
    'xl/workbook.xml': `<workbook xmlns:r="${LINKS}"><sheets><sheet name="Chart" sheetId="2" r:id="c"/><sheet name="One" sheetId="1" r:id="a"/></sheets>${settings}</workbook>`,
    'xl/_rels/workbook.xml.rels': `<Relationships><Relationship Id="a" Type="${LINKS}/worksheet" Target="worksheets/sheet1.xml"/><Relationship Id="c" Type="${LINKS}/chartsheet" Target="chartsheets/sheet1.xml"/></Relationships>`,
    'xl/chartsheets/sheet1.xml': '<chartsheet/>',
    'xl/worksheets/sheet1.xml': `<worksheet><dimension ref="A1"/><sheetData>${data}</sheetData><mergeCells>${merged}</mergeCells></worksheet>`,
  };
  return readAll({ 'in.xlsx': zip(parts) }, options);
}

const column = async (cells, options = {}) => {
  const { rows, warnings } = await read([['id', 'v'], ...cells.map((cell, id) => [id, cell])], options);
  return [rows.map((row) => row.v), warnings];
};

test('a cell without an address follows the one before it', async () => {
  const names = Array.from({ length: 28 }, (_, index) => `c${index}`);
  const { rows } = await read([names, [1, null, 3, '<c r="AA2"><v>27</v></c>', 28]]);
  expect(rows).toMatchObject([{ c0: 1, c1: null, c2: 3, c3: null, c26: 27, c27: 28 }]);
});

test('a sheet that is read in many pieces keeps its width, its merges and its letters', async () => {
  const body = Array.from({ length: 20_000 }, (_, id) => [id, id % 10_000 === 0 ? `Zürich €${id}` : null]);
  const { rows, warnings } = await read([['id', 'v'], ...body, [-1, null, 'wide']], { merges: ['B2:B10001'] });
  expect(rows).toHaveLength(20_001);
  expect([0, 9999, 10_000, 10_001, 20_000].map((index) => Object.values(rows[index]))).toEqual([
    [0, 'Zürich €0', null],
    [9999, 'Zürich €0', null],
    [10_000, 'Zürich €10000', null],
    [10_001, null, null],
    [-1, null, 'wide'],
  ]);
  expect(warnings).not.toContain('merged');
});

test('text is read from its runs, with its escapes and without phonetic hints', async () => {
  const inline = (xml) => `<c t="inlineStr"><is>${xml}</is></c>`;
  const cells = [
    inline('<r><t>a &amp; </t></r><r><rPr><b/></rPr><t><![CDATA[<b>]]></t></r><rPh><t>hint</t></rPh>'),
    inline('<t>one_x000D_two _x005F_x000D_</t>'),
    inline('<t>bell\u0007</t>'),
  ];
  expect(await column(cells)).toEqual([['a & <b>', 'one\rtwo _x000D_', 'bell\u0007'], '']);
});

test.each([
  ['<c t="s"><v>7</v></c>', 'row 2, column 2: there is no string 7'],
  ['<c r="A2"><v>7</v></c>', 'the cell A2 is out of place'],
  ['<c s="9"><v>7</v></c>', 'there is no style 9'],
  ['<c><v>7</c>', 'not an xlsx workbook'],
])('the damaged cell %s is refused', async (cell, message) => {
  await expect(column([cell])).rejects.toThrow(message);
});

test('a text cell is text, unless an option says how to read it', async () => {
  for (const texts of [['1.1', '1.10'], ['TRUE'], ['2024-12-25'], ['1', 'n/a']])
    expect(await column(texts)).toEqual([texts, '']);
  expect(await column([1, '2.50'])).toEqual([['1', '2.50'], expect.stringContaining('stored as text')]);
  expect(await column([1, '2.50'], { columns: { v: 'decimal' } })).toEqual([[1, 2.5], '']);
  expect(await column(['01/02/2024'], { dateFormat: 'DD/MM/YYYY' })).toEqual([['2024-02-01'], '']);
});

test('an error or a unit among numbers is pointed out, and may stand for null', async () => {
  const error = '<c t="e"><v>#DIV/0!</v></c>';
  expect(await column([error, 1])).toEqual([['#DIV/0!', '1'], expect.stringContaining('#DIV/0!')]);
  expect(await column(['kg', 1])).toEqual([['kg', '1'], expect.stringContaining('kg')]);
  expect(await column([error, 'n/a', 1], { nullValues: ['#DIV/0!', 'n/a'] })).toEqual([[null, null, 1], '']);
});

test('a merged cell gives its value to each of its rows', async () => {
  const merges = ['B2:B4'];
  expect(await column(['North', null, null, null], { merges })).toEqual([['North', 'North', 'North', null], '']);
  await expect(column([5, null, null], { merges })).rejects.toThrow('merged over rows (B2:B4)');
  expect(await column([5, null, null], { merges, mergedCells: 'repeat' })).toEqual([[5, 5, 5], '']);
  expect(await column([5, null, null], { merges, mergedCells: 'first' })).toEqual([[5, null, null], '']);
  const titled = await read([['Two\nlines'], ['a', 'b'], [1, 2]], { merges: ['A1:B1'], headerRow: 2 });
  expect(titled).toMatchObject({ rows: [{ a: 1, b: 2 }], warnings: '' });
});

test('a cell that is merged across columns needs the option, unless it only looks wide or is left out', async () => {
  const days = [
    ['who', 'mon', 'tue'],
    ['Ana', 'off'],
    ['Bo', 'in', 'in'],
  ];
  await expect(read(days, { merges: ['B2:C2'] })).rejects.toThrow('could belong to any of them (B2:C2)');
  expect((await read(days, { merges: ['B2:C2'], mergedCells: 'first' })).rows[0]).toEqual({
    who: 'Ana',
    mon: 'off',
    tue: null,
  });
  const tiers = [
    ['who', 'home'],
    [null, 'street', 'town'],
    ['Ana', 'Elm', 'Ayr'],
  ];
  const merges = ['A1:A2', 'B1:C1'];
  await expect(read(tiers, { merges })).rejects.toThrow('a title above line 2');
  await expect(read(tiers, { merges, headerRow: 1 })).rejects.toThrow('(B1:C1)');
  expect((await read(tiers, { merges, headerRow: 2 })).rows).toEqual([{ who: 'Ana', street: 'Elm', town: 'Ayr' }]);
  const wide = await read(
    [
      ['who', null, 'n'],
      ['Ana', null, 1],
    ],
    { merges: ['A1:B1', 'A2:B2'] },
  );
  expect([wide.rows, wide.warnings]).toEqual([[{ who: 'Ana', n: 1 }], '']);
  const summed = [
    ['who', 'day', 'n'],
    ['Ana', 'mon', 1],
    ['Bo', 'tue', 2],
    ['Total', null, 3],
  ];
  expect((await read(summed, { merges: ['A4:B4'] })).rows).toHaveLength(2);
});

test('a zero that stands in for a result is not taken for one', async () => {
  const [zero, six] = ['<c><f>2*3</f><v>0</v></c>', '<c><f>2*3</f><v>6</v></c>'];
  const settings = '<calcPr fullCalcOnLoad="1"/>';
  await expect(column([zero, 0], { settings })).rejects.toThrow('a formula has 0 as its result');
  await expect(column(['<c t="str"><f>A1</f></c>'])).rejects.toThrow('a formula has no result');
  expect(await column(['<c t="str"><f>""</f><v/></c>'])).toEqual([[null], '']);
  expect(await column([zero, 0], { settings, nullValues: ['#NO_RESULT'] })).toEqual([[null, 0], '']);
  await expect(column([six, zero], { settings })).rejects.toThrow(':3: a formula has 0 as its result');
  expect(await column([zero, six], { settings, formulaZeros: 'keep' })).toEqual([[0, 6], '']);
  expect(await column([zero, six], { settings, nullValues: ['#NO_RESULT'] })).toEqual([[null, 6], '']);
  expect(await column([six], { settings })).toEqual([[6], '']);
  expect(await column([zero])).toEqual([[0], '']);
});

test('a row that is merged whole with the one above does not repeat it', async () => {
  const merges = ['A1:A2', 'B1:B2', 'A3:A5', 'B3:B5', 'A6:A8'];
  const { rows, warnings } = await read([['a', 'b'], [], ['x', 1], [], [], ['y', 2], [], [null, 3]], { merges });
  expect(rows.map(({ a, b }) => `${a} ${b}`)).toEqual(['x 1', 'y 2', 'y null', 'y 3']);
  expect(warnings).toBe('');
});

test('the zeros that fill the range of an array formula are not taken for results', async () => {
  const cells = ['<c><f t="array" ref="B2:B3">A2:A3+1</f><v>0</v></c>', 0, 0];
  const settings = '<calcPr fullCalcOnLoad="1"/>';
  expect(await column(cells, { settings, nullValues: ['#NO_RESULT'] })).toEqual([[null, null, 0], '']);
  expect(await column(cells)).toEqual([[0, 0, 0], '']);
});

test('a footer is left out, merged or not, and leaves its column typed', async () => {
  for (const merges of [[], ['A4:B4']])
    expect((await read([['id', 'v'], [1, 'a'], [2, 'b'], ['Page 1 of 1']], { merges })).rows).toEqual([
      { id: 1, v: 'a' },
      { id: 2, v: 'b' },
    ]);
});

test('a title above a header of years is skipped', async () => {
  const rows = [['Sales'], ['region', 2023, 2024], ['North', 1, 2]];
  expect((await read(rows)).rows).toEqual([{ region: 'North', 2023: 1, 2024: 2 }]);
  await expect(read([['Sales'], ['region', 1, 2], ['North', 1, 2]])).rejects.toThrow('a title above line 2');
  expect(await read(rows, { headerRow: 2 })).toMatchObject({
    rows: [{ region: 'North', 2023: 1, 2024: 2 }],
    warnings: '',
  });
  expect(
    (
      await read([
        [null, 'v'],
        [0, 5],
        [1, 6],
      ])
    ).warnings,
  ).toBe('');
});

test('date_format reads the dates that were typed as text among date cells', async () => {
  const date = (iso) => `<c t="d"><v>${iso}</v></c>`;
  const dateFormat = 'DD/MM/YY';
  const days = [...Array(3000).fill(date('2024-02-01')), '03/02/24'];
  for (const columns of [undefined, { v: 'date' }]) {
    const [values, warnings] = await column(days, { dateFormat, columns });
    expect([...values.slice(-2), warnings]).toEqual(['2024-02-01', '2024-02-03', '']);
  }
  const timed = [...days.toReversed(), date('2024-02-05T10:00:00')];
  const [values] = await column(timed, { dateFormat });
  expect([values[0], values.at(-1)]).toEqual(['2024-02-03T00:00:00', '2024-02-05T10:00:00']);
  await expect(column(timed, { dateFormat, columns: { v: 'date' } })).rejects.toThrow('does not fit date');
});

test('messages give the row that a spreadsheet shows, and a row of totals leaves its column typed', async () => {
  const rows = [
    ['id', 'note', 'n'],
    [1, 'a\nb\nc', 5],
    [2, 'd', 1.5],
    ['Total', null, 6.5],
  ];
  await expect(read(rows, { columns: { n: 'integer' } })).rejects.toThrow('in.xlsx:3: column "n"');
  expect(await read(rows)).toMatchObject({
    rows: [{ id: 1 }, { id: 2 }],
    warnings: expect.stringContaining(':4: the row "Total"'),
  });
});

test.each([[['Ana', null, 'Sales']], [['Ana', 'N/A', 'Legal']], [['Ana', 2000, 'Legal']]])(
  'a first row of %j is not taken for the header',
  async (first) => {
    await expect(read([first, ['Bo', 450, 'Sales'], ['Cy', 300, 'HR']])).rejects.toThrow('looks like data');
  },
);
