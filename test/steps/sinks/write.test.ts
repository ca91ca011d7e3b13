import { execFileSync } from 'node:child_process';
import { chmodSync, lstatSync, statSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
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
