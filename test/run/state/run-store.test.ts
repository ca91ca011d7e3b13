import { expect, test } from 'vitest';
import { folder } from '../../support/folder.js';

const FILES = { 'a.csv': 'id\n1\n' };

test('a damaged run record does not stop later commands', async () => {
  const place = folder({ ...FILES, '.rowsmith/runs/20200101-000000000-0000/run.json': '' });
  expect((await place.ok('load', 'a.csv', '--into', 's.t')).stderr).toContain('run.json is damaged');
});
