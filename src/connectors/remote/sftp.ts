import { randomBytes } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { userInfo } from 'node:os';
import { posix } from 'node:path';
import { FileChangedError } from '../../engine/duckdb/file-versions.js';
import { environment } from '../../support/environment.js';
import { AccessError, ConnectionError, messageOf } from '../../support/errors.js';
import { currentScope, unlessCancelled } from '../../support/scope.js';
import { keepSecret, redactEcho } from '../../support/secrets.js';
import { withPeers } from '../shared/optional-packages.js';
import { parseServerUrl } from '../shared/url.js';
import { fingerprintOf, trustedKeys } from './host-keys.js';
import type { Remote, RemoteFile } from './interface.js';
import { fetchFile, sendFile } from './sftp-transfer.js';

/** A path is absolute, unless it starts with `~/` for the login's own folder. */
const serverPath = (path: string): string => (/^~(\/|$)/.test(path) ? `./${path.slice(2)}` : `/${path}`);

export async function openSftp(server: string): Promise<Remote> {
  const { default: Client } = await withPeers('SFTP', ['ssh2-sftp-client'], () => import('ssh2-sftp-client'));
  const {
    host = '',
    port = 22,
    user = userInfo().username,
    password = environment().SFTP_PASSWORD,
    parameters,
  } = parseServerUrl(server);
  const label = `sftp://${user}@${host}:${port}`;
  const { fingerprints: trusted, algorithms } = trustedKeys(
    host,
    port,
    parameters.get('host_key') ?? environment().SFTP_HOST_KEY,
  );
  const keyFile = parameters.get('key_file') ?? environment().SFTP_KEY_FILE;
  keepSecret(environment().SFTP_PASSWORD);

  let untrusted: string | undefined;
  const guarded = <T>(work: () => Promise<T>, path = ''): Promise<T> =>
    unlessCancelled(work()).catch((error: unknown) => {
      currentScope().signal.throwIfAborted();
      if (error instanceof FileChangedError) throw error;
      if (untrusted) {
        throw new AccessError(
          `${label} has the host key ${untrusted}, which is ${trusted.length > 0 ? 'not the one that is known' : 'not known'}`,
          {
            hint: "Check it with the server's owner, then put it in SFTP_HOST_KEY or in ~/.ssh/known_hosts.",
          },
        );
      }
      const message = `${label}${path && `/${path}`}: ${redactEcho(messageOf(error).replace(/^getConnection: /, ''))}`;
      if (!/authentication methods failed|permission denied|privateKey/i.test(message))
        throw new ConnectionError(message, { hint: 'Check the host and port, and that the server has room.' });
      throw new AccessError(message, { hint: "Check the user's rights, and SFTP_PASSWORD or SFTP_KEY_FILE." });
    });

  // Without callbacks of its own, the client would print to standard output and throw outside any promise.
  const client = new Client('rowsmith', { error: () => {}, end: () => {}, close: () => {} });
  const privateKey = keyFile ? readFileSync(keyFile) : undefined;
  const hostVerifier = (key: Buffer): boolean => {
    untrusted = trusted.includes(fingerprintOf(key)) ? undefined : fingerprintOf(key);
    return untrusted === undefined;
  };
  const login = { username: user, password, privateKey, passphrase: environment().SFTP_KEY_PASSPHRASE };
  const channel = await guarded(() =>
    client.connect({
      host,
      port,
      ...login,
      hostVerifier,
      algorithms: { serverHostKey: algorithms },
      readyTimeout: 30_000,
      keepaliveInterval: 15_000,
    }),
  );

  const list = async (folder: string, deep: boolean): Promise<RemoteFile[]> => {
    const files: RemoteFile[] = [];
    for (const { name, type, size, modifyTime: modified } of (await client.exists(serverPath(folder)))
      ? await client.list(serverPath(folder))
      : []) {
      if (type !== 'd') files.push({ path: posix.join(folder, name), size, modified, stamp: `${size} ${modified}` });
      else if (deep) files.push(...(await list(posix.join(folder, name), deep)));
    }
    return files;
  };
  const upload = async (from: string, target: string): Promise<void> => {
    const draft = posix.join(posix.dirname(target), `.rowsmith-${randomBytes(4).toString('hex')}.tmp`);
    if (!(await client.exists(posix.dirname(target)))) await client.mkdir(posix.dirname(target), true);
    const old = (await client.exists(target)) ? await client.stat(target) : undefined;
    try {
      await sendFile(channel, from, draft, old && old.mode & 0o777);
      if ((await client.stat(draft)).size !== statSync(from).size) throw new Error(`${target} was sent only in part`);
      // A plain rename refuses to replace a file, and not every server has the other kind.
      await (old ? client.posixRename(draft, target) : client.rename(draft, target));
    } catch (error) {
      await client.delete(draft, true).catch(() => {});
      throw error;
    }
  };
  const download = async (source: string, to: string): Promise<boolean> => {
    if (!(await client.exists(source))) return false;
    await fetchFile(channel, source, to);
    return true;
  };
  return {
    list: (folder, deep) => guarded(() => list(folder, deep), folder),
    download: (path, to) => guarded(() => download(serverPath(path), to), path),
    upload: (from, path) => guarded(() => upload(from, serverPath(path)), path),
    remove: (path) => guarded(async () => void (await client.delete(serverPath(path), true))),
    close: async () => void (await client.end().catch(() => {})),
  };
}
