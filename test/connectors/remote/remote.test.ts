import { chmodSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { folder, project, ROOT } from '../../support/folder.js';
import { hasOpenSsh, openSshServer } from '../../support/openssh.js';
import { readAll } from '../../support/read.js';
import { hasS3, hasSftp, useS3, useSftp } from '../../support/remote.js';

describe.skipIf(!hasS3)('S3', () => {
  const s3 = useS3();

  test('a glob is read, and a file is written', async () => {
    await Promise.all([
      s3.put('in (2024)/a.csv', 'id\n1\n'),
      s3.put('in (2024)/b c.csv.gz', gzipSync('id\n2\n')),
      s3.put('in (2024)/deep/c.csv', 'id\n3\n'),
    ]);
    const place = folder(
      project({ in: { read: 's3://data/in (2024)/*.csv*' }, out: { write: 's3://data/out/all.parquet', from: 'in' } }),
      s3.env,
    );
    await place.ok('run');
    await place.ok('load', 's3://data/out/all.parquet', '--into', 's.t');
    expect(await place.query('from s.t')).toEqual([{ id: 1 }, { id: 2 }]);
  });

  test('a crawl uploads its entities with their checksums', async () => {
    const database = join(ROOT, 'examples/catalog/data/shop.sqlite');
    await folder({}, s3.env).ok('crawl', database, '--output', 'out', '--upload', 's3://data/catalog');
    expect(await s3.keys('catalog/transformed/table/')).toEqual([
      'catalog/transformed/table/entities.json',
      'catalog/transformed/table/entities.json.sha256',
    ]);
  });

  test('a missing file and a wrong secret are told apart, and neither is retried', async () => {
    const load = (env) => folder({}, { ...s3.env, ...env }).run('load', 's3://data/absent.csv', '--into', 's.t');
    const [missing, refused] = await Promise.all([load({}), load({ AWS_SECRET_ACCESS_KEY: 'not-the-secret' })]);
    expect(missing.stderr).toContain('no file matches s3://data/absent.csv');
    expect(refused.stderr).toContain('Check AWS_ACCESS_KEY_ID');
    expect(missing.stderr + refused.stderr).not.toMatch(/trying again|not-the-secret/);
  });
});

describe.skipIf(!hasSftp)('SFTP', () => {
  const sftp = useSftp();

  test('a file is replaced and read back, with the host key given or known', async () => {
    const steps = {
      rows: { sql: 'select 1 id' },
      out: { write: `${sftp.url('new/out.csv')}?host_key=${sftp.fingerprint}`, from: 'rows' },
    };
    const place = folder(project(steps));
    await place.ok('run');
    expect((await place.ok('run')).stderr).not.toContain('my pass');
    expect(readdirSync(join(sftp.root, 'new'))).toEqual(['out.csv']);

    const home = folder({ '.ssh/known_hosts': `[127.0.0.1]:${sftp.port} ${readFileSync(`${sftp.keyFile}.pub`)}` });
    const reader = folder({}, { HOME: home.path() });
    await reader.ok('load', sftp.url('new/*.csv'), '--into', 's.t');
    expect(await reader.query('from s.t')).toEqual([{ id: 1 }]);
  });

  test('map delivers a zip, and exits with 3 if the host key is not the known one', async () => {
    const cases = join(ROOT, 'test/cases/roster/inherited-headerless');
    const map = [
      'map',
      join(cases, 'mappings/district_mapping.yaml'),
      '--input',
      join(cases, 'input'),
      '--output',
      'out',
      '--sftp',
    ];
    const stranger = folder({}, { SFTP_URL: sftp.url('drop'), SFTP_HOST_KEY: 'SHA256:other' });
    const refused = await stranger.run(...map);
    expect([refused.code, refused.stderr, stranger.has('out/Students.csv')]).toEqual([
      3,
      expect.stringContaining(sftp.fingerprint),
      true,
    ]);

    const place = folder({}, { SFTP_URL: sftp.url('drop'), SFTP_HOST_KEY: sftp.fingerprint });
    await place.ok(...map);
    const [attendance, zip] = readdirSync(join(sftp.root, 'drop'));
    expect([attendance, zip]).toEqual([
      'StudentAttendance.csv',
      expect.stringMatching(/^districtsync_district_\d{4}-\d\d-\d\d\.zip$/),
    ]);
    const students = await readAll(
      { 'a.zip': readFileSync(join(sftp.root, 'drop', zip)) },
      { members: 'Students.csv' },
    );
    expect(students.lines).toEqual((await readAll({ 'a.csv': place.read('out/Students.csv') })).lines);
  });
});

describe.skipIf(!hasOpenSsh)("OpenSSH's SFTP server", () => {
  const rows = (count) => ({ sql: `select range as id, md5(range::text) as hash from range(${count})` });
  const once = { retry: { attempts: 1 } };

  test.each([0, 1, 150_000])('%i rows go there and back, byte for byte', async (count) => {
    const { url, root } = await openSshServer();
    const place = folder(
      project({
        rows: rows(count),
        here: { write: 'here.csv', from: 'rows' },
        there: { write: url('there.csv'), from: 'rows' },
        back: { read: url('there.csv'), after: ['there'] },
        again: { write: 'again.csv', from: 'back' },
      }),
    );
    await place.ok('run');
    expect([root.read('there.csv'), place.read('again.csv')].map((text) => text === place.read('here.csv'))).toEqual([
      true,
      true,
    ]);
  });

  test('a new file gets the usual permissions, and a private one stays private', async () => {
    const { url, root } = await openSshServer();
    const place = folder(project({ rows: rows(1), out: { write: url('out.csv'), from: 'rows' } }));
    const modeAfterRun = () => place.ok('run').then(() => statSync(root.path('out.csv')).mode & 0o777);
    expect(await modeAfterRun()).toBe(0o640);
    chmodSync(root.path('out.csv'), 0o600);
    expect(await modeAfterRun()).toBe(0o600);
  });

  test.each(['write', 'close'])('a refused %s keeps the old file', async (request) => {
    const { url, root } = await openSshServer({ refuse: request });
    root.write({ 'out.csv': 'old' });
    const failed = await folder(project({ rows: rows(9), out: { write: url('out.csv'), from: 'rows', ...once } })).run(
      'run',
    );
    expect([failed.code, failed.stderr]).toEqual([1, expect.stringMatching(/out\.csv: Permission denied/)]);
    expect([root.read('out.csv'), readdirSync(root.path())]).toEqual(['old', ['.tmp', 'out.csv']]);
  });

  test('a connection that is cut in mid-file is an error, either way', async () => {
    const { url, root } = await openSshServer({ cutAfterBytes: 2_500_000 });
    root.write({ 'big.csv': `n\n${'1\n'.repeat(3_000_000)}` });
    const steps = {
      rows: rows(150_000),
      out: { write: url('out.csv'), from: 'rows', ...once },
      big: { read: url('big.csv'), ...once },
    };
    const run = JSON.parse((await folder(project(steps)).run('run', '--json')).stdout);
    expect([run.steps.out.status, run.steps.big.status, root.has('out.csv')]).toEqual(['failed', 'failed', false]);
  });
});
