import { resolve } from 'node:path';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import { DataError } from '../../support/errors.js';
import { withPauses } from '../../support/pause.js';
import { currentScope } from '../../support/scope.js';
import { redact } from '../../support/secrets.js';
import { isHttp, parseHttpUrl, urlLabel } from '../http/location.js';
import type { RemoteFile } from '../remote/interface.js';
import { isRemote, remoteUrl, splitRemote, withRemote } from '../remote/remote.js';
import { globMatcher, isLockFile } from './glob.js';
import { byName, matchingPaths, nameInProject, type SourceFile, sourceFile, spool } from './source.js';

/** Finds and opens the files that a path, a glob or a URL names. */

/** The paths that a pattern names, in order of name. For S3 and SFTP they are paths on the server. */
export async function listFiles(pattern: string): Promise<string[]> {
  if (isHttp(pattern)) return [''];
  if (isRemote(pattern) && !/[*?{]/.test(splitRemote(pattern).path)) return [splitRemote(pattern).path];
  const paths = isRemote(pattern)
    ? (await listRemote(pattern)).map(({ path }) => path).sort(byName)
    : await matchingPaths(pattern);
  if (paths.length > 0) return paths;
  throw new DataError(`no file matches ${pattern}`, {
    hint: isRemote(pattern) ? undefined : `Paths start at ${resolve(currentScope().directory ?? '.')}.`,
  });
}

/** The files that a URL matches, in no order. */
export async function listRemote(url: string): Promise<RemoteFile[]> {
  return withRemote(url, async (remote, path) => {
    const isGlob = /[*?{]/.test(path);
    const start = path.lastIndexOf('/', isGlob ? path.search(/[*?{[\\]|[@!]\(|\([^()/]*\|/) : undefined) + 1;
    const [base, glob] = [path.slice(0, start), path.slice(start)];
    const matches = isGlob ? await globMatcher(glob) : (rest: string) => rest === glob;
    const files = await remote.list(base.replace(/(.)\/$/, '$1'), /\/|\*\*/.test(glob));
    return files.filter((file) => matches(file.path.slice(start)) && !isLockFile(file.path, glob));
  });
}

/** The URL of a path on a pattern's server, without its login and options. */
export function fileLabel(pattern: string, path: string): string {
  if (isHttp(pattern)) return urlLabel(parseHttpUrl(pattern).url);
  return (
    remoteUrl(pattern, '')
      .replace(/\/\/.*@/s, '//')
      .replace(/\?\w+=.*$/s, '') + path
  );
}

/** Opens paths that `listFiles` gave for the same pattern. Remote files are fetched to the temporary folder. */
export async function openFiles(pattern: string, paths: readonly string[]): Promise<SourceFile[]> {
  const named = (file: SourceFile): SourceFile => ({ ...file, name: redact(file.label) });
  if (isHttp(pattern)) return [named(await (await import('../http/download.js')).download(pattern))];
  const files: SourceFile[] = [];
  if (!isRemote(pattern)) {
    for await (const path of withPauses(paths)) files.push({ ...(await sourceFile(path)), name: nameInProject(path) });
    return files;
  }
  return withRemote(pattern, async (remote) => {
    for (const path of paths) {
      const [copy, label] = [scratchPath(), fileLabel(pattern, path)];
      if (!(await remote.download(path, copy))) throw new DataError(`no file matches ${label}`);
      files.push(named(await sourceFile(copy, label)));
    }
    return files;
  });
}

export async function findFiles(pattern: string): Promise<SourceFile[]> {
  return pattern === '-'
    ? [await spool(process.stdin, 'standard input')]
    : openFiles(pattern, await listFiles(pattern));
}
