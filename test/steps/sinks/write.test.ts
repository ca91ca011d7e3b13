import { execFileSync } from 'node:child_process';
import { chmodSync, lstatSync, statSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { folder } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';

const FILES = { 'a.csv': 'id\n1\n' };
const a = { read: 'a.csv' };

describe('a write', () => {
  test('keeps the permissions of the file, and a link to it', async () => {
    const place = workplace({ ...FILES, 'real.csv': 'old' });
    chmodSync(place.path('real.csv'), 0o600);
    symlinkSync('real.csv', place.path('link.csv'));
    await place.run({ a, out: { write: 'link.csv', from: 'a' } });
    expect(place.read('real.csv')).toBe('id\n1\n');
    expect(statSync(place.path('real.csv')).mode & 0o777).toBe(0o600);
    expect(lstatSync(place.path('link.csv')).isSymbolicLink()).toBe(true);
  });

  test.each([
    ['pipe.csv', 'a device or a pipe'],
    ['gs://bucket/a.csv', 'gs:// is not a kind of place'],
    ['~/a.csv', 'home folder'],
  ])('to %s is refused', async (write, message) => {
    const place = workplace(FILES);
    execFileSync('mkfifo', [place.path('pipe.csv')]);
    await expect(place.run({ a, out: { write, from: 'a' } })).rejects.toThrow(message);
  });

  test.each([{ write: 'out.csv' }, { load: 's.t' }])('%o twice needs an order', async (sink) => {
    const place = workplace(FILES);
    const one = { ...sink, from: 'a' };
    await expect(place.run({ a, one, two: one })).rejects.toThrow('"one" also fills');
    expect((await place.run({ a, one, two: { ...one, after: 'one' } })).status).toBe('done');
  });
});

describe('text that a spreadsheet would run', () => {
  const formulas = ['=HYPERLINK(A1)', '+A1', '-1+1', '- item', '@SUM(1)', '@a|b', '\t=1', ' =1', "-2+3+cmd|'x'!A0"];
  const harmless = ['+15551234', '+1 (555) 123-4567', '-5', '-1.5e-3', '-5%', '@ana', '-', '--', '=', 'a=1', '1+1'];
  const written = async (write, options = {}) => {
    const place = workplace({ 'in.json': JSON.stringify([...formulas, ...harmless].map((s) => ({ '=s': s }))) });
    const { steps } = await place.run({ a: { read: 'in.json' }, out: { write, from: 'a', ...options } });
    return [place.read(write).replaceAll('"', '').split('\n').slice(0, -1), steps.out.note];
  };

  test.each(['out.csv', 'out.tsv'])('is kept as text in %s, and counted', async (name) => {
    expect(await written(name)).toEqual([
      [...['=s', ...formulas].map((text) => `'${text}`), ...harmless],
      expect.stringContaining('10 cells that a spreadsheet would run'),
    ]);
  });

  test('is written as it is on request', async () => {
    expect(await written('out.csv', { escapeFormulas: false })).toEqual([
      ['=s', ...formulas, ...harmless],
      expect.not.stringContaining('cells'),
    ]);
  });
});

test.each([0, 1, 300_000])('a .json file is an array, of %d rows too', async (rows) => {
  const place = workplace();
  await place.run({ a: { sql: `select range as n from range(${rows})` }, out: { write: 'out.json', from: 'a' } });
  expect(JSON.parse(place.read('out.json')).map(({ n }) => n)).toEqual([...Array(rows).keys()]);
});

test('a var in the path takes a date format', async () => {
  const steps = (format) => `vars: { day: 2024-03-09T07:05:00+02:00 }
steps:
  a: { read: a.csv }
  out: { write: "out/\${vars.day:${format}}.csv", from: a }`;
  for (const format of ['YYYY/MM/DD-HHmm', '%Y/%m/%d-%H%M']) {
    const place = folder({ ...FILES, 'rowsmith.yaml': steps(format) });
    await place.ok('run');
    expect(place.read('out/2024/03/09-0705.csv')).toBe('id\n1\n');
    expect((await place.run('run', '--var', 'day=soon')).stderr).toContain('the var day is not a date');
  }
});
