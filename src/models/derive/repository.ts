import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import { environment } from '../../support/environment.js';
import { ConfigError, ConnectionError, codeOf, messageOf } from '../../support/errors.js';
import { splitRef } from '../../support/git-ref.js';
import { currentScope } from '../../support/scope.js';
import type { Warehouse } from '../../warehouse/interface.js';

/** Where external SQL is, and which schema it is for. */
export interface SqlSource {
  /** A folder or a git URL. */
  location: string;
  ref?: string;
  /** Within the location. */
  folder?: string;
  schema: string;
}

export const RUN_LIST = 'runlist.txt';
export const SETTING = /^external_sql_(\w+|\*)$/;

/** What a pack knows about the repositories of its domain. */
export interface RepositoryLayout {
  /** Where to look for the run list if no folder is named and the root has none. */
  runListFolders: readonly string[];
  /** By stored setting: folders that run before its derived tables, each into a schema of its own. */
  extraFolders: Readonly<Record<string, readonly { folder: string; schema: string }[]>>;
}

export const isRepository = (location: string): boolean => /^([a-z+]+:\/\/|[\w.-]+@[\w.-]+:)/i.test(location);

/** The sources that `alter system set` has stored: one by its name, or all as `external_sql_*`. */
export async function storedSources(
  warehouse: Warehouse,
  wanted: string,
  layout: RepositoryLayout,
): Promise<SqlSource[]> {
  const all = await warehouse.transaction((transaction) =>
    transaction.rows<{ name: string; value: string }>('select name, value from rowsmith.setting order by name'),
  );
  const settings = all.filter(({ name }) => wanted.endsWith('*') || name === wanted);
  const unset =
    settings.length === 0 ? wanted.replace('*', 'NAME') : settings.find(({ value }) => !splitRef(value).url)?.name;
  if (unset) {
    throw new ConfigError(`the warehouse has no repository for ${unset}`, {
      hint: `Name a folder or a git URL, or store one with: alter system set ${unset} = 'URL/refs/tags/TAG';`,
    });
  }
  return settings.flatMap(({ name, value: location }) => {
    const tables = { location, schema: `${SETTING.exec(name)?.[1]}_derived` };
    return [...(layout.extraFolders[name] ?? []).map((extra) => ({ location, ...extra })), tables];
  });
}

/** The folder that has the run list, within `root`. */
export function runListFolder(root: string, folder: string | undefined, layout: RepositoryLayout): string | undefined {
  return (folder ? [folder] : ['.', ...layout.runListFolders])
    .map((name) => resolve(root, name))
    .find((path) => existsSync(join(path, RUN_LIST)));
}

/** The source's files on this machine. A repository is fetched for the length of the current scope. */
export async function checkOut({ location, ref: given }: SqlSource): Promise<string> {
  const { url, ref = given } = given ? { url: location } : splitRef(location);
  const path = resolve(currentScope().directory ?? '.', url);
  if (!isRepository(url) && ref === undefined) return path;
  const copy = scratchPath();
  await mkdir(copy);
  // The URL may hold a password, so it goes by the environment rather than as an argument.
  const count = Number(environment().GIT_CONFIG_COUNT ?? 0);
  const env = {
    ...environment(),
    GIT_TERMINAL_PROMPT: '0',
    GIT_CONFIG_COUNT: String(count + 1),
    [`GIT_CONFIG_KEY_${count}`]: 'remote.origin.url',
    [`GIT_CONFIG_VALUE_${count}`]: isRepository(url) ? url : path,
  };
  const git = (...words: string[]): Promise<unknown> =>
    promisify(execFile)('git', words, { cwd: copy, env, signal: currentScope().signal });
  try {
    await git('init', '--quiet');
    await git('fetch', '--quiet', '--depth=1', '--', 'origin', ref ?? 'HEAD');
    await git('checkout', '--quiet', 'FETCH_HEAD');
  } catch (error) {
    if (codeOf(error) === 'ENOENT') throw new ConfigError('git is needed to fetch external SQL, and is not installed');
    const reason = (error as { stderr?: string }).stderr?.trim().split('\n')[0] || messageOf(error);
    const Kind = /unable to (access|connect)|resolve host|timed out/i.test(reason) ? ConnectionError : ConfigError;
    throw new Kind(`${ref ?? 'HEAD'} of ${url} cannot be fetched: ${reason}`, { hint: 'Check the URL and the ref.' });
  }
  return copy;
}
