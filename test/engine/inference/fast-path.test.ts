import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { Matcher } from '../../../src/engine/inference/matcher.js';
import { fittingRun } from '../../../src/engine/inference/scanner.js';
import { TextProfile } from '../../../src/engine/inference/text-profile.js';
import { JsonSurvey } from '../../../src/engine/json/infer.js';
import { runs } from '../../support/random.js';
import { readAll } from '../../support/read.js';

/** Columns of ordinary values, with near misses of them in late rows, where only the scanner looks. */
const FAMILIES = [
  ['1', '-20', '300', '0'],
  ['1.5', '-20.25', '7'],
  ['1,5', '-20,25', '7'],
  ['1,234.50', '12,345,678', '7'],
  ['1.234.567,5', '1\u00a0234', '7'],
  ['0.30000000000000004', '1234567.1234567891', '1e+300'],
  ['1234567890123456789', '-123456789012345678', '9007199254740992'],
  ['1.5e-05', '2.25E+03', '1e-7', '0.5'],
  ['1.2345678901234567e-05', '9.87654321e+17', '3e+20'],
  ['true', 'FALSE'],
  ['2024-02-29', '1999-12-31'],
  ['2024-02-29T10:00:00', '2024-01-01T23:59:59.123456'],
  ['2024-02-29T10:00:00Z', '2024-01-01T23:59:59+02:00'],
  ['01/02/2024', '3/4/2020'],
  ['Dec 25, 2024', 'MAY 1, 2020 1:05 PM'],
  [' 1', '22 ', 'n/a', '3'],
  ['plain', 'é 日本 🎉', 'two\nlines', 'a "b"', 'c\r\nd'],
  ['', '\u00a0', '\u3000', ' '],
];
const edit = fc.tuple(fc.nat(30), fc.nat(1), fc.constantFrom(...'0139.,-+e :/TZ"\\\n\0é', '', '99999'));
function edited(text, edits) {
  const letters = [...text];
  for (const [at, cut, put] of edits) letters.splice(at % (letters.length + 1), cut, put);
  return letters.join('');
}
const family = fc.constantFrom(...FAMILIES);
const surprises = fc.array(fc.record({ column: fc.nat(), value: fc.nat(), edits: fc.array(edit, { maxLength: 2 }) }), {
  maxLength: 4,
});

function table(columns, late) {
  const usual = (row) => columns.map((values, column) => ((row + column) % 11 ? values[row % values.length] : null));
  const rows = Array.from({ length: 80 }, (_, row) => usual(row));
  for (const { column, value, edits } of late) {
    const values = columns[column % columns.length];
    rows.push(usual(value).with(column % columns.length, edited(values[value % values.length], edits)), usual(1));
  }
  return rows;
}

/** Returns how many records the fast path skipped. */
async function expectSame(files, options) {
  const read = async () => {
    const rejects = [];
    const reject = ({ line, cause, record }) => rejects.push({ line, cause, record });
    const anywhere = (text) => text.replace(/\S*\bin\.\w+/g, 'in');
    const { types, lines, warnings } = await readAll(files, { ...options, reject }).catch((error) => ({
      warnings: error.message,
    }));
    return { types, lines, rejects, warnings: anywhere(warnings) };
  };
  const skip = vi.spyOn(Matcher.prototype, 'skip');
  const fast = await read();
  const skipped = skip.mock.results.reduce((sum, { value }) => sum + (value?.records ?? 0), 0);
  skip.mockReturnValue(undefined);
  vi.spyOn(Matcher.prototype, 'nearFit').mockReturnValue(undefined);
  expect(fast).toEqual(await read());
  vi.restoreAllMocks();
  return skipped;
}

afterEach(() => vi.restoreAllMocks());

describe('the fast and the careful path give the same types, values, warnings and rejects', () => {
  const columns = fc.array(family, { minLength: 1, maxLength: 3 });
  const declared = fc.constantFrom(undefined, undefined, 'integer', 'decimal(9,2)', 'double', 'date', 'timestamptz');

  test('for CSV', async () => {
    let skipped = 0;
    const layout = fc.tuple(fc.constantFrom(',', ';', '\t', '¦'), fc.constantFrom('\n', '\r\n', '\r'), fc.boolean());
    await fc.assert(
      fc.asyncProperty(columns, surprises, layout, declared, async (values, late, [mark, end, quotesAll], type) => {
        const cell = (text) =>
          text !== null && (quotesAll || /^$|["\r\n]/.test(text) || text.includes(mark))
            ? `"${text.replaceAll('"', '""')}"`
            : text;
        const rows = [values.map((_, index) => `c${index}`), ...table(values, late)];
        const text = rows.map((row) => row.map(cell).join(mark) + end).join('');
        skipped += await expectSame({ 'in.csv': text }, { delimiter: mark, columns: type && { c0: type } });
      }),
      runs(60),
    );
    expect(skipped).toBeGreaterThan(0);
  });

  test('for JSON', async () => {
    let skipped = 0;
    await fc.assert(
      fc.asyncProperty(columns, surprises, declared, async (values, late, type) => {
        const value = (text) => (/^(-?\d[\d.e+]*|true)$/.test(text) ? text : JSON.stringify(text));
        const lines = table(values, late).map((row, index) => {
          const members = row.map((text, column) => `"c${column}": ${column === 2 ? `[${value(text)}]` : value(text)}`);
          return `{${index % 2 ? members : members.reverse()}}\n`;
        });
        skipped += await expectSame({ 'in.jsonl': lines.join('') }, { columns: type && { c0: type } });
      }),
      runs(60),
    );
    expect(skipped).toBeGreaterThan(0);
  });
});

test('a value passes the scanner only if it matches its pattern and leaves the verdict as it is', () => {
  let passed = 0;
  const conventions = fc.record({ delimiter: fc.constantFrom(',', ';', '\t') });
  fc.assert(
    fc.property(family, conventions, surprises, (values, given, late) => {
      const profile = new TextProfile(given);
      for (const text of [...values, ...values, ...values]) profile.add(text);
      const verdict = () => {
        const { type, doubt, range, sql } = profile.verdict(true);
        return { type, doubt, range: { ...range }, sql: sql('v') };
      };
      for (const { value, edits } of late) {
        const [rule, before, text] = [profile.rule(), verdict(), edited(values[value % values.length], edits)];
        const plan = { format: 'csv', delimiter: ',', quote: '"', lineEnd: '\n', cells: [undefined, rule] };
        const { records } = fittingRun(plan, Buffer.from(`x,"${text.replaceAll('"', '""')}"\n`), 0);
        const matches = !rule || (new RegExp(`^(?:${rule.pattern})$`).test(text) && !text.includes('"'));
        const lines = `x,"${text}"`.split(/[\r\n]+/);
        const mayJoinRows = lines.length > 1 && lines.every((line) => line.split(',').length === 2);
        if (records > 0 || !rule?.checksDouble) expect(records > 0).toBe(matches && !mayJoinRows);
        profile.add(text);
        if (records > 0) expect(verdict()).toEqual(before);
        passed += records;
      }
    }),
    runs(1500),
  );
  expect(passed).toBeGreaterThan(0);
});

test('the scanner passes no damaged JSON, and none that the shape lacks', () => {
  const usual = String.raw`{"a":[1.5,-20,null],"long key of many bytes":{"b":"x\n\u00e9\ud83c\udf89","c":true},"d":"2024-02-29"}`;
  const damage = fc.tuple(
    fc.nat(200),
    fc.nat(2),
    fc.constantFrom(...'{}[],:"\\ \t\r01dea.-', '', '"c":false,', '"d":null,'),
  );
  const found = (line) => {
    const [survey, faults] = [new JsonSurvey(), []];
    survey.scanLines(Buffer.from(`${usual}\n`.repeat(16)), () => expect.unreachable());
    survey.scanLines(Buffer.from(`${line}\n`), (fault) => faults.push(fault));
    return { faults, records: survey.records, plan: survey.shape.plan() };
  };
  const study = vi.spyOn(JsonSurvey.prototype, 'study');
  found(usual);
  expect(study.mock.calls.length).toBeLessThan(17);
  study.mockRestore();
  fc.assert(
    fc.property(fc.array(damage, { maxLength: 2 }), (edits) => {
      const fast = found(edited(usual, edits));
      const skip = vi.spyOn(Matcher.prototype, 'skip').mockReturnValue(undefined);
      expect(fast).toEqual(found(edited(usual, edits)));
      skip.mockRestore();
    }),
    runs(600),
  );
});

test.each([
  ['empty texts among nulls', (row) => `${row},${Array(200).fill(row % 50 ? '' : '""')},${row * 3}`, 202],
  ['line breaks in cells', (row) => `${row},"a\n""b""\nc"`, 2],
  ['exponents', (row) => `${row},${(row / 7000).toExponential(3)}`, 2],
  ['doubles with all their digits', (row) => `${row},${Math.sqrt(row + 0.5)}`, 2],
])('few records are inspected in a file with %s', async (_, line, width) => {
  const inspected = vi.spyOn(Matcher.prototype, 'inspected');
  const header = Array.from({ length: width }, (_, index) => `c${index}`);
  const { rows } = await readAll({
    'in.csv': [header, ...Array.from({ length: 1000 }, (_, row) => line(row))].join('\n'),
  });
  expect(rows.length).toBe(1000);
  expect(inspected.mock.calls.length).toBeLessThan(150);
});

test.each([0, 1, 15, 16, 17, 32])(
  'a key is not taken for the one of %d bytes that was expected there',
  async (length) => {
    const key = 'k'.repeat(length);
    const others = [...new Set([`${key}k`, `${key}"`, `${key.slice(1)}x`, key.slice(1)])].filter(
      (other) => other !== key,
    );
    const line = (name: string): string => `${JSON.stringify({ doc: { [name]: 1 } })}\n`;
    const survey = new JsonSurvey();
    survey.scanLines(
      Buffer.from(others.map((other) => line(key).repeat(500) + line(other)).join('')),
      expect.unreachable,
    );
    expect([...survey.shape.members.get('doc').members.keys()]).toEqual([key, ...others]);
  },
);
