import { listFiles, openFiles } from '../../connectors/files/find.js';
import type { ReadOptions, ReadRequest } from '../../connectors/files/options.js';
import { readSources } from '../../connectors/files/read.js';
import { concat } from '../../engine/frame/combine.js';
import { Frame } from '../../engine/frame/frame.js';
import { NOTHING, type Relation } from '../../engine/frame/relation.js';
import { TEXT } from '../../engine/types/rules.js';
import { ANY_INPUTS, type Compute } from '../../run/graph/action.js';
import { type Output, single } from '../../run/graph/output.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { folded } from '../../support/names.js';
import { adjustScope } from '../../support/scope.js';
import { readingEachOnce } from './repeated-files.js';

/** A `read` of many files as several tasks: one lists the files, and each of the others reads a stretch of the list. */

async function pathsIn(listing: Output | undefined): Promise<string[]> {
  return (await Frame.of(single(listing)).toRows()).map(({ path }) => path as string);
}

export function readingParts(
  name: string,
  pattern: string,
  count: number,
  read: (context: RunContext, work: (request: ReadRequest) => Promise<Relation>) => Promise<Relation>,
  { files, retry, options }: Pick<Compute, 'files' | 'retry'> & { options: ReadOptions },
): Record<string, Compute> {
  const base = { role: 'compute', lazy: false, inputs: ANY_INPUTS, retry } as const;
  const list: Compute = {
    ...base,
    files,
    run: async () => Frame.fromRows((await listFiles(pattern)).map((path) => ({ path }))).relation(),
  };
  const part = (index: number): Compute => ({
    ...base,
    from: [`${name}/files`],
    async run([listing], context) {
      const paths = await pathsIn(listing);
      const own = paths.slice(
        Math.ceil((paths.length * index) / count),
        Math.ceil((paths.length * (index + 1)) / count),
      );
      if (own.length === 0) return NOTHING;
      return readingEachOnce(await openFiles(pattern, own), options, context, (sources) =>
        read(context, (request) => readSources(sources, request)),
      );
    },
  });
  return Object.fromEntries([
    [`${name}/files`, list],
    ...Array.from({ length: count }, (_, index) => [`${name}/${index + 1}`, part(index)]),
  ]);
}

/** The parts as one. Where they read a column differently, only a reading of all the files together is exact. */
export async function joinParts(
  [listing, ...inputs]: Output[],
  pattern: string,
  options: ReadOptions & { onError?: string },
  context: RunContext,
): Promise<Relation> {
  const parts = inputs.map(single);
  const columns = parts.flatMap((part) => part.columns);
  const spellings = new Set(columns.map((column) => column.name));
  const isSpelledAlike =
    new Set([...spellings].map(folded)).size === spellings.size && !columns.some((column) => column.spelling);
  const joined = isSpelledAlike ? await adjustScope({ warn: () => {} }, () => concat(parts)) : undefined;
  const texts = new Set(joined?.columns.filter(({ type }) => type === TEXT).map((column) => column.name));
  if (joined && !columns.some(({ name, type }) => texts.has(name) && type !== TEXT)) return joined;

  context.log.warn(
    'the parts disagree on a column, so the files are read again as one; declare it under columns to avoid that',
  );
  // The parts have already set aside what cannot be used.
  const reject = options.onError === 'reject' ? () => {} : undefined;
  return readSources(await openFiles(pattern, await pathsIn(listing)), { ...options, reject });
}
