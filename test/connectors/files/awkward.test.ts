import { gzipSync } from 'node:zlib';
import iconv from 'iconv-lite';
import { describe, expect, test } from 'vitest';
import { folder } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';
import { readAll, readCsv } from '../../support/read.js';
import { zip } from '../../support/zip.js';

const valuesOf = ({ rows }) => rows.map((row) => Object.values(row).join(' '));
const naming = (option) => ({ hint: expect.stringContaining(option) });
/** Enough for the fast lane, and for a file that is not read whole. */
const MANY = 40_000;

describe('a first line', () => {
  test('that shares no name with that of another file may be data', async () => {
    const files = { '1.csv': 'name,city\nAna,Rome\n', '2.csv': 'Bob,Oslo\nAl,Bern\n' };
    await expect(readAll(files)).rejects.toThrow('2.csv: its header shares no name');
    expect((await readAll(files, { headerRow: 1 })).rows).toHaveLength(2);
  });

  test.each([
    '14-03-2024;Bakery;-26,50\n15-03-2024;Grocer;-143,10\n',
    '1,Ana\n2,Bo\n',
    'Ana,ana@a.example\nBo,bo@a.example\n',
    'Ana,n/a,2024-01-02\nBo,5,2024-01-03\n',
    'Ford,2019\nFiat,2021\n',
    '7\n8\n',
    'Bakery,12.50\n',
    'Ana,,Sales\nBo,34,Sales\nCy,41,HR\n',
    'Ana,,Ayr\nBo,34,Bath\nCy,41,Cork\n',
    'Ana,NULL\nBo,34\n',
    'N/A,Ana\n2024-01-02,Bo\n',
    ',Ana,Sales\n7,Bo,Sales\n',
    'Ana,Sales\nBo,HR\nCy,Sales\n',
    'Rent,2000\nFood,450\nGym,45\n',
    'Rent,2000,1950\nFood,450.50,400\n',
    'Ford,2019\nFiat,\nAudi,2021\n',
  ])('that is data is not taken for the header: %j', async (text) => {
    await expect(readCsv(text)).rejects.toMatchObject(naming('--no-header'));
    expect((await readCsv(text, { header: false })).rows).toHaveLength(text.split('\n').length - 1);
    expect((await readCsv(text, { headerRow: 1 })).rows).toHaveLength(text.split('\n').length - 2);
  });

  test.each(['region,2023,2024\nNorth,5,6\n', 'land,1/22/20\nPeru,5\n', 'id,1,2\n7,8,9\n', 'a,Q1\nb,Q2\n'])(
    'of years, dates or numbers may still be the header: %j',
    async (text) => expect(await readCsv(text)).toMatchObject({ rows: [{}], warnings: '' }),
  );
});

test.each([
  'Crop,2023,2024\nRye,450,500\n',
  'Sales region,2024\nNorth,450\n',
  'Indicator,2024\nBirths,450\n',
  'crop,2024\nRye,450\n',
  'Crop,2024\nRye,4.5\n',
  ',2024\nRye,450\n',
  ',Crop,Soil\n0,Rye,Clay\n',
  '#,Crop\n1,Rye\n',
  'Sample,Na\nRye,4\n',
  'name,,city\nAna,30,Ayr\n',
  'name,type\nid,int\nname,text\n',
  'Crop,Soil\nRye,Clay\nCrop,Soil\nOats,Sand\n',
  'Crop,Yield\nRye,4\nCrop,Yield\nOats,5\n',
  'Who,Tea,Coffee\nAna,Tea,\nBo,,Coffee\n',
])('the first line of %j is the header', async (text) => {
  const names = text.split('\n')[0].split(',').filter(Boolean);
  expect(Object.keys((await readCsv(text)).types)).toEqual(expect.arrayContaining(names));
});

describe('a row of totals', () => {
  test.each([
    ['a line break', `Total,"checked by\nAna",${MANY}\n`],
    ['a long note', `Total,${'x'.repeat(2 ** 21)},${MANY}\n`],
    ['inch marks', `b,5" pipe,0\nTotal,5" pipe,${MANY}\n`],
    ['empty rows', `Total,,${MANY}\n${',,\n'.repeat(10_000)}`],
    ['a sheet full of empty rows', `Total,,${MANY}\n${`,,${' '.repeat(100)}\n`.repeat(12_000)}`],
  ])('is found at the end of a large file, with %s', async (_, end) => {
    const text = `name,note,n\n${'a,plain,1\n'.repeat(MANY)}${end}`;
    expect((await readCsv(text)).rows.reduce((sum, { n }) => sum + n, 0)).toBe(MANY);
    await expect(readCsv(gzipSync(text))).rejects.toMatchObject(naming('total_rows'));
  });

  test.each([4, MANY])('with a note in place of a label needs the option, below %d rows', async (count) => {
    const text = `name,note,n\n${'a,plain,1\n'.repeat(count)},"checked by\nAna",${count}\n`;
    await expect(readCsv(text)).rejects.toMatchObject(naming('total_rows'));
    expect((await readCsv(text, { totalRows: 'skip' })).rows).toHaveLength(count);
  });

  test.each([3, MANY])('is found in other quotes, below %d rows', async (count) => {
    const text = `'name','n'\n${"'Ana','1'\n".repeat(count)}'Total','${count}'\n`;
    expect((await readCsv(text, { quote: "'" })).rows).toHaveLength(count);
  });

  const rows = 'east;1.010,50\nwest;20,25\n';

  test.each([`${rows}Total;1.030,75\n`, `${rows};\n"Grand total:";1.030,76\n;\n`, `Summe;1.030,75\n${rows}`])(
    'is left out: %j',
    async (text) => {
      const read = await readCsv(`branch;amount\n${text}`);
      expect([valuesOf(read), read.warnings]).toEqual([
        ['east 1010.5', 'west 20.25'],
        expect.stringContaining('total_rows'),
      ]);
    },
  );

  test('has no say in the types, however large the file', async () => {
    const text = `id,amount\n${'17,2.50\n'.repeat(MANY)}TOTAL,${2.5 * MANY}\n`;
    const read = await readCsv(text, { columns: { id: 'integer' } });
    expect([read.rows.length, read.types.id]).toEqual([MANY, 'INTEGER']);
    await expect(readCsv(gzipSync(text))).rejects.toMatchObject(naming('total_rows'));
    expect((await readCsv(gzipSync(text), { totalRows: 'skip' })).rows).toHaveLength(MANY);
  });

  test.each([
    'a,1\nb,2\nSubtotal,3\nc,4\nSubtotal,4\nTotal,7\n',
    'a,1\nb,2\nEast total,3\nc,4\n',
    'a,1\nb,2\nc,4\n,7\n',
  ])('needs the option in %j', async (body) => {
    const text = `name,n\n${body}`;
    await expect(readCsv(text)).rejects.toMatchObject(naming('total_rows'));
    expect(valuesOf(await readCsv(text, { totalRows: 'skip' }))).toEqual(['a 1', 'b 2', 'c 4']);
    expect((await readCsv(text, { totalRows: 'keep' })).rows).toHaveLength(body.split('\n').length - 1);
  });

  test.each([
    'a,33\nb,33\nc,33\nTotal,100\n',
    'Total,1.00\na,0.33\nb,0.33\nc,0.33\n',
    'a,1201\nb,806\nc,95\nTotal,2101\n',
  ])('needs the option if it is the sum only before rounding: %j', async (body) => {
    await expect(readCsv(`name,n\n${body}`)).rejects.toMatchObject(naming('total_rows'));
    expect((await readCsv(`name,n\n${body}`, { totalRows: 'skip' })).rows).toHaveLength(3);
  });

  test.each(['a,1:30\nb,26:00\nTotal,27:30\n', 'a,1.5 kg\nb,2 kg\nTotal,3.5 kg\n', 'a,EUR 1\nb,EUR 2\nTotal,EUR 3\n'])(
    'is known with units too: %j',
    async (body) => expect((await readCsv(`name,n\n${body}`)).rows).toMatchObject([{ name: 'a' }, { name: 'b' }]),
  );

  test('is not assumed of a row with an id or a date of its own', async () => {
    await expect(readCsv('id,name,n\n1,BP,1\n2,Shell,1\n3,Total,2\n')).rejects.toMatchObject(naming('total_rows'));
    expect((await readCsv('year,name,n\n2024,a,1\n2024,b,1\n2024,Total,2\n')).rows).toHaveLength(2);
  });

  test('is not assumed from one figure of several', async () => {
    await expect(readCsv('name,rank,n\nBP,1,5\nShell,2,6\nTotal,3,9\n')).rejects.toMatchObject(naming('total_rows'));
    expect((await readCsv('name,year,n\nBP,2024,5\nTotal,2024,9\n')).rows).toHaveLength(2);
  });

  test.each([
    'id,name\n1,BP\n2,Shell\n3,Total\n',
    'name,n\nBP,5\nTotal,9\nShell,6\n',
    'id,name,n\n1,BP,5\n2,Shell,6\n3,Total,9\n',
    'name,land,n\nBP,UK,5\nShell,UK,6\nTotal,France,9\n',
    'name,n\nJaws,5\nAlien,6\nTotal Recall,9\n',
    'name,n\nTide,5\nGain,6\nAll,20\n',
    'name,maker,n\nTide,PG,5\nGain,PG,6\nAll,Henkel,11\n',
  ])('is data if it holds no sum, or the rest of the row shows it: %j', async (text) =>
    expect(await readCsv(text)).toMatchObject({ rows: [{}, {}, {}], warnings: '' }),
  );

  test.each([
    [2, 'Total,,7'],
    [2, 'Grand Total,any,150'],
    [MANY, 'Total,,100'],
    [2, 'Total,,2\nExported by Ana on 2024-01-31,,'],
  ])('needs the option below %d rows if it is the last and holds other figures: %j', async (count, end) => {
    const text = `name,land,n\n${'a,UK,100\n'.repeat(count)}${end}\n`;
    await expect(readCsv(text)).rejects.toMatchObject(naming('total_rows'));
    expect((await readCsv(text, { totalRows: 'skip' })).rows).toHaveLength(count);
  });

  test.each([2, MANY])('may be the margin that pandas calls All, below %d rows', async (count) => {
    const text = `name,kind,n,All\n${'a,x,1,2\n'.repeat(count)}All,,${count},${2 * count}\n`;
    const read = await readCsv(text);
    expect([read.rows.length, read.warnings]).toEqual([count, expect.stringContaining('total_rows')]);
    expect((await readCsv(text, { totalRows: 'skip' })).rows).toHaveLength(count);
  });
});

describe('below the header', () => {
  const file = (row) => `name,mass,speed\n${row}\na,1,2\nb,3,4\n`;

  test.each([',kg,m/s', '-,[stone],(m/s)'])('the units %s are left out', async (row) => {
    const read = await readCsv(file(row));
    expect([read.rows[0], read.warnings]).toEqual([{ name: 'a', mass: 1, speed: 2 }, expect.stringContaining('units')]);
    expect((await readCsv(file(row), { unitsRow: 'keep' })).rows).toHaveLength(3);
  });

  test('other words need the option, and markers of no value are data', async () => {
    await expect(readCsv(file('Name,Masse,Tempo'))).rejects.toMatchObject(naming('units_row'));
    expect((await readCsv(file('Name,Masse,Tempo'), { unitsRow: 'skip' })).rows).toHaveLength(2);
    await expect(readCsv(file(',[withheld],[withheld]'))).rejects.toMatchObject(naming('units_row'));
    expect((await readCsv(file('c,n/a,-'))).rows).toHaveLength(3);
  });

  test('a bare letter may be data', async () => {
    expect(valuesOf(await readCsv('grade,section\nK,A\n1,A\n1,B\n'))).toEqual(['K A', '1 A', '1 B']);
    for (const rows of ['K,\n1,20\n2,21', 'K,A\n1,101\n2,102', 'unit,kg\nmin,1\nmax,30'])
      await expect(readCsv(`a,b\n${rows}\n`)).rejects.toMatchObject(naming('units_row'));
  });

  test.each([
    ['city,name', 'Ayr,Ana', 1, 'utf8'],
    ['city,name', 'Ayr,Ana', MANY, 'utf8'],
    ['city,name', 'Ayr,Ana', MANY, 'utf16le'],
    ['"city","n"', 'Ayr,1', MANY, 'utf8'],
    ['n', '1', MANY, 'utf8'],
  ])(
    'a repeat of %s with a byte order mark is left out among %s, %d times in %s',
    async (header, row, count, encoding) => {
      const { lines } = await readCsv(Buffer.from(`\uFEFF${header}\n${`${row}\n`.repeat(count)}`.repeat(3), encoding));
      expect([lines.length, new Set(lines).size]).toEqual([3 * count, 1]);
    },
  );

  test('a repeat of it is left out', async () => {
    const part = `id,name\n${'1,a\n'.repeat(MANY)}`;
    const read = await readCsv(part + part);
    expect([read.rows.length, read.types.id]).toEqual([2 * MANY, 'BIGINT']);
  });
});

test('a line above nothing but text is a title only if it is set apart', async () => {
  const rows = 'Elm Street,Ayr\nHigh Road,Bath\nMill Lane,Cork\n';
  await expect(readCsv(`address\n${rows}`)).rejects.toMatchObject(naming('header_row'));
  for (const title of ['Homes,\n', 'Homes\n\n'])
    expect((await readCsv(`${title}street,town\n${rows}`)).rows).toHaveLength(3);
});

test.each([
  'tags\na|b\nc|d\ne|f',
  'tags\nx\na;b\nc;d\ne;f',
  'tags\na|b\n"c,d|e"\nf|g\nh|i',
  'Genres\nAction|Drama\nComedy|Drama\nWar|Comedy',
  'Tags\na|b\nc\nd|e|f\ng|h\ni|j',
])('one column may hold lists: %j', async (text) => {
  expect(await readCsv(text)).toMatchObject({ ...(await readCsv(text, { delimiter: ',' })), warnings: '' });
});

test.each(['Staff\nplayer|squad\nAna|Red\nBo|Blue', 'staff\nname|town\nAna|Ayr\nBo|Bath'])(
  'but a title above a table looks the same: %j',
  async (text) => {
    await expect(readCsv(text)).rejects.toMatchObject(naming('header_row'));
    expect((await readCsv(text, { headerRow: 1 })).rows).toHaveLength(3);
    expect((await readCsv(text, { headerRow: 2 })).rows).toHaveLength(2);
  },
);

test.each([
  'Report date:,2024-01-31\nAccount:,12345\n\ndate,amount\n2024-01-02,5\n2024-01-03,6\n',
  'Report date:,2024-01-31,\nAccount:,12345,\n,,\ndate,amount,payee\n2024-01-02,5,Ana\n2024-01-03,6,Bo\n',
])('notes as wide as the table are not taken for its header: %j', async (text) => {
  await expect(readCsv(text)).rejects.toMatchObject({
    ...naming('header_row'),
    message: expect.stringMatching(/line 4/),
  });
  expect((await readCsv(text, { headerRow: 4 })).rows).toMatchObject([{ amount: 5 }, { amount: 6 }]);
});

test.each(['c,3', ',3', 'name,n'])('a row after an empty line is no second header: %s', async (row) => {
  expect((await readCsv(`name,n\na,1\nb,2\n\n${row}\nd,4\ne,5\n`)).rows.at(0)).toMatchObject({ name: 'a' });
});

test.each(['name,team,town\nAna,Red,Ayr\n', 'name,age,town\nAna,30,Ayr\n'])(
  'a title of two cells is not taken for the header of %j',
  async (table) => {
    const text = `Staff list,Head office,\n${table}`;
    await expect(readCsv(text)).rejects.toMatchObject(naming('header_row'));
    expect((await readCsv(text, { headerRow: 2 })).rows).toMatchObject([{ name: 'Ana', town: 'Ayr' }]);
  },
);

describe('a title as wide as a table of text', () => {
  const rows = 'Ana,Red,Ayr\nBo,Blue,Bath\nCy,Red,Cork\n';

  test.each([
    ['Acme Ltd,Head office,Spring\n', 'First name,Team,Town'],
    ['Acme Ltd,Head office,Spring\nDraft,Internal,Unchecked\n', 'Name,Team,Town'],
    ['Acme Ltd,,\nStaff,Head office,Spring\n', 'Name,Team,Town'],
    ['Staff list,Acme Ltd,March 2024\n', 'Name,Squad,Base'],
    ['Acme Ltd,Head office,Spring\n', 'player,squad,base'],
    ['Acme Ltd,Head office,Spring\n', 'PLAYER,SQUAD,BASE'],
    ['Acme Ltd,Head office,Spring\n\n', 'Player,Squad,Base'],
    ['Printed by:,Dee,Acme Ltd\n', 'Player,Squad,Base'],
    ['Exported by Dee,Acme Ltd,Spring\n', 'Player,Squad,Base'],
    ['Our players,Our players,Our players\n', 'Player,Squad,Base'],
  ])('needs the option: %j above %s', async (title, header) => {
    const [text, headerRow] = [`${title}${header}\n${rows}`, title.split('\n').length];
    await expect(readCsv(text)).rejects.toMatchObject(naming('header_row'));
    expect(valuesOf(await readCsv(text, { headerRow }))).toEqual(['Ana Red Ayr', 'Bo Blue Bath', 'Cy Red Cork']);
  });

  test('is not assumed of a header that names one column', async () => {
    await expect(readCsv(`name,,\n${rows}`)).rejects.toMatchObject(naming('header_row'));
  });

  test.each([
    `Player,Squad,Base\n${rows}`,
    `Name:,Team:,Town:\n${rows}`,
    `Created by,Team,Town\n${rows}`,
    `Mailing list,Moderator,Base\n${rows}`,
    `Name,Team,Town\n${rows.replace('Ana,Red,Ayr', 'ana,red,ayr')}`,
    'Field,Type\nname,text\nborn,date\nnick,text\n',
    'field,type\nname,text\nborn,date\nnick,text\n',
    'column,meaning\nid,Customer number\nname,Full name\ncity,Town\n',
    'english,german\nname,Name\ndog,Hund\ncat,Katze\n',
  ])('is not seen in %j', async (text) =>
    expect(await readCsv(text)).toMatchObject({ rows: [{}, {}, {}], warnings: '' }),
  );
});

describe('a footer', () => {
  test.each(['Dr. Maria de la Cruz', 'End of the Road'])('is not assumed of a name such as %s', async (name) => {
    expect((await readCsv(`name,n,m\nAna,1,2\nBo,3,4\nCy,5,6\n${name},,\n`)).rows).toHaveLength(4);
  });

  const words = 'name,team,town\nAna,Red,Ayr\nBo,Blue,Bath\n';
  const ids = 'id,team,town\n1,Red,Ayr\n2,Blue,Bath\n';

  test.each([
    [words, 'Page 1 of 1,,\n'],
    [words, 'Exported by Dee on 2024-01-31,,\r\n,,Page 1 / 1\n,,\n'],
    [words, '\nGenerated:,31/01/2024 10:00,'],
    [words, '(2 rows)\n'],
    [ids, 'Source: HR,,\n'],
    [ids, '*** End of report ***,,\n'],
    ['id\n1\n2\n', 'Page 1 of 1\n'],
  ])('is left out below %j: %j', async (table, footer) => {
    const { rows, types } = await readCsv(table);
    expect(await readCsv(table + footer)).toMatchObject({
      rows,
      types,
      warnings: expect.stringContaining('footer_rows'),
    });
  });

  test.each([
    [words, 'Exported by Dee,,\n'],
    [words, 'Figures may change without notice,,\n'],
    [words, '2024-01-31 10:00,,\n'],
    [words, 'Confidential,,\nAcme Ltd,,\n'],
    [ids, 'Acme Ltd,,\n'],
    [ids, '"Acme Ltd\nHead office",,\n'],
    ['name,team,town\nAna,,\nBo,Blue,Bath\n', 'Page 1 of 1,,\n'],
    ['entry,user,n\nLogin,ana,1\nLogout,ana,2\n', 'Created by Ana on 2024-01-31,,\n'],
  ])('needs the option below %j: %j', async (table, footer) => {
    await expect(readCsv(table + footer)).rejects.toMatchObject({ ...naming('footer_rows'), place: { line: 4 } });
    expect((await readCsv(table + footer, { footerRows: 'skip' })).rows).toEqual((await readCsv(table)).rows);
    expect((await readCsv(table + footer, { footerRows: 'keep' })).rows.length).toBeGreaterThan(2);
  });

  test.each([
    `${words}Mary Jo Lind,,\n`,
    `${words},,Cork\n`,
    `${words}Created by hand,Red,Cork\n`,
    `${ids}3,,\n`,
    `${ids}n/a,,\n`,
    'event,note\nExported by Ana on 2024-01-02,\nSigned in,twice\nExported by Bo on 2024-01-03,\n',
    'key,value\nOwner,Ana\nTeam,Red\nCreated on,2024-01-02\n',
    'title\nEmma\nUlysses\nOne Hundred Years of Solitude\n',
  ])('is not seen in %j', async (text) => {
    expect((await readCsv(text)).rows).toHaveLength(3);
    expect((await readCsv(text, { footerRows: 'skip' })).rows).toHaveLength(3);
  });

  test('that does not fit a declared type is a reject like any other', async () => {
    const lines = [];
    await readCsv(`${ids}three,,\n`, { columns: { id: 'integer' }, reject: ({ line }) => lines.push(line) });
    expect(lines).toEqual([4]);
  });

  test('is left out of each page, and beside a total, however large the file', async () => {
    const page = (number) => `id,amount\n${'17,2.50\n'.repeat(MANY / 2)}Page ${number} of 2,\n`;
    const text = page(1) + page(2).replace('Page', `Total,${2.5 * MANY}\nPage`);
    const read = await readCsv(text);
    expect([read.rows.length, read.types.id]).toEqual([MANY, 'BIGINT']);
    await expect(readCsv(gzipSync(text), { totalRows: 'skip' })).rejects.toMatchObject(naming('footer_rows'));
    expect((await readCsv(gzipSync(text), { totalRows: 'skip', footerRows: 'skip' })).rows).toHaveLength(MANY);
  });
});

describe('after an empty row', () => {
  test.each([
    ['Ana,Red,Ayr', 1, ',,\nAcme Ltd,,\n'],
    ['Ana,Red,Ayr', 2, '\nChecked,2024-01-02,\n'],
    ['Ana,Red,Ayr', MANY, ',,\ncode,label,group\nR,Red,Warm\n\nG,Green,Cold\n'],
    ['Ana,30,Ayr', MANY, '\nAcme Ltd,,\n'],
  ])('words below %s (%d times) need the option: %j', async (row, count, rest) => {
    const text = `name,team,town\n${`${row}\n`.repeat(count)}${rest}`;
    await expect(readCsv(text)).rejects.toMatchObject({ ...naming('empty_rows'), place: { line: count + 3 } });
    expect(valuesOf(await readCsv(text, { emptyRows: 'end' }))).toEqual(Array(count).fill(row.replaceAll(',', ' ')));
    expect((await readCsv(text, { emptyRows: 'skip' })).rows).toHaveLength(count + rest.match(/\w.*\n/g).length);
  });

  test.each([
    'name,team\n\nAna,Red\n\nBo,Blue\n\nCy,Red\n\n',
    'name,team\n\nAna,Red\nBo,Blue\nCy,Red\n,\n',
    'name,team\nAna,Red\nBo,Blue\n \nCy,Red\n',
    'name,zip\nAna,007\nBo,008\n\nCy,009\n',
    'name,mail\nAna,a@a.example\nBo,b@a.example\n,\nCy,c@a.example\n',
  ])('the table goes on in %j', async (text) => expect((await readCsv(text)).rows).toHaveLength(3));
});

describe('text that is not UTF-8', () => {
  const file = (name, encoding) => iconv.encode(`id,name\n1,${name}\n`, encoding);

  test.each([
    'Größe 5 €',
    'São João, ações',
    'Forlì',
    'L’Haÿ – cœur',
    'Åsa Sørensen',
    '20 m³ ¿qué?',
    'José’s CAFÉ’S',
    '„Fuß“',
  ])('%s is read as windows-1252', async (name) =>
    expect((await readCsv(file(`"${name}"`, 'windows-1252'))).rows).toEqual([{ id: 1, name }]),
  );

  const long = iconv.encode(`id,name\n1,José\n${`2,${'x'.repeat(50)}\n`.repeat(MANY)}`, 'windows-1252');

  test.each(['Zoë', 'Łukasz', 'it’s', 'Київ', '東', '😀'])('may not hold %s in UTF-8 further down', async (name) => {
    await expect(readCsv(Buffer.concat([long, Buffer.from(`3,${name}\n`)]))).rejects.toThrow(
      `:${MANY + 3}: this line seems to be UTF-8`,
    );
  });

  test('may hold signs after accents further down', async () => {
    const name = 'NESTLÉ® «\xa0Été\xa0» Žižek';
    const { rows } = await readCsv(Buffer.concat([long, iconv.encode(`3,${name}\n`, 'windows-1252')]));
    expect(rows.at(-1).name).toBe(name);
  });

  test.each([
    ['Ana', 'utf-16le'],
    ['José', 'utf-16be'],
    ['東京', 'utf-16le'],
  ])('%s in %s without a byte order mark names that encoding', async (name, encoding) => {
    await expect(readCsv(file(name, encoding))).rejects.toMatchObject(naming(`encoding option to ${encoding}`));
    expect((await readCsv(file(name, encoding), { encoding })).rows).toEqual([{ id: 1, name }]);
  });

  test.each([
    ['Wałęsa', 'windows-1250'],
    ['Němec', 'windows-1250'],
    ['Győr', 'windows-1250'],
    ['Yılmaz', 'windows-1254'],
    ['Müller', 'macintosh'],
    ['Jäger', 'cp850'],
  ])('%s in %s needs the option', async (name, encoding) => {
    await expect(readCsv(file(name, encoding))).rejects.toMatchObject(naming('encoding'));
    expect((await readCsv(file(name, encoding), { encoding })).rows).toEqual([{ id: 1, name }]);
  });
});

describe('quotes', () => {
  test.each([
    [0, ','],
    [MANY, ';'],
  ])('that would join rows whose numbers line up need the option, after %d rows among %j', async (count, mark) => {
    const rows = `${'9,"a\nb",Oslo\n'.repeat(count)}1,"Big pipe,Rome\n2,Bob,Oslo\n3,pipe 5",Rome\n`;
    const text = `id,name,city\n${rows}`.replaceAll(',', mark);
    await expect(readCsv(text)).rejects.toThrow(`:${2 * count + 2}: a quote joins 3 lines`);
    expect((await readCsv(text, { quote: '"' })).rows).toHaveLength(count + 1);
  });

  test.each(['Acme Ltd\n12, Rue de Rivoli', 'Order:\n2, apples\n3, pears'])('around %j are quotes', async (note) => {
    expect((await readCsv(`id,note\n1,"${note}"\n`)).rows).toEqual([{ id: 1, note }]);
  });

  test.each([1, MANY])('around an address with a comma on each line are quotes, in %d rows', async (count) => {
    const { rows } = await readCsv(`id,address,land\n${'1,"12 Main St, Apt 4\nSalem, OR",US\n'.repeat(count)}`);
    expect(rows).toEqual(Array(count).fill({ id: 1, address: '12 Main St, Apt 4\nSalem, OR', land: 'US' }));
  });

  test.each([0, MANY])('that would join the rows of a TSV file need the option, after %d rows too', async (count) => {
    const text = `id\ttitle\tn\n${'9\tplain\t9\n'.repeat(count)}1\t"Live\t3\n2\tSongs\t4\n3\t12"\t5\n`;
    await expect(readCsv(text)).rejects.toThrow(`:${count + 2}: a quote joins 3 lines`);
    expect(valuesOf(await readCsv(text, { quote: 'none' })).slice(count)).toEqual([
      '1 "Live 3',
      '2 Songs 4',
      '3 12" 5',
    ]);
    expect((await readCsv(text, { quote: '"' })).rows).toHaveLength(count + 1);
  });

  test.each([0, MANY])(
    'around a cell of a TSV file with bare ones need the option, after %d rows too',
    async (count) => {
      const text = `id\ttitle\n${'9\tplain\n'.repeat(count)}1\t"Heroes"\n${'9\tplain\n'.repeat(count)}2\t12" single\n`;
      await expect(readCsv(text)).rejects.toThrow(`:${count + 2}: the quotes around "Heroes" may be part`);
      expect((await readCsv(text, { quote: 'none' })).rows[count].title).toBe('"Heroes"');
      expect((await readCsv(text, { quote: '"' })).rows[count].title).toBe('Heroes');
    },
  );

  test.each([
    ['"a\tb"\n2\t12" single', ['1 a\tb', '2 12" single']],
    ['"Heroes"\n2\t"12"" single"', ['1 Heroes', '2 12" single']],
  ])('in a TSV file are quotes if they are needed, or none is bare: %j', async (cells, values) => {
    expect(valuesOf(await readCsv(`id\ttitle\n1\t${cells}\n`))).toEqual(values);
  });

  test('around a line break in a TSV file are quotes', async () => {
    expect((await readCsv(`id\tnote\n${'1\t"a\nb"\n'.repeat(MANY)}`)).rows.at(-1)).toEqual({ id: 1, note: 'a\nb' });
  });

  test.each(['', '\n'])('may be another mark, in a file that is copied too', async (gap) => {
    const text = `id,note\n${gap}${`1,'it''s, "x"'\n`.repeat(500)}`;
    expect(new Set(valuesOf(await readCsv(text, { quote: "'" })))).toEqual(new Set([`1 it's, "x"`]));
  });
});

describe('ids from a spreadsheet', () => {
  test.each(['="00420"', '"=""00420"""'])('%s is that text', async (cell) => {
    expect((await readCsv(`n,zip\n${'1,x y\n'.repeat(MANY)}2,${cell}\n`)).rows.at(-1).zip).toBe('00420');
    expect((await readCsv(`n,zip\n1,${cell.replace('00', '')}\n`)).rows).toEqual([{ n: 1, zip: '420' }]);
  });

  test.each([0, 500])('4.00012E+15 among long ones is damage, in row %d too', async (at) => {
    const text = `id\n${Array(500).fill('4000123456789012').toSpliced(at, 0, '4.00012E+15').join('\n')}\n`;
    await expect(readCsv(text)).rejects.toThrow('4.00012E+15 among long ids is damaged');
    expect((await readCsv(text, { columns: { id: 'text' } })).rows[at].id).toBe('4.00012E+15');
  });

  test.each([0, 500])('9.40011E+21 among long ones with letters is damage, in row %d too', async (at) => {
    const ids = Array.from({ length: 500 }, (_, n) => `1Z999AA10123456${n}`).toSpliced(at, 0, '9.40011E+21');
    await expect(readCsv(`id\n${ids.join('\n')}\n`)).rejects.toThrow('9.40011E+21 among long ids is damaged');
    expect((await readCsv(`value\n${ids.join('\n')}\nany text\n`)).rows[at].value).toBe('9.40011E+21');
  });

  test('alone it stays text, and among measurements it is a number', async () => {
    expect((await readCsv('id\n4.00012E+15\n')).warnings).toContain('rounded');
    expect(await readCsv('v\n4.00012E+15\n0.5\n')).toMatchObject({ rows: [{ v: 4.00012e15 }, {}], warnings: '' });
  });
});

describe('fixed widths', () => {
  const read = (text, options = {}) => readAll({ 'a.txt': text }, { fields: { name: 6, n: 4 }, ...options });

  test.each([
    ['Lind  1234\nMörk 9876\n', undefined, 'Mörk 9876'],
    ['Lind  1234\nMörk  9876\n', undefined, 'Mörk 9876'],
    ['Lind  1234\n東京  9876\n', 'shift_jis', '東京 9876'],
  ])('count bytes or characters, as the lines show: %j', async (text, encoding, last) => {
    expect(valuesOf(await read(iconv.encode(text, encoding ?? 'utf8'), { encoding }))).toEqual(['Lind 1234', last]);
  });

  test('need the option where uneven lines hint at bytes', async () => {
    const text = 'Lind  1\nMörk 98\nBo    7\n';
    await expect(read(text)).rejects.toMatchObject(naming('widths_in'));
    expect(valuesOf(await read(text, { widthsIn: 'bytes' }))).toEqual(['Lind 1', 'Mörk 98', 'Bo 7']);
  });

  test.each(['Lind  1234\nBerg  98', 'Lind  12  \nBe\n'])('do not take a line that is cut short: %j', async (text) => {
    await expect(read(text)).rejects.toThrow(':2: the line is cut short');
    expect((await read(text, { shortRows: 'pad' })).rows).toHaveLength(2);
  });

  test('given as positions do not cut a number that overruns the last one', async () => {
    const options = { fields: { id: '1-3', n: '4-6' } };
    await expect(readAll({ 'a.txt': '001 12\n0021234\n003  7\n' }, options)).rejects.toThrow(':2: the line goes on');
    expect(valuesOf(await readAll({ 'a.txt': '0011239\n0024569\n' }, options))).toEqual(['001 123', '002 456']);
  });

  const positions = { fields: { id: '1-4', n: '5-10', name: '11-18' } };
  const records = ['0001000150Ana     ', '0002000200Bob     ', '0003000300Cy      ', '0004000400Di      '];
  const [ana, bob, cy, di] = records;

  test.each([
    ['no line ends', records.join(''), 1],
    ['two records and no line end', ana + bob, 1],
    ['more than the fields name', `${records.map((record) => `${record}Rome 7`).join('')}\x1a`, 1],
    ['another mark between records', records.join('\x1e'), 1],
    ['a header record', `HDR 2024-01-31    ${records.join('')}`, 1],
    ['a last record without its blanks', [...records, ana].join('').trimEnd(), 1],
    ['letters of two bytes', `0001000150Zoë    ${bob}${cy}`, 1],
    ['one line end missing', `${ana}\n${bob}${cy}\n${di}\n`, 2],
    ['one missing above a trailer', `${ana}\n${bob}${cy}\n${di}\n${ana}\n9999000004 records in all\n`, 2],
    ['one missing among trimmed lines', `${ana}\n${bob}${cy}\n${di}\n`.replaceAll(' ', ''), 2],
  ])('given as positions lose no record of a file with %s', async (_, text, line) => {
    await expect(read(text, positions)).rejects.toThrow(`:${line}: the line seems to hold several records`);
  });

  test.each([
    [`${ana}Rome        IT  2024-01-31 paid in full`],
    records.map((record) => `${record}${record}`),
    [ana, `${bob}call after 6 or so`, cy, `${di}moved`],
    records.map((record, index) => `${record}${'12 High Street '.repeat(index)}`.trimEnd()),
  ])('given as positions may name a part of %j', async (...lines) => {
    const { rows } = await read(lines.join('\n'), positions);
    expect(rows.map(({ name }) => name)).toEqual(['Ana', 'Bob', 'Cy', 'Di'].slice(0, lines.length));
  });

  test('may end their lines with NEL, unless they have other line ends', async () => {
    expect((await read(`${records.join('\x85')}\x85`, positions)).rows).toHaveLength(4);
    expect(valuesOf(await read('So\x85on 1234\nBerg  9876\n'))).toEqual(['So\x85on 1234', 'Berg 9876']);
  });

  test('keep the first line under the command', async () => {
    const place = folder({ 'a.txt': 'a1\nb2\n' });
    await place.ok('load', 'a.txt', '--field', 'name=1', '--field', 'n=1', '--into', 's.t');
    expect(await place.query('select sum(n) as n from s.t')).toEqual([{ n: 3 }]);
  });
});

describe('XML names', () => {
  const bill = (body, bindings) => `<list xmlns="urn:bill" ${bindings}><bill>${body}</bill></list>`;
  const first = bill('<b:sum b:unit="a">5</b:sum>', 'xmlns:b="urn:basic"');

  test('go by namespace, not by prefix', async () => {
    const files = {
      '1.xml': first,
      '2.xml': bill('<n:sum n:unit="b">7</n:sum>', 'xmlns:n="urn:basic"'),
      '3.xml': bill('<b:sum>8</b:sum><o:id>3</o:id>', 'xmlns:b="urn:other" xmlns:o="urn:bill"'),
    };
    expect((await readAll(files, { records: 'bill' })).rows).toEqual([
      { 'b:sum': { 'b:unit': 'a', text: '5' }, 'b:sum_2': null, id: null },
      { 'b:sum': { 'b:unit': 'b', text: '7' }, 'b:sum_2': null, id: null },
      { 'b:sum': null, 'b:sum_2': 8, id: 3 },
    ]);
  });

  test('tell records of two namespaces apart', async () => {
    const read = (records, body) =>
      readAll({ 'a.xml': `<list xmlns:o="urn:o" xmlns:p="urn:o" xmlns:a="urn:a">${body}</list>` }, { records });
    const mixed = '<o:record n="1"/><a:record n="2"/><p:record n="3"/><record n="4"/>';
    expect(valuesOf(await read('o:record', mixed))).toEqual(['1', '3']);
    expect(valuesOf(await read('list/:record', mixed))).toEqual(['4']);
    for (const records of ['record', 'z:record'])
      await expect(read(records, mixed)).rejects.toThrow('could mean <o:record> or <a:record>');
    const wrapped = '<record><body><m:record xmlns:m="urn:m" n="5"/></body></record>';
    await expect(read('m:record', wrapped)).rejects.toThrow('could mean <record> or <m:record>');
    expect(valuesOf(await read('body/m:record', wrapped))).toEqual(['5']);
  });

  test("keep the last run's prefix", async () => {
    const place = workplace();
    for (const [sum, prefix] of ['b', 'n'].entries()) {
      place.write({ 'a.xml': bill(`<${prefix}:sum>${5 + sum}</${prefix}:sum>`, `xmlns:${prefix}="urn:basic"`) });
      await place.run({ a: { read: 'a.xml', records: 'bill' }, t: { load: 's.t', from: 'a', mode: 'append' } });
    }
    expect(await place.select('from s.t')).toEqual([{ 'b:sum': 5 }, { 'b:sum': 6 }]);
  });
});

describe('a name', () => {
  const names = ['Zürich [1].CSV', 'Zürich [1].csv'.normalize('NFD')];

  test.each(names)('%s matches a glob as a person reads it', async (name) => {
    expect((await readAll({ [name]: 'id\n1\n' }, {}, 'zürich*.csv')).rows).toEqual([{ id: 1 }]);
    for (const members of ['Zürich*.csv', 'Zürich [1].csv']) {
      const files = { 'a.zip': zip([[Buffer.from(name), 'id\n1\n']]) };
      expect((await readAll(files, { members })).rows).toEqual([{ id: 1 }]);
    }
  });
});
