import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sourceFile } from '../../../src/connectors/files/source.js';
import { bytesIn, withZip } from '../../../src/connectors/files/zip.js';
import { workplace } from '../../support/pipeline.js';
import { PROGRAMS } from '../../support/programs.js';
import { SEED } from '../../support/random.js';
import { readAll } from '../../support/read.js';
import { findProgram } from '../../support/servers.js';

const VALUES = `
  select * from (values
    (1, 12.50, 0.1::double, true, date '2024-02-29', timestamp '2024-01-02 03:04:05', timestamptz '2024-01-02 02:00:00+02', '=1+1'),
    (1234567890123456789, -0.05, 1e300, false, date '1899-12-31', timestamp '2024-01-02 03:04:05.000001', null, '007'),
    (999999999999999, null, null, null, null, null, null, '')
  ) as t(id, price, ratio, paid, day, seen, instant, "=note")`;

async function written(sql, files = {}) {
  const place = workplace(files);
  await place.run({ rows: { sql }, out: { write: 'out.xlsx', from: 'rows' } });
  return place;
}

const readBack = (place, options = {}) => readAll({ 'a.xlsx': readFileSync(place.path('out.xlsx')) }, options);
const part = async (place, name) =>
  withZip(await sourceFile(place.path('out.xlsx')), (entries) =>
    text(bytesIn(entries.find(({ filename }) => filename === name))),
  );

test('values are typed cells where a cell holds them, and read back the same', async () => {
  const place = await written(VALUES);
  const { lines, warnings } = await readBack(place);
  expect([...lines, warnings]).toEqual([
    '{"id":1,"price":12.50,"ratio":0.1,"paid":true,"day":"2024-02-29","seen":"2024-01-02T03:04:05","instant":"2024-01-02T00:00:00Z","=note":"=1+1"}',
    '{"id":1234567890123456789,"price":-0.05,"ratio":1e300,"paid":false,"day":"1899-12-31","seen":"2024-01-02T03:04:05.000001","instant":null,"=note":"007"}',
    '{"id":999999999999999,"price":null,"ratio":null,"paid":null,"day":null,"seen":null,"instant":null,"=note":""}',
    '',
  ]);
  const xml = await part(place, 'xl/worksheets/sheet1.xml');
  const texts = [...xml.matchAll(/r="([A-Z][2-9])"[^>]* t="inlineStr"/g)].map(([, address]) => address);
  expect(texts).toEqual(['H2', 'A3', 'E3', 'F3', 'H3', 'H4']);
  expect(xml).toMatch(/state="frozen".*<col min="1" max="1" width="21"/);
  const styles = await part(place, 'xl/styles.xml');
  const style = styles.split('<cellXfs')[1].match(/<xf [^>]*/g)[/r="A1"[^>]* s="(\d+)"/.exec(xml)[1]];
  expect(styles.match(/<font>.*?<\/font>/g)[/fontId="(\d+)"/.exec(style)[1]]).toContain('<b/>');
});

test.each([
  [
    ['a', 'kg', 'm'],
    ['b', '1', '2'],
    ['c', '3', '4'],
  ],
  [
    [null, 'kg', 'm'],
    ['b', '1', '2'],
    ['c', '3', '4'],
  ],
  [
    ['a', '1', '2'],
    ['b', '3', '4'],
    ['Total', '4', '6'],
  ],
  [
    ['a', 'x', 'y'],
    [null, null, null],
    ['Source', null, null],
    [null, null, null],
  ],
])('no row of it is taken for units, totals or a footer: %j', async (...rows) => {
  const wanted = rows.map(([name, mass, length]) => ({ name, mass, length }));
  const place = workplace({ 'in.json': JSON.stringify(wanted) });
  await place.run({ rows: { read: 'in.json' }, out: { write: 'out.xlsx', from: 'rows' } });
  expect(await readBack(place)).toMatchObject({ rows: wanted, warnings: '' });
});

test('any text survives', async () => {
  const unit = fc.constantFrom(...'a <&>"\r\n\t\0\x01é\uFFFF_', '😀', '_x0041', '_x005F_', ']]>');
  const rows = fc.sample(fc.string({ unit }), { seed: SEED, numRuns: 2000 }).map((s, id) => ({ id, s }));
  const place = workplace({ 'in.json': JSON.stringify(rows) });
  await place.run({ rows: { read: 'in.json' }, out: { write: 'out.xlsx', from: 'rows' } });
  expect((await readBack(place)).rows).toEqual(rows);
});

test('each input is a sheet, with a name that Excel accepts', async () => {
  const [place, long] = [workplace(), 'a_name_of_more_than_thirty_one_letters'];
  const names = ['history', `${long}_1`, `${long}_2`];
  const inputs = Object.fromEntries(names.map((name, n) => [name, { sql: `select ${n} as n, [1] as rowid` }]));
  const { steps } = await place.run({ ...inputs, out: { write: 'out.xlsx', from: names } });
  expect(steps.out.rows).toBe(3);
  for (const [n, sheet] of [
    'history (2)',
    'a_name_of_more_~y_one_letters_1',
    'a_name_of_more_~y_one_letters_2',
  ].entries())
    expect((await readBack(place, { sheet })).rows).toEqual([{ n, rowid: '[1]' }]);
});

test.each([
  ['from range(1048576)', 'more than the 1,048,575 rows'],
  [`select repeat('😀', 16384) as s`, 'column "s" of "rows" has a value of 32,768 characters'],
])('%s does not fit, and the old file stays', async (sql, message) => {
  const place = workplace({ 'out.xlsx': 'old' });
  await expect(place.run({ rows: { sql }, out: { write: 'out.xlsx', from: 'rows' } })).rejects.toThrow(message);
  expect(place.read('out.xlsx')).toBe('old');
});

test('sheets that differ only in the middle of long names are refused', async () => {
  const names = [2023, 2024].map((year) => `monthly_revenue_by_region_and_product_${year}_before_any_returns`);
  const inputs = Object.fromEntries(names.map((name) => [name, { sql: 'select 1 as n' }]));
  await expect(workplace().run({ ...inputs, out: { write: 'out.xlsx', from: names } })).rejects.toThrow(
    'the same name',
  );
});

test('a column of times shows fractions of a second if it has any', async () => {
  const place = await written(`
    select timestamp '2024-03-31 23:59:59.997' as a, timestamptz '2024-03-31 23:59:59.997+00' as b,
      time '23:59:59.5' as c, timestamp '2024-03-31 23:59:59' as d`);
  const formats = [...(await part(place, 'xl/styles.xml')).matchAll(/formatCode="(.*?)"/g)].map(([, code]) => code);
  expect(formats).toEqual([
    'yyyy-mm-dd hh:mm:ss.000',
    'yyyy-mm-dd hh:mm:ss.000 &#34;UTC&#34;',
    'hh:mm:ss.000',
    'yyyy-mm-dd hh:mm:ss',
  ]);
  expect((await readBack(place)).rows).toEqual([
    { a: '2024-03-31T23:59:59.997', b: '2024-03-31T23:59:59.997Z', c: '23:59:59.500', d: '2024-03-31T23:59:59' },
  ]);
});

const calc = findProgram(PROGRAMS.libreOffice);

test.skipIf(!calc)('LibreOffice shows the same values', async () => {
  const place = await written(
    `${VALUES} union all by name select ' a<&' || chr(10) || '_x0041_ icon_x2_dark ' as "=note"`,
  );
  // Text cells are quoted, and the others are as they are shown.
  const filter = 'csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,true,true,true';
  execFileSync(calc, [`-env:UserInstallation=file://${place.path('profile')}`, '--convert-to', filter, 'out.xlsx'], {
    cwd: place.path(),
    stdio: 'ignore',
  });
  expect(place.read('out.csv').split('\n').slice(1)).toEqual([
    '1,12.50,0.1,TRUE,2024-02-29,2024-01-02 03:04:05,2024-01-02 00:00:00 UTC,"=1+1"',
    '"1234567890123456789",-0.05,1E+300,FALSE,"1899-12-31","2024-01-02T03:04:05.000001",,"007"',
    '999999999999999,,,,,,,',
    ',,,,,,," a<&',
    '_x0041_ icon_x2_dark "',
    '',
  ]);
});

test('values at the edges of their types are written', async () => {
  const place = await written(`
    select 'infinity'::date as a, '-infinity'::timestamp as b, time '10:30:00' as c, 0.5::decimal(38, 38) as d, 'nan'::double as e,
      interval 1 month as f, 'hi'::blob as g, 0.1::float as h, timestamp_ns '2024-01-02 03:04:05.123456789' as i,
      170141183460469231731687303715884105727 as j, 'x'::enum('x') as k, timestamp_s '2024-01-02 03:04:05' as l`);
  expect(Object.values((await readBack(place)).rows[0])).toEqual([
    ...['infinity', '-infinity', '10:30:00', 0.5, 'NaN', '1 month', 'aGk=', 0.1, '2024-01-02T03:04:05.123456789'],
    ...['170141183460469231731687303715884105727', 'x', '2024-01-02T03:04:05'],
  ]);
});
