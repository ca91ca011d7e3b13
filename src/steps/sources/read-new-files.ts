import {
  type Content,
  contentOf,
  grownFrom,
  packedContentOf,
  tellingBytesOf,
  unpackedName,
} from '../../connectors/files/content.js';
import { type LandedFile, LandingFolder } from '../../connectors/files/landing-folder.js';
import {
  formatLoadedFiles,
  type LoadedFile,
  parseLoadedFiles,
  revealNames,
  taggedFiles,
} from '../../connectors/files/loaded-files.js';
import type { ReadOptions } from '../../connectors/files/options.js';
import { readSources } from '../../connectors/files/read.js';
import { byName, type SourceFile } from '../../connectors/files/source.js';
import { checkVersions } from '../../engine/duckdb/file-versions.js';
import { materialize } from '../../engine/frame/relation.js';
import { type Batch, NETWORK_RETRY, NO_INPUTS, type Stream } from '../../run/graph/action.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import { pause } from '../../support/scope.js';
import type { RejectOptions } from '../shared/rejects.js';
import { withOwnMemory } from '../shared/schema-drift.js';
import { readAsBefore } from './read-as-before.js';
import { isOnlyHeader, sayCopiesLeftOut } from './repeated-files.js';

/** `read` with `only_new`: each file is loaded once, and is known by its name and content. */

type Options = ReadOptions & RejectOptions;

const DEFAULT_SETTLE = 1000;
const DEFAULT_INTERVAL = { local: 1000, remote: 30_000 };
const FILES_IN_BATCH = 250;

/** A full refresh makes what one load of the folder would, and needs `--force` for other reasons. */
const takesCopies = ({ force, fullRefresh }: RunContext): boolean => force && !fullRefresh;

export function newFilesStream(
  pattern: string,
  directory: string,
  options: Options,
  timing: { settle?: number; interval?: number },
): Stream {
  const folder = new LandingFolder(pattern, directory);
  const { settle = DEFAULT_SETTLE, interval = DEFAULT_INTERVAL[folder.isLocal ? 'local' : 'remote'] } = timing;
  const { records, sheet, members } = options;
  return {
    role: 'stream',
    inputs: NO_INPUTS,
    isLive: true,
    givesOnlyNewRows: true,
    retry: folder.isLocal ? undefined : NETWORK_RETRY,
    source: async () => ({ location: folder.address || './', definition: { records, sheet, members } }),
    filesIn: taggedFiles,
    async forecast(context) {
      const files = folder.isLocal ? (await folder.list()).filter(({ size }) => size !== 0) : [];
      const sources = (await folder.open(files)).map(({ source }) => source);
      if (sources.length === 0) return undefined;
      const rows = await readAsBefore(context, options, options, (request) => readSources(sources, request));
      return { ...rows, extent: 'delta' };
    },
    async *batches({ position, follow, whole }, runContext) {
      const context = withOwnMemory(runContext);
      const loaded = parseLoadedFiles(position);
      if (folder.isMissing) context.log.warn(`there is no folder ${folder.prefix}`);
      if (takesCopies(context)) for (const [name, { isCopy }] of loaded) if (isCopy) loaded.delete(name);
      for (;;) {
        const listed = await folder.list();
        revealNames(loaded, listed);
        const unknown = listed.filter(({ name, stamp }) => !stamp || loaded.get(name)?.stamp !== stamp);
        // An empty file is most often one whose writer has yet to begin.
        const ready = (await folder.settled(unknown, settle)).filter(
          ({ name, size }) => size !== 0 || loaded.has(name),
        );
        const left = unknown.length - ready.length;
        if (!follow && left > 0)
          context.log.info(`${counted(left, 'file')} left for later, as empty or still being written`);
        else if (!follow && ready.length === 0) context.log.info('no file is new');

        ready.sort((a, b) => byName(a.name, b.name));
        const size = whole || context.fullRefresh ? ready.length : FILES_IN_BATCH;
        for (let start = 0; start < ready.length; start += size) {
          const output = await readBatch(
            { folder, listed, loaded, options, context },
            ready.slice(start, start + size),
          );
          yield { output, position: formatLoadedFiles(loaded), isLast: !follow && start + size >= ready.length };
        }
        if (!follow) return;
        await pause(interval);
      }
    },
  };
}

interface Reading {
  folder: LandingFolder;
  /** All that the folder holds now. */
  listed: readonly LandedFile[];
  loaded: Map<string, LoadedFile>;
  options: Options;
  context: RunContext;
}

type Opened = { file: LandedFile; source: SourceFile };

/** Reads those of `files` whose content is new, and enters them all in `loaded`. */
async function readBatch(reading: Reading, files: readonly LandedFile[]): Promise<Batch['output']> {
  const { loaded, options, context } = reading;
  const column = options.fileColumn;
  const { fresh, changed, copies } = await sortOut(reading, files);
  sayCopiesLeftOut(copies, context);
  if (fresh.length === 0) return new Map();

  const again = await filesToReadAgain(reading, fresh, changed);
  const sources = [...fresh, ...again].sort((a, b) => byName(a.file.name, b.file.name)).map(({ source }) => source);
  const rows = await materialize(
    await readAsBefore(context, options, options, (request) => readSources(sources, request)),
  );
  const replaced = [...changed.values()];
  if (replaced.length > 0) context.log.info(`${someOf(replaced)} has changed, and replaces its earlier rows`);
  if (again.length > 0)
    context.log.info(
      `${counted(again.length, 'file')} read again, so that all take effect in the order of their names`,
    );
  if (rows.columns.length === 0 && replaced.length === 0) return new Map();
  if (context.isAppended) for (const { file } of again) replaced.push(loaded.get(file.name)?.tag?.prefix + file.name);
  const given = sources.map(({ name }) => name as string);
  // Other rows may be put with these, as by `for_each`, of which some are corrected.
  const replaces = { column: column ?? '', replaced, given, hasRereadFiles: again.length > 0 };
  return { ...rows, extent: 'delta', replaces };
}

/** `changed` has what the file column holds for each file that was loaded with other content. */
async function sortOut(
  { folder, listed, loaded, options, context }: Reading,
  files: readonly LandedFile[],
): Promise<{ fresh: Opened[]; changed: Map<string, string>; copies: string[] }> {
  const [fresh, changed, copies] = [[] as Opened[], new Map<string, string>(), [] as string[]];
  const column = options.fileColumn;
  const hashes = new Set(Array.from(loaded.values(), ({ hash }) => hash));
  const present = new Set(listed.map(({ name }) => name));
  // A log that is rotated leaves the folder, and comes back under another name. A stamp starts with the size.
  const gone = (context.isAppended && !column && !context.force ? [...loaded] : [])
    .filter(([name]) => !present.has(name))
    .map(([, { hash, stamp }]) => ({ hash, bytes: Number.parseInt(stamp, 10) }));
  for (const { file, source } of await folder.open(files)) {
    const content = await contentOf(source, options);
    const { hash } = content;
    const [own, unpacked] = [loaded.get(file.name), unpackedName(file.name)];
    // A file that has been compressed since it was loaded is still that file.
    const twin = own ? undefined : loaded.get(unpacked);
    // An earlier release knew a compressed file by its bytes.
    const isPacked = source.gzip || source.packing;
    const isSame = own && (own.hash === hash || (isPacked && own.hash === (await packedContentOf(source)).hash));
    checkVersions([source.version]);
    if (isSame) {
      loaded.set(file.name, { ...own, hash, stamp: file.stamp });
      continue;
    }
    const isChangedTwin = twin && twin.hash !== hash && !present.has(unpacked);
    const [known, knownAs] = isChangedTwin ? [twin, unpacked] : [own, file.name];
    const before = known?.isCopy ? undefined : known;
    if (before && (!column || before.tag?.column !== column)) throw changedFileError(source, column);
    if (before && file.size === 0 && !context.force)
      throw new DataError(`${source.label} is empty now, and would remove the rows that were loaded from it`, {
        hint: 'Nothing was changed. Check the file; if its rows should go, run with --force.',
      });
    // By key, a file that repeats an earlier one doubles nothing, and may undo one that came between.
    const isRepeat = column ? twin?.hash === hash : hashes.has(hash);
    const isCopy = isRepeat && context.isAppended && !takesCopies(context);
    if (isCopy && context.isKeyed)
      throw new DataError(`${source.label} is a copy of another file, which one load would double and another needs`, {
        hint: 'Nothing was changed. Remove it, or add --force if its rows count too.',
      });
    if (!isCopy) await refuseGrown(source, content, gone, options);
    hashes.add(hash);
    if (isChangedTwin) loaded.delete(unpacked);
    loaded.set(file.name, {
      stamp: file.stamp,
      hash,
      isCopy,
      mask: (own ?? twin)?.mask,
      tag: column ? { column, prefix: folder.prefix } : undefined,
    });
    if (before) changed.set(file.name, before.tag?.prefix + knownAs);
    if (isCopy) copies.push(source.label);
    else fresh.push({ file, source });
  }
  return { fresh, changed, copies };
}

async function refuseGrown(
  source: SourceFile,
  content: Content,
  earlier: readonly Omit<Content, 'start'>[],
  options: Options,
): Promise<void> {
  const shorter = earlier.filter(({ bytes }) => bytes >= tellingBytesOf(content) && bytes < content.bytes);
  const part = await grownFrom(source, options, shorter);
  if (part && !isOnlyHeader({ ...part, start: content.start.subarray(0, part.bytes) }, source, options))
    throw new DataError(`the first part of ${source.label} has been appended before, so its rows would be doubled`, {
      hint: 'Nothing was changed. Give the new rows a file of their own. If it is meant, add --force.',
    });
}

/**
 * Where the last row of a key wins, a late file must not undo those that follow it by name. A changed one may also have
 * dropped a key that an earlier file has.
 */
async function filesToReadAgain(
  { folder, listed, loaded, options, context }: Reading,
  fresh: readonly Opened[],
  changed: ReadonlyMap<string, string>,
): Promise<Opened[]> {
  if (!context.isKeyed) return [];
  const names = new Set(fresh.map(({ file }) => file.name));
  const [first = ''] = names;
  const earlier = [...loaded].filter(([name, { isCopy }]) => !names.has(name) && !isCopy).map(([name]) => name);
  const later = earlier.filter((name) => byName(name, first) > 0);
  if (changed.size === 0 && later.length === 0) return [];

  const present = new Map(listed.map((file) => [file.name, file]));
  const isAtHand = (name: string): boolean => present.get(name)?.stamp === loaded.get(name)?.stamp;
  // Reading any file before one that is gone would undo that one.
  const [lastGone] = earlier.filter((name) => !present.has(name)).sort((a, b) => byName(b, a));
  const undoing = lastGone && [...changed.keys()].find((name) => byName(name, lastGone) < 0);
  if (undoing && !context.force)
    throw new DataError(
      `${changed.get(undoing)} has changed, and would undo ${lastGone}, which is no longer in the folder`,
      {
        hint: 'Nothing was changed. Put the later files back, or add --force to let the changed file win.',
      },
    );
  if (context.isAppended && !options.fileColumn)
    throw new DataError(`${fresh[0]?.source.label} comes before files that are loaded, which must be read again`, {
      hint: 'That would double the appended rows. Rename it so that it comes last, or run with --full-refresh.',
    });
  const wanted = (changed.size > 0 ? earlier : later).filter(
    (name) => isAtHand(name) && (lastGone === undefined || byName(name, lastGone) > 0),
  );
  return folder.open(wanted.map((name) => present.get(name) as LandedFile));
}

function changedFileError({ label }: SourceFile, column: string | undefined): DataError {
  const reason = column
    ? `it was loaded without the file column "${column}"`
    : 'without a file_column its earlier rows cannot be found';
  return new DataError(`${label} has changed since it was loaded, and ${reason}`, {
    hint: `Put the old file back and give the new rows a file of their own, or ${column ? '' : 'add file_column and '}run with --full-refresh.`,
  });
}
