import { existsSync, statSync } from 'node:fs';
import { resolve, sep } from 'node:path';
import { pause } from '../../support/scope.js';
import { redact } from '../../support/secrets.js';
import { isHttp } from '../http/location.js';
import type { RemoteFile } from '../remote/interface.js';
import { isRemote, splitRemote } from '../remote/remote.js';
import { fileLabel, listRemote, openFiles } from './find.js';
import { nameInProject, type SourceFile, unsortedPaths } from './source.js';

/** A place where files arrive: local, on S3 or SFTP, or one URL. */

export interface LandedFile {
  path: string;
  /** Its path below the folder. */
  name: string;
  /** Changes whenever the file does, so that an unchanged file is not read. Empty if there is no telling. */
  stamp: string;
  size: number;
  /** When it was last written, in milliseconds since 1970. */
  modified: number;
}

/** The names that programs give a file until they have written it all. */
const UNFINISHED = /\.(part|partial|filepart|tmp|temp|crdownload)$|\._COPYING_$/i;
/** A longer `settle` is judged by the file's age, and not waited for. */
const MAX_WAIT = 2000;

export class LandingFolder {
  /** The pattern up to its first wildcard's folder, without a login. */
  readonly address: string;
  readonly #pattern: string;
  readonly #directory: string;
  /** The same as a path on the disk or the server. */
  readonly #base: string;

  constructor(pattern: string, directory: string) {
    const folderOf = (path: string): string => path.replace(/[*?{].*/s, '').replace(/[^/]*$/, '');
    this.#pattern = pattern;
    this.#directory = directory;
    if (isHttp(pattern)) [this.#base, this.address] = ['', fileLabel(pattern, '')];
    else if (isRemote(pattern)) {
      this.#base = folderOf(splitRemote(pattern).path);
      this.address = fileLabel(pattern, this.#base);
    } else {
      this.#base = resolve(directory, folderOf(pattern)).replaceAll(sep, '/').replace(/\/?$/, '/');
      this.address = nameInProject(this.#base, directory).replace(/([^/])$/, '$1/');
    }
  }

  /** The address without secrets. A file's `name` follows it in a file column. */
  get prefix(): string {
    return this.isLocal ? this.address : redact(this.address);
  }

  get isLocal(): boolean {
    return !isHttp(this.#pattern) && !isRemote(this.#pattern);
  }

  get isMissing(): boolean {
    return this.isLocal && !/[[(]/.test(this.#base) && !existsSync(this.#base);
  }

  /** In no order. */
  async list(): Promise<LandedFile[]> {
    if (isHttp(this.#pattern)) return [{ path: '', name: '', stamp: '', size: Number.NaN, modified: 0 }];
    const files = this.isLocal
      ? (await unsortedPaths(this.#pattern, this.#directory)).flatMap((path) => localFile(path) ?? [])
      : await listRemote(this.#pattern);
    const takesUnfinished = UNFINISHED.test(this.#pattern);
    return files
      .filter(({ path }) => takesUnfinished || !UNFINISHED.test(path))
      .map((file) => ({
        ...file,
        name: file.path.startsWith(this.#base) ? file.path.slice(this.#base.length) : file.path,
      }));
  }

  /** Those that nothing has written to for `settle` milliseconds. An object on S3 appears whole or not at all. */
  async settled(files: readonly LandedFile[], settle: number): Promise<LandedFile[]> {
    if (files.length === 0 || settle === 0 || /^(s3|https?):/i.test(this.#pattern)) return [...files];
    const old = files.filter(({ modified }) => settle <= MAX_WAIT || Date.now() - modified >= settle);
    const newest = old.reduce((latest, { modified }) => Math.max(latest, modified), 0);
    // A server's clock cannot be compared with this one to the second.
    const wait = Math.min(settle, MAX_WAIT, this.isLocal ? newest + settle - Date.now() : settle);
    if (wait <= 0) return old;
    await pause(wait);
    const stamps = new Map((await this.list()).map(({ path, stamp }) => [path, stamp]));
    return old.filter(({ path, stamp }) => stamps.get(path) === stamp);
  }

  /** Leaves out a local file that has changed or gone since it was listed. */
  async open(files: readonly LandedFile[]): Promise<{ file: LandedFile; source: SourceFile }[]> {
    const still = files.filter(({ path, stamp }) => !this.isLocal || localFile(path)?.stamp === stamp);
    const sources = await openFiles(
      this.#pattern,
      still.map(({ path }) => path),
    );
    const { prefix } = this;
    return still.map((file, index) => ({
      file,
      source: { ...(sources[index] as SourceFile), name: prefix + file.name },
    }));
  }
}

/** The change time catches a copy that keeps the size and the modification time. */
function localFile(path: string): RemoteFile | undefined {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) return undefined;
  const { size, mtimeMs, ctimeMs } = found;
  return {
    path: sep === '/' ? path : path.replaceAll(sep, '/'),
    size,
    modified: mtimeMs,
    stamp: `${size} ${Math.floor(ctimeMs * 1000)}`,
  };
}
