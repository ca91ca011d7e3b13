import { contentHash, type LandedFile, LandingFolder } from '../../connectors/files/landing-folder.js';
import type { ReadOptions } from '../../connectors/files/options.js';
import { readSources } from '../../connectors/files/read.js';
import { byName, type SourceFile } from '../../connectors/files/source.js';
import { checkVersions } from '../../engine/duckdb/file-versions.js';
import { materialize } from '../../engine/frame/relation.js';
import { type Batch, NETWORK_RETRY, NO_INPUTS, type RunContext, type Stream } from '../../run/graph/step-kind.js';
import { DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import { pause } from '../../support/scope.js';
import type { RejectOptions } from '../shared/rejects.js';
import { withOwnMemory } from '../shared/schema-drift.js';
import { formatLoadedFiles, type LoadedFile, parseLoadedFiles } from './loaded-files.js';
import { readAsBefore } from './read-as-before.js';

/** `read` with `only_new`: each file is loaded once, and is known by its name and content. */

type Options = ReadOptions & RejectOptions;

const DEFAULT_SETTLE = 1000;
const DEFAULT_INTERVAL = { local: 1000, remote: 30_000 };
const FILES_IN_BATCH = 250;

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
    source: async () => ({ location: folder.prefix || './', definition: { records, sheet, members } }),
    async *batches({ position, follow, whole }, runContext) {
      const context = withOwnMemory(runContext);
      const loaded = parseLoadedFiles(position);
      if (folder.isMissing) context.log.warn(`there is no folder ${folder.prefix}`);
      for (;;) {
        const unknown = (await folder.list()).filter(({ name, stamp }) => !stamp || loaded.get(name)?.stamp !== stamp);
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
          const output = await readBatch(folder, ready.slice(start, start + size), loaded, options, context);
          yield { output, position: formatLoadedFiles(loaded), isLast: !follow && start + size >= ready.length };
        }
        if (!follow) return;
        await pause(interval);
      }
    },
  };
}

/** Reads those of `files` whose content is new, and enters them all in `loaded`. */
async function readBatch(
  folder: LandingFolder,
  files: readonly LandedFile[],
  loaded: Map<string, LoadedFile>,
  options: Options,
  context: RunContext,
): Promise<Batch['output']> {
  const column = options.fileColumn;
  const sources: SourceFile[] = [];
  const replaced: string[] = [];
  const copies: string[] = [];
  const earlierHashes = new Set(Array.from(loaded.values(), ({ hash }) => hash));
  for (const { file, source } of await folder.open(files)) {
    const [before, hash] = [loaded.get(file.name), await contentHash(source)];
    checkVersions([source.version]);
    if (before?.hash === hash) {
      loaded.set(file.name, { ...before, stamp: file.stamp });
      continue;
    }
    if (before && (!column || before.tag?.column !== column)) throw changedFileError(source, column);
    if (before) replaced.push(before.tag?.prefix + file.name);
    else if (earlierHashes.has(hash)) copies.push(source.label);
    loaded.set(file.name, { stamp: file.stamp, hash, tag: column ? { column, prefix: folder.prefix } : undefined });
    sources.push(source);
  }
  if (sources.length === 0) return new Map();

  const rows = await materialize(
    await readAsBefore(context, options, options, (request) => readSources(sources, request)),
  );
  if (copies.length > 0 && rows.rows > 0)
    context.log.warn(
      `${someOf(copies)} has the same content as a file that was loaded under another name, and is loaded too`,
    );
  if (replaced.length > 0) context.log.info(`${someOf(replaced)} has changed, and replaces its earlier rows`);
  if (rows.columns.length === 0 && replaced.length === 0) return new Map();
  const given = sources.map(({ name }) => name as string);
  return {
    ...rows,
    extent: 'delta',
    replaces: column && replaced.length > 0 ? { column, replaced, given } : undefined,
  };
}

function changedFileError({ label }: SourceFile, column: string | undefined): DataError {
  const reason = column
    ? `it was loaded without the file column "${column}"`
    : 'without a file_column its earlier rows cannot be found';
  return new DataError(`${label} has changed since it was loaded, and ${reason}`, {
    hint: `Put the old file back and give the new rows a file of their own, or ${column ? '' : 'add file_column and '}run with --full-refresh.`,
  });
}
