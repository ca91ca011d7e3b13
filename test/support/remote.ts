import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CreateBucketCommand, ListObjectsV2Command, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, vi } from 'vitest';
import { ROOT } from './folder.js';
import { PROGRAMS } from './programs.js';
import { findProgram, freePort, serverFolder, startServer } from './servers.js';

const weed = findProgram(PROGRAMS.seaweed);
const rclone = findProgram(PROGRAMS.rclone);
const temporal = findProgram(PROGRAMS.temporal);
export const [hasS3, hasSftp, hasTemporal] = [weed, rclone, temporal].map(Boolean);

function useServer(start: (folder: string) => Promise<{ stop(): Promise<void> }>) {
  let stop = async () => {};
  beforeAll(async () => {
    const folder = serverFolder();
    const server = await start(folder);
    stop = () => server.stop().then(() => rmSync(folder, { recursive: true, force: true }));
  });
  afterAll(() => stop());
}

/** SeaweedFS, with the bucket `data`. `env` points a command at it, and at nothing else. */
export function useS3() {
  const credentials = { accessKeyId: 'test', secretAccessKey: 'testsecret' };
  const client = () =>
    new S3Client({ endpoint: s3.env.AWS_ENDPOINT_URL, region: 'us-east-1', forcePathStyle: true, credentials });
  const s3 = {
    env: {
      AWS_ENDPOINT_URL: '',
      AWS_REGION: 'us-east-1',
      AWS_ACCESS_KEY_ID: 'test',
      AWS_SECRET_ACCESS_KEY: 'testsecret',
      AWS_EC2_METADATA_DISABLED: 'true',
    },
    put: (Key: string, Body: string | Buffer) => client().send(new PutObjectCommand({ Bucket: 'data', Key, Body })),
    keys: async (Prefix: string) =>
      ((await client().send(new ListObjectsV2Command({ Bucket: 'data', Prefix }))).Contents ?? []).map(
        ({ Key }) => Key,
      ),
  };
  useServer(async (folder) => {
    const identity = {
      name: 'test',
      credentials: [{ accessKey: 'test', secretKey: 'testsecret' }],
      actions: ['Admin', 'Read', 'Write', 'List'],
    };
    writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities: [identity] }));
    const ports = new Map();
    for (const part of ['master', 'volume', 'filer', 's3'])
      for (const kind of ['port', 'port.grpc']) ports.set(`${part}.${kind}`, await freePort());
    const flags = [
      '-dir=.',
      '-ip=127.0.0.1',
      '-ip.bind=127.0.0.1',
      '-master.telemetry=false',
      '-master.electionTimeout=500ms',
      '-master.heartbeatInterval=100ms',
      '-filer',
      '-s3',
      '-s3.port.iceberg=0',
      '-s3.config=s3.json',
      `-filer.localSocket=${folder}/f.sock`,
      `-s3.localSocket=${folder}/s.sock`,
      '-master.volumeSizeLimitMB=64',
      '-volume.max=50',
    ];
    const server = await startServer(
      weed,
      ['server', ...flags, ...[...ports].map(([name, port]) => `-${name}=${port}`)],
      ports.get('s3.port'),
      { cwd: folder },
    );
    s3.env.AWS_ENDPOINT_URL = `http://127.0.0.1:${ports.get('s3.port')}`;
    await vi.waitFor(() => client().send(new CreateBucketCommand({ Bucket: 'data' })), {
      timeout: 60_000,
      interval: 200,
    });
    await vi.waitFor(() => s3.put('ready', 'yes'), { timeout: 60_000, interval: 200 });
    return server;
  });
  return s3;
}

/** rclone's SFTP server over the folder `root`. */
export function useSftp() {
  const sftp = {
    root: '',
    port: 0,
    keyFile: '',
    fingerprint: '',
    url: (path = '') => `sftp://ana:my pass@127.0.0.1:${sftp.port}/${path}`,
  };
  useServer(async (folder) => {
    [sftp.root, sftp.keyFile, sftp.port] = [join(folder, 'root'), join(folder, 'key'), await freePort()];
    mkdirSync(sftp.root);
    execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', sftp.keyFile]);
    sftp.fingerprint = execFileSync('ssh-keygen', ['-l', '-f', sftp.keyFile]).toString().split(' ')[1];
    const flags = [
      '--addr',
      `127.0.0.1:${sftp.port}`,
      '--user',
      'ana',
      '--pass',
      'my pass',
      '--key',
      sftp.keyFile,
      '--authorized-keys',
      '',
      '--config',
      '',
      '--dir-cache-time',
      '0s',
    ];
    return startServer(rclone, ['serve', 'sftp', sftp.root, ...flags], sftp.port);
  });
  return sftp;
}

/** For the folder of a worker. */
export const WORKER_ENV = {
  NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, 'test/support/bundle-once.cjs'))}`,
  ROWSMITH_TEST_BUNDLE: join(tmpdir(), 'workflow-bundle.json'),
};

export function useTemporal() {
  const server = {
    address: '',
    cli: (...args: string[]) =>
      execFileSync(temporal, [...args, '--address', server.address], { env, stdio: 'pipe' }).toString(),
  };
  const env = { ...process.env, TEMPORAL_VERSION_CHECK_DISABLED: '1' };
  useServer(async (folder) => {
    const [port, http, metrics] = [await freePort(), await freePort(), await freePort()].map(String);
    const flags = [
      '--headless',
      '--ip',
      '127.0.0.1',
      '--port',
      port,
      '--http-port',
      http,
      '--metrics-port',
      metrics,
      '--disable-config-file',
      '--dynamic-config-value',
      'frontend.enableServerVersionCheck=false',
    ];
    const started = await startServer(temporal, ['server', 'start-dev', ...flags], Number(port), { cwd: folder, env });
    server.address = `127.0.0.1:${port}`;
    await vi.waitFor(() => server.cli('workflow', 'list'), { timeout: 60_000, interval: 200 });
    return started;
  });
  return server;
}
