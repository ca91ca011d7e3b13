import { ConfigError } from '../../support/errors.js';
import type { Remote } from './interface.js';

export const isRemote = (location: string): boolean => /^(s3|sftp):\/\//i.test(location);

/** Refuses what looks like another place, but would be taken for a local folder named `gs:` or `~`. */
export function checkLocation(location: string): void {
  const scheme = /^[a-z][\w+.-]+:\/\//i.exec(location)?.[0];
  if (scheme && !isRemote(location))
    throw new ConfigError(`${scheme} is not a kind of place for files`, {
      hint: 'Give a path, or an s3:// or sftp:// URL.',
    });
  if (location.startsWith('~/'))
    throw new ConfigError('only a shell knows ~ as the home folder', {
      hint: 'Write the whole path, or take HOME from the environment.',
    });
}

/** A URL as its server, options included, and its path, in which `?`, `#` and `@` are ordinary characters. */
export function splitRemote(url: string): { server: string; path: string } {
  const pattern = /^s3:/i.test(url)
    ? /^(s3:\/\/[^/]+)\/?(.*)()$/is
    : /^(sftp:\/\/(?:[^:/]*(?::(?!\d+\/).*?)?@)?[^/?@]+(?=[/?]|$))\/?(.*?)(\?\w+=.*)?$/is;
  const [, host, path = '', options = ''] = pattern.exec(url) ?? [];
  if (!host)
    throw new ConfigError(`${url} is not a remote location`, {
      hint: 'Write s3://bucket/path or sftp://user@host/path.',
    });
  return { server: host + options, path };
}

/** Another path on the same server. */
export function remoteUrl(url: string, path: string): string {
  const [host, options] = splitRemote(url).server.split(/(?=\?\w+=[^@]*$)/);
  return `${host}/${path}${options ?? ''}`;
}

export function childUrl(url: string, name: string): string {
  return remoteUrl(url, `${splitRemote(url).path.replace(/([^/])$/, '$1/')}${name}`);
}

export async function withRemote<T>(url: string, work: (remote: Remote, path: string) => Promise<T>): Promise<T> {
  const { server, path } = splitRemote(url);
  const remote = /^s3:/i.test(url)
    ? await (await import('./s3.js')).openS3(server.slice('s3://'.length))
    : await (await import('./sftp.js')).openSftp(server);
  try {
    return await work(remote, path);
  } finally {
    await remote.close();
  }
}

export function upload(from: string, url: string): Promise<void> {
  return withRemote(url, (remote, path) => remote.upload(from, path));
}
