import { resolve } from 'node:path';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import { DataError } from '../../support/errors.js';
import { currentScope } from '../../support/scope.js';
import { isRemote, remoteUrl, withRemote } from '../remote/remote.js';
import { withLiteralBrackets } from './glob.js';
import { byName, matchingPaths, type SourceFile, sourceFile, spool } from './source.js';

/** From a pattern, here or remote, to files that can be read. */

/** The paths that a pattern names, in order of name. For a URL they are paths on its server. */
export async function listFiles(pattern: string): Promise<string[]> {
  const paths = isRemote(pattern) ? await listRemote(pattern) : await matchingPaths(pattern);
  if (paths.length > 0) return paths;
  throw new DataError(`no file matches ${pattern}`, {
    hint: isRemote(pattern) ? undefined : `Paths start at ${resolve(currentScope().directory ?? '.')}.`,
  });
}

async function listRemote(url: string): Promise<string[]> {
  const { default: picomatch } = await import('picomatch');
  return withRemote(url, async (remote, path) => {
    if (!/[*?{]/.test(path)) return [path];
    const start = path.lastIndexOf('/', path.search(/[*?{[\\]|[@!]\(|\([^()/]*\|/)) + 1;
    const [base, glob] = [path.slice(0, start), path.slice(start)];
    const matchesRest = picomatch(withLiteralBrackets(glob));
    const matches = (candidate: string): boolean => matchesRest(candidate.slice(start));
    return (await remote.list(base.replace(/(.)\/$/, '$1'), /\/|\*\*/.test(glob))).filter(matches).sort(byName);
  });
}

/** Opens paths that `listFiles` gave for the same pattern. Remote files are fetched to the temporary folder. */
export async function openFiles(pattern: string, paths: readonly string[]): Promise<SourceFile[]> {
  const files: SourceFile[] = [];
  if (!isRemote(pattern)) {
    for (const path of paths) files.push(await sourceFile(path));
    return files;
  }
  return withRemote(pattern, async (remote) => {
    for (const path of paths) {
      const [copy, label] = [
        scratchPath(),
        remoteUrl(pattern, path)
          .replace(/\/\/.*@/s, '//')
          .replace(/\?\w+=.*$/s, ''),
      ];
      if (!(await remote.download(path, copy))) throw new DataError(`no file matches ${label}`);
      files.push(await sourceFile(copy, label));
    }
    return files;
  });
}

export async function findFiles(pattern: string): Promise<SourceFile[]> {
  return pattern === '-'
    ? [await spool(process.stdin, 'standard input')]
    : openFiles(pattern, await listFiles(pattern));
}
