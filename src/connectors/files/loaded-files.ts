import { createHash, randomBytes } from 'node:crypto';
import { unpackedName } from './content.js';
import { byName } from './source.js';

/** The position of a `read` step with `only_new`: the files that it has loaded. It is rewritten at each commit, so it is terse. */

/** What a file's rows hold in a file column: `prefix`, then the file's name. */
interface FileTag {
  column: string;
  prefix: string;
}

export interface LoadedFile {
  stamp: string;
  hash: string;
  /** Unset if it was loaded without a file column. */
  tag?: FileTag;
  /** It was left out, as a copy of another. */
  isCopy?: boolean;
  /** A salt and a hash, which are stored in place of a name that has an erased value in it. */
  mask?: string;
}

type Entry = [name: string, stamp: string, hash: string, tag: number, isCopy?: 0 | 1, mask?: string];

export function parseLoadedFiles(position: string | undefined): Map<string, LoadedFile> {
  const { tags = [], files = [] } = JSON.parse(position ?? '{}') as { tags?: FileTag[]; files?: Entry[] };
  return new Map(
    files.map(([name, stamp, hash, tag, isCopy, mask]) => [
      name,
      { stamp, hash, tag: tags[tag], isCopy: isCopy === 1, mask },
    ]),
  );
}

const isOneList = (position: string): boolean => position.startsWith('{"loaded":');

/** Under `for_each`, a position holds one for each item. */
const itemsIn = (position: string): [string, string][] =>
  Object.entries(JSON.parse(position) as Record<string, string>);

/** Whether a position is one of these, and not that of another kind of source. */
export const listsFiles = (position: string): boolean => /^\{("[^"]*":"\{\\)?"loaded\\?":\d+,\\?"tags/.test(position);

/** What a file column holds for each file of a position. */
export function taggedFiles(position: string): string[] {
  if (!listsFiles(position)) return [];
  if (!isOneList(position)) return itemsIn(position).flatMap(([, own]) => taggedFiles(own));
  return [...parseLoadedFiles(position)].flatMap(([name, { tag }]) => (tag ? tag.prefix + name : []));
}

const maskOf = (salt: string, name: string): string =>
  `${salt}:${createHash('sha256')
    .update(salt + unpackedName(name))
    .digest('base64url')
    .slice(0, 20)}`;

const packingOf = (name: string): string => name.slice(unpackedName(name).length);

/** The position with only a mask of each name that `isHidden`, which is asked as a file column has it. */
export function withNamesHidden(position: string, isHidden: (name: string) => boolean): string {
  if (!isOneList(position))
    return JSON.stringify(
      Object.fromEntries(itemsIn(position).map(([key, own]) => [key, withNamesHidden(own, isHidden)])),
    );
  const [loaded, salt] = [parseLoadedFiles(position), randomBytes(9).toString('base64url')];
  for (const [name, file] of loaded) if (isHidden((file.tag?.prefix ?? '') + name)) file.mask ??= maskOf(salt, name);
  return formatLoadedFiles(loaded);
}

/** Gives the hidden files that are among these their names again, until the position is next written. */
export function revealNames(loaded: Map<string, LoadedFile>, listed: readonly { name: string }[]): void {
  const hidden = [...loaded].filter(([, { mask }]) => mask);
  const salts = new Set(hidden.map(([, { mask }]) => mask?.split(':')[0] as string));
  const unknown = salts.size > 0 ? listed.filter(({ name }) => !loaded.has(name)) : [];
  const names = new Map(
    [...salts].flatMap((salt) => unknown.map(({ name }) => [maskOf(salt, name), unpackedName(name)])),
  );
  for (const [standIn, file] of hidden) {
    const name = names.get(file.mask as string);
    if (name === undefined) continue;
    loaded.delete(standIn);
    loaded.set(name + packingOf(standIn), file);
  }
}

/** A hidden name's stand-in sorts where the name does, since files take effect in that order even once they are gone. */
function withStandIns(loaded: ReadonlyMap<string, LoadedFile>): [string, LoadedFile][] {
  const files = [...loaded];
  if (!files.some(([, { mask }]) => mask)) return files;
  let before = '';
  return files
    .sort(([a], [b]) => byName(a, b))
    .map(([name, file]) => {
      if (!file.mask) before = name;
      return [file.mask ? `${before}~${file.mask}${packingOf(name)}` : name, file];
    });
}

export function formatLoadedFiles(loaded: ReadonlyMap<string, LoadedFile>): string {
  const tags: FileTag[] = [];
  const indexOf = (tag: FileTag | undefined): number => {
    const index = tags.findIndex(({ column, prefix }) => column === tag?.column && prefix === tag.prefix);
    return index < 0 && tag ? tags.push(tag) - 1 : index;
  };
  const files = withStandIns(loaded).map(([name, { stamp, hash, tag, isCopy, mask }]): Entry => {
    if (mask) return [name, stamp, hash, isCopy ? -1 : indexOf(tag), isCopy ? 1 : 0, mask];
    return isCopy ? [name, stamp, hash, -1, 1] : [name, stamp, hash, indexOf(tag)];
  });
  // The count comes first, since `rowsmith state` shows only the start.
  return JSON.stringify({ loaded: files.length, tags, files });
}
