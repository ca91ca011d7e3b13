import { describe, expect, test } from 'vitest';
import { readAll } from '../../support/read.js';

describe('JSON', () => {
  const wrapped =
    '{\r\n "count": 2,\r\n "data": {"rows": [\r\n  {"id": 9007199254740993},\r\n  {"id": "x"}\r\n ]}\r\n}';

  test('records finds the rows, and a misfit has its line in the file', async () => {
    const rejects = [];
    const options = {
      records: '$.data.rows',
      columns: { id: 'bigint' },
      reject: (reject) => rejects.push(reject.line),
    };
    expect((await readAll({ 'a.json': `\ufeff${wrapped}` }, options)).lines).toEqual(['{"id":9007199254740993}']);
    expect(rejects).toEqual([5]);
  });

  test('a lone wrapper gets a hint, and a wrong path an error', async () => {
    expect((await readAll({ 'a.json': wrapped })).warnings).toContain('set records to $.data.rows');
    expect((await readAll({ 'a.json': wrapped }, { records: '$' })).warnings).toBe('');
    await expect(readAll({ 'a.json': wrapped }, { records: 'rows' })).rejects.toMatchObject({
      hint: expect.stringContaining('$.data.rows'),
    });
  });
});

describe('XML', () => {
  const xml = (text, options = {}) => readAll({ 'a.xml': text }, { records: 'item', ...options });

  test('an element has one form in every record', async () => {
    const { rows, types } = await xml(`
      <?xml version="1.0"?><export><made>today</made>
        <item id="1"><code>007</code><tag>a</tag><price unit="EUR">1.50</price><note>R &amp; D&#33;</note></item>
        <item id="2"><tag>b</tag><tag>c</tag><price>2</price><note><![CDATA[<"x">\n]]></note><code/></item>
      </export>`);
    expect(rows).toEqual([
      { id: 1, code: '007', tag: ['a'], price: { unit: 'EUR', text: '1.50' }, note: 'R & D!' },
      { id: 2, code: null, tag: ['b', 'c'], price: { unit: null, text: '2' }, note: '<"x">\n' },
    ]);
    expect(types.tag).toBe('JSON');
  });

  test('MARCXML is the same with and without a prefix', async () => {
    const marc = `<collection xmlns="http://www.loc.gov/MARC21/slim"><record><leader>00925njm  22002777a 4500</leader>
      <controlfield tag="001">5637241</controlfield>
      <datafield tag="245" ind1="0" ind2=" "><subfield code="a">Sea songs</subfield></datafield></record></collection>`;
    for (const text of [marc, marc.replace(/<(\/?)/g, '<$1marc:').replace('xmlns', 'xmlns:marc')]) {
      expect((await xml(text, { records: 'record' })).rows).toEqual([
        {
          leader: '00925njm  22002777a 4500',
          controlfield: [{ tag: '001', text: '5637241' }],
          datafield: [{ tag: '245', ind1: '0', ind2: ' ', subfield: [{ code: 'a', text: 'Sea songs' }] }],
        },
      ]);
    }
  });

  test.each([
    ['ISO-8859-1', (text) => Buffer.from(text, 'latin1')],
    ['UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['utf-16', (text) => Buffer.from(text)],
  ])('the encoding %s', async (name, save) => {
    expect((await xml(save(`<?xml version="1.0" encoding="${name}"?><a><item n="é"/></a>`))).rows).toEqual([
      { n: 'é' },
    ]);
  });

  test('an export without records has no rows', async () => {
    expect((await xml('<items/>')).rows).toEqual([]);
    expect((await xml('<a><made>today</made><items/></a>', { records: '$.a.items.item' })).rows).toEqual([]);
  });

  test.each([
    ['<!DOCTYPE a [<!ENTITY e "x">]><a><item>&e;</item></a>', {}, 'entities are not read'],
    ['<a><item n="1"/>\n<item n="2">', {}, 'a.xml:2: not valid XML'],
    [`<item>${'<b>'.repeat(100)}`, {}, 'limit of 100'],
    ['<a><row/><row/></a>', {}, 'has no element item'],
    ['<a><row/><row/></a>', { records: undefined }, 'needs records'],
    ['<a>\n<item n="1"/>\n\n<item n="x"/></a>', { columns: { n: 'integer' } }, 'a.xml:4: column "n"'],
  ])('refuses %s', (text, options, message) => expect(xml(text, options)).rejects.toThrow(message));
});

describe('fixed-width text', () => {
  const fields = { id: 3, name: 5, paid: 6 };
  const rows = [
    { id: '001', name: 'Zoë', paid: 1.5 },
    { id: '002', name: '𠮷,"a', paid: null },
  ];
  const lines = ['001Zoë    1.50', '002𠮷,"a'];

  test.each([
    ['as it is', lines.join('\n'), {}],
    ['from Windows', `\ufeff${lines.join('\r\n')}\r\n\r\n\x1a`, {}],
    ['with its names', `ID NAME PAID\n${lines.join('\r')}`, {}],
    ['below a title', `Report\n------\n${lines.join('\n')}`, { headerRow: 2 }],
    ['by positions', lines.map((line) => `#${line}`).join('\n'), { fields: { id: '2-4', name: 5, paid: '10-15' } }],
  ])('%s', async (_, text, options) =>
    expect((await readAll({ 'a.txt': text }, { fields, ...options })).rows).toEqual(rows),
  );

  test('text after the last field is not dropped', () =>
    expect(readAll({ 'a.txt': `\n${lines[0]}99` }, { fields })).rejects.toThrow('a.txt:2: the line goes on'));
});
