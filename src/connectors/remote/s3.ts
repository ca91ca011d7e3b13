import { createReadStream, createWriteStream, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { environment } from '../../support/environment.js';
import {
  AccessError,
  asRowsmithError,
  ConfigError,
  ConnectionError,
  messageOf,
  RowsmithError,
} from '../../support/errors.js';
import { currentScope } from '../../support/scope.js';
import { keepSecret, redactEcho } from '../../support/secrets.js';
import { withPeers } from '../shared/optional-packages.js';
import type { Remote, RemoteFile } from './interface.js';

const SMALLEST_PART = 8 * 2 ** 20;
const MAX_PARTS = 10_000;
/** S3 answers these with 400 or 409, as it does a wrong request. */
const PASSING = ['RequestTimeout', 'IncompleteBody', 'BadDigest', 'OperationAborted'];
const REFUSED = ['CredentialsProviderError', 'ExpiredToken', 'InvalidToken', 'TokenRefreshRequired'];

function s3Error(error: unknown, bucket: string): RowsmithError {
  const {
    name = '',
    syscall,
    $metadata,
  } = error as {
    name?: string;
    syscall?: string;
    $metadata?: { httpStatusCode?: number };
  };
  const [status = 0, message] = [$metadata?.httpStatusCode, `s3://${bucket}: ${redactEcho(messageOf(error)) || name}`];
  if (error instanceof RowsmithError || (!$metadata && (syscall === 'write' || syscall === 'open')))
    return asRowsmithError(error);
  if (REFUSED.includes(name) || status === 401 || status === 403) {
    return new AccessError(message, {
      hint: 'Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. For an instance role, set AWS_EC2_METADATA_DISABLED=false.',
    });
  }
  if (status >= 300 && status < 500 && status !== 408 && status !== 429 && !PASSING.includes(name))
    return new ConfigError(message, { hint: 'Check the bucket and AWS_REGION.' });
  return new ConnectionError(message, { hint: 'Check the network and AWS_ENDPOINT_URL.' });
}

/** Settings come from the AWS SDK's own variables and files. */
export async function openS3(bucket: string): Promise<Remote> {
  // Otherwise missing credentials would be looked for at a host that nobody named.
  process.env.AWS_EC2_METADATA_DISABLED ??= 'true';
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  keepSecret(environment().AWS_SECRET_ACCESS_KEY);
  const [s3, { Upload }] = await withPeers('S3', ['@aws-sdk/client-s3', '@aws-sdk/lib-storage'], () =>
    Promise.all([import('@aws-sdk/client-s3'), import('@aws-sdk/lib-storage')]),
  );
  const { AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, AWS_REGION, AWS_DEFAULT_REGION, AWS_PROFILE } = environment();
  const client = new s3.S3Client({
    region: AWS_REGION ?? AWS_DEFAULT_REGION ?? (AWS_PROFILE ? undefined : 'us-east-1'),
    followRegionRedirects: true,
    forcePathStyle: Boolean(AWS_ENDPOINT_URL_S3 ?? AWS_ENDPOINT_URL),
    requestHandler: { connectionTimeout: 30_000, socketTimeout: 120_000 },
  });
  const { signal } = currentScope();
  const options = { abortSignal: signal };
  const guarded = <T>(work: () => Promise<T>): Promise<T> =>
    work().catch((error: unknown) => {
      throw signal.aborted ? signal.reason : s3Error(error, bucket);
    });

  return {
    list: (folder, deep) =>
      guarded(async () => {
        const query = { Bucket: bucket, Prefix: folder && `${folder}/`, Delimiter: deep ? undefined : '/' };
        const files: RemoteFile[] = [];
        for await (const page of s3.paginateListObjectsV2({ client }, query, options))
          for (const { Key: path = '', Size: size = 0, LastModified, ETag = '' } of page.Contents ?? [])
            files.push({ path, size, modified: Number(LastModified), stamp: ETag.replaceAll('"', '') });
        return files.filter(({ path }) => !path.endsWith('/'));
      }),
    download: (path, to) =>
      guarded(async () => {
        const object = await client
          .send(new s3.GetObjectCommand({ Bucket: bucket, Key: path }), options)
          .catch((error: unknown) => {
            if (!(error instanceof s3.NoSuchKey)) throw error;
          });
        if (object) await pipeline(object.Body as Readable, createWriteStream(to), { signal });
        return object !== undefined;
      }),
    upload: (from, path) =>
      guarded(async () => {
        signal.throwIfAborted();
        const partSize = Math.max(SMALLEST_PART, Math.ceil(statSync(from).size / MAX_PARTS));
        const transfer = new Upload({
          client,
          partSize,
          params: { Bucket: bucket, Key: path, Body: createReadStream(from) },
        });
        const abort = (): void => void transfer.abort();
        signal.addEventListener('abort', abort);
        await transfer.done().finally(() => signal.removeEventListener('abort', abort));
      }),
    remove: (path) =>
      guarded(async () => void (await client.send(new s3.DeleteObjectCommand({ Bucket: bucket, Key: path }), options))),
    close: async () => client.destroy(),
  };
}
