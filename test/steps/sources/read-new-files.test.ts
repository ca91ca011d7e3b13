import { appendFileSync, mkdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runPipeline } from 'rowsmith';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { coldFolder, folder, project, until } from '../../support/folder.js';
import { workplace } from '../../support/pipeline.js';
import { cases, randomFrom, SEED } from '../../support/random.js';
import { hasS3, hasSftp, useS3, useSftp } from '../../support/remote.js';
import { warningsOf } from '../../support/state.js';
import { onBothWarehouses } from '../../support/warehouses.js';
import { zip as archive } from '../../support/zip.js';

const NEW = { read: 'in/*', onlyNew: true, settle: 0, fileColumn: 'file' };

function landing(files, step = {}, between = undefined) {
  const place = workplace(files);
  const steps = {
    files: { ...NEW, ...step },
    ...(between && { between }),
    keep: { load: 's.t', from: between ? 'between' : 'files' },
  };
  const ids = async () => (await place.select('select id from s.t order by id')).map(({ id }) => id);
  return { ...place, ids, run: (options = {}) => place.run(steps, options) };
}

onBothWarehouses((open) => {
  test('the tables end equal to the folder, through interruptions and changed files', async () => {
    const { home, url, values } = await open();
    const random = randomFrom(SEED);
    const steps = { files: NEW, keep: { load: 's.t', from: 'files', normalize: true } };
    const run = (signal?) =>
      runPipeline({ name: 'test', steps }, { directory: home.path(), warehouse: url, signal, force: true });
    const files = new Map();
    let serial = 0;
    for (let round = 0; round < cases(8); round++) {
      for (let count = 1 + random.below(3); count > 0; count--) {
        const name = `in/${random.below(6)}.jsonl`;
        files.set(
          name,
          Array.from({ length: random.below(4) }, () => ++serial),
        );
        home.write({
          [name]: files
            .get(name)
            .map((id) => `{"id":${id},"tags":[{"tag":${id}}]}\n`)
            .join(''),
        });
      }
      const signal = random.chance(0.4) ? AbortSignal.timeout(random.below(120)) : undefined;
      await run(signal).catch((error) => expect(signal?.aborted, error.message).toBe(true));
    }
    await run();
    const wanted = [...files].flatMap(([name, ids]) => ids.map((id) => [id, name])).sort(([a], [b]) => a - b);
    expect(await values('select id, file from s.t order by id')).toEqual(wanted);
    expect(await values('select tag, id from s.t__tags left join s.t on __root__row = __row order by tag')).toEqual(
      wanted.map(([id]) => [id, id]),
    );
  });
});

test('a kill between batches loses and doubles nothing', async () => {
  const files = Object.fromEntries(Array.from({ length: 520 }, (_, id) => [`in/${id}.csv`, `id\n${id}\n`]));
  const place = coldFolder({
    ...files,
    ...project({
      files: { read: 'in/*.csv', only_new: true, settle: 0 },
      die: { code: 'die.mjs', from: 'files' },
      keep: { load: 's.t', from: 'die' },
    }),
    'die.mjs': `import { transformer } from 'rowsmith';
      let batches = 0;
      export default transformer((rows) => (++batches === 2 ? process.kill(process.pid, 'SIGKILL') : rows));`,
  });
  const codes = [await place.run('run'), await place.run('run'), await place.run('run')].map(({ code }) => code);
  expect(codes).toEqual([null, null, 0]);
  expect(await place.query('select count(*) as n, count(distinct id) as ids from s.t')).toEqual([{ n: 520, ids: 520 }]);
});

test('a file is known by its content, even after it is touched or has been away', async () => {
  const place = landing({ 'in/a.csv': 'id\n1\n' }, { fileColumn: undefined });
  await place.run();
  utimesSync(place.path('in/a.csv'), 5, 5);
  await place.run();
  rmSync(place.path('in/a.csv'));
  await place.run();
  place.write({ 'in/a.csv': 'id\n1\n', 'in/b.csv': 'id\n2\n' });
  await place.run();
  expect(await place.ids()).toEqual([1, 2]);

  place.write({ 'in/a.csv': 'id\n3\n', 'in/c.csv': 'id\n4\n' });
  utimesSync(place.path('in/a.csv'), 5, 5);
  await expect(place.run()).rejects.toThrow('a.csv has changed since it was loaded');
  expect(await place.ids()).toEqual([1, 2]);
  await place.run({ fullRefresh: true, force: true });
  expect(await place.ids()).toEqual([2, 3, 4]);
});

test.each([
  ['select id, file as origin from files', [2]],
  ['select id from files', undefined],
  ['select id, upper(file) as file from files', undefined],
])('a changed file after: %s', async (sql, ids) => {
  const place = landing({ 'in/a.csv': 'id\n1\n' }, {}, { sql });
  await place.run();
  place.write({ 'in/a.csv': 'id\n2\n' });
  if (ids) await place.run();
  else await expect(place.run()).rejects.toThrow('its earlier rows cannot be found');
  expect(await place.ids()).toEqual(ids ?? [1]);
});

test('a changed archive replaces the rows of all its members', async () => {
  const zip = (...ids) => archive(Object.fromEntries(ids.map((id) => [`${id}.csv`, `id\n${id}\n`])));
  const place = landing({ 'in/a.zip': zip(1, 2) });
  await place.run();
  place.write({ 'in/a.zip': zip(3) });
  await place.run();
  expect(await place.select('from s.t')).toEqual([{ id: 3, file: 'in/a.zip/3.csv' }]);
});

test('a file that is still being written is left for later', async () => {
  // The writer shares this thread with the run, so a stall of both would otherwise let the file grow old enough.
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() });
  onTestFinished(() => void vi.useRealTimers());
  const place = landing(
    { 'in/a.csv': 'id\n1\n', 'in/b.csv': 'id\n2', 'in/c.csv.part': 'id\n3\n', 'in/d.csv': '' },
    { settle: '1s' },
  );
  const writer = setInterval(() => appendFileSync(place.path('in/b.csv'), '\n'), 20);
  onTestFinished(() => clearInterval(writer));
  await place.run();
  vi.useRealTimers();
  expect(await place.ids()).toEqual([1]);
  clearInterval(writer);
  place.write({ 'in/b.csv': 'id\n22\n' });
  await place.run();
  expect(await place.ids()).toEqual([1, 22]);
});

test('--follow loads files as they land', async () => {
  const files = { read: 'in/*.csv', only_new: true, settle: '50ms', interval: '50ms' };
  const place = folder({ 'in/1.csv': 'id\n1\n', ...project({ files, keep: { load: 's.t', from: 'files' } }) });
  const { child, done } = place.start('run', '--follow');
  for (const id of [2, 3]) {
    place.write({ [`in/${id}.csv`]: `id\n${id}\n` });
    await until(async () =>
      (await place.run('sql', 'select sum(id) from s.t', '--format', 'csv')).stdout.endsWith(
        `\n${(id * (id + 1)) / 2}\n`,
      ),
    );
  }
  child.kill('SIGINT');
  await done;
});

test('a plain glob that would append a file again stops', async () => {
  const place = workplace({ 'in/a.csv': 'id\n1\n' });
  const run = async (mode) =>
    warningsOf(await place.run({ files: { read: 'in/*.csv' }, keep: { load: 's.t', from: 'files', mode } }));
  expect(await run('append')).toBe('');
  place.write({ 'in/a.csv': 'id\n2\n' });
  expect(await run('append')).toBe('');
  place.write({ 'in/b.csv': 'id\n3\n' });
  await expect(run('append')).rejects.toThrow(/a\.csv has been appended to s.t before/);
  expect(await run('replace')).toBe('');
});

async function expectEachOnce(read: string, put: (name: string, text: string) => unknown, prefix: string) {
  const place = landing({}, { read });
  await put('a.csv', 'id\n1\n');
  await place.run();
  await put('b.csv', 'id\n2\n');
  await place.run();
  await put('a.csv', 'id\n30\n');
  await place.run();
  await place.run();
  expect(await place.select('from s.t order by id')).toEqual([
    { id: 2, file: `${prefix}b.csv` },
    { id: 30, file: `${prefix}a.csv` },
  ]);
}

describe.skipIf(!hasS3)('on S3', () => {
  const s3 = useS3();
  test('each file is loaded once', async () => {
    for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
    await expectEachOnce(
      's3://data/landing/*.csv',
      (name, text) => s3.put(`landing/${name}`, text),
      's3://data/landing/',
    );
  });
});

describe.skipIf(!hasSftp)('on SFTP', () => {
  const sftp = useSftp();
  test('each file is loaded once', async () => {
    vi.stubEnv('SFTP_HOST_KEY', sftp.fingerprint);
    mkdirSync(join(sftp.root, 'landing'));
    const put = (name, text) => writeFileSync(join(sftp.root, 'landing', name), text);
    await expectEachOnce(sftp.url('landing/*.csv'), put, `sftp://127.0.0.1:${sftp.port}/landing/`);
  });
});
