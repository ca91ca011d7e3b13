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
}

type Entry = [name: string, stamp: string, hash: string, tag: number, isCopy?: 1];

export function parseLoadedFiles(position: string | undefined): Map<string, LoadedFile> {
  const { tags = [], files = [] } = JSON.parse(position ?? '{}') as { tags?: FileTag[]; files?: Entry[] };
  return new Map(
    files.map(([name, stamp, hash, tag, isCopy]) => [name, { stamp, hash, tag: tags[tag], isCopy: isCopy === 1 }]),
  );
}

/** What a file column holds for each file of a position. That of another kind of source has none. */
export function taggedFiles(position: string): string[] {
  if (!position.includes('"loaded')) return [];
  // Under `for_each`, it holds a position for each item.
  if (!position.startsWith('{"loaded":'))
    return Object.values(JSON.parse(position) as object).flatMap((own) =>
      typeof own === 'string' ? taggedFiles(own) : [],
    );
  return [...parseLoadedFiles(position)].flatMap(([name, { tag }]) => (tag ? tag.prefix + name : []));
}

export function formatLoadedFiles(loaded: ReadonlyMap<string, LoadedFile>): string {
  const tags: FileTag[] = [];
  const indexOf = (tag: FileTag | undefined): number => {
    const index = tags.findIndex(({ column, prefix }) => column === tag?.column && prefix === tag.prefix);
    return index < 0 && tag ? tags.push(tag) - 1 : index;
  };
  const files = Array.from(
    loaded,
    ([name, { stamp, hash, tag, isCopy }]): Entry =>
      isCopy ? [name, stamp, hash, -1, 1] : [name, stamp, hash, indexOf(tag)],
  );
  // The count comes first, since `rowsmith state` shows only the start.
  return JSON.stringify({ loaded: files.length, tags, files });
}
