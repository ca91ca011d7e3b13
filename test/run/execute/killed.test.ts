import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { coldFolder, folder } from '../../support/folder.js';

test('a run that was killed on another host goes on in a copy of its project, once it is taken over', async () => {
  const there = folder({
    'rowsmith.yaml':
      'name: p\nsteps:\n  a: {read: a.csv}\n  keep: {load: s.t, from: a, mode: append}\n  b: {read: b.csv}',
    'a.csv': 'id\n1\n',
  });
  const { id } = JSON.parse((await there.run('run', '--json')).stdout);
  const file = `.rowsmith/runs/${id}/run.json`;
  const record = { ...JSON.parse(there.read(file)), status: 'running', process: { host: 'elsewhere', pid: 1 } };
  const here = folder({ 'b.csv': 'id\n2\n' });
  cpSync(there.path(), here.path(), { recursive: true });
  rmSync(there.path(), { recursive: true });
  here.write({ [file]: JSON.stringify(record) });

  expect(await here.run('retry')).toMatchObject({ code: 2, stderr: expect.stringContaining('--take-over') });
  await here.ok('retry', '--take-over');
  expect(await here.query('from s.t')).toEqual([{ id: 1 }]);
  expect(there.has('')).toBe(false);
});

describe('kill -9', () => {
  const ROWS = 200_000;
  const input = `id,v\n${Array.from({ length: ROWS }, (_, id) => `${id},value ${id}\n`).join('')}`;
  const append = ['load', 'in.csv', '--into', 's.t', '--mode', 'append'];
  const count = async (place) => (await place.query('select count(*) n from s.t'))[0].n;

  test('at any moment leaves the old table or the new, and the same command then adds the rows once', async () => {
    const place = coldFolder({ 'in.csv': input });
    const started = performance.now();
    await place.ok(...append);
    const duration = performance.now() - started;
    let loads = 1;
    for (const share of [0.5, 0.65, 0.8, 0.9]) {
      place.write({ 'in.csv': input.replaceAll('value', `load ${loads}`) });
      const { child, done } = place.start(...append);
      await sleep(duration * share);
      child.kill('SIGKILL');
      await done;
      expect([loads * ROWS, (loads + 1) * ROWS]).toContain(await count(place));
      const runs = JSON.parse((await folder().ok('runs', '--json', '--project', place.path())).stdout);
      if (runs.filter(({ status }) => status === 'done').length === loads) await place.ok(...append);
      expect(await count(place)).toBe(++loads * ROWS);
    }
  });

  test('just after the commit, the receipt stops a second append', async () => {
    const place = coldFolder({ 'in.csv': 'id\n1\n' });
    await place.ok(...append);
    const [id] = readdirSync(place.path('.rowsmith/runs'));
    const file = place.path(`.rowsmith/runs/${id}/run.json`);
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll('"done"', '"running"'));
    rmSync(place.path(`.rowsmith/runs/${id}/data`), { recursive: true, force: true });
    await place.ok('retry');
    expect(await count(place)).toBe(1);
  });
});
