import { extname } from 'node:path';
import { checkVersions } from '../../engine/duckdb/file-versions.js';
import { startEngine } from '../../engine/duckdb/instance.js';
import { concat } from '../../engine/frame/combine.js';
import type { Relation } from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import { findFiles } from './find.js';
import { FILE_FORMATS, type FileFormat, type ReadRequest } from './options.js';
import { firstBytes, type SourceFile } from './source.js';

type Reader = (sources: readonly SourceFile[], request: ReadRequest) => Promise<Relation>;

const READERS: Record<FileFormat, () => Promise<Reader>> = {
  csv: async () => (await import('./csv/read.js')).readCsv,
  tsv: async () => (await import('./csv/read.js')).readCsv,
  json: async () => (await import('./json.js')).readJson,
  jsonl: async () => (await import('./json.js')).readJson,
  parquet: async () => (await import('./parquet.js')).readParquet,
  xlsx: async () => (await import('./xlsx/read.js')).readXlsx,
};

const OTHER_EXTENSIONS: Record<string, FileFormat> = {
  ndjson: 'jsonl',
  tab: 'tsv',
  txt: 'csv',
  pq: 'parquet',
  xlsm: 'xlsx',
};

export function formatOfPath(path: string): FileFormat | undefined {
  const extension = extname(path.replace(/\.gz$/i, '')).slice(1).toLowerCase();
  return FILE_FORMATS.find((format) => format === extension) ?? OTHER_EXTENSIONS[extension];
}

async function formatOf(file: SourceFile): Promise<FileFormat> {
  const named = formatOfPath(file.label);
  if (named) return named;
  const start = (await firstBytes(file)).toString('utf8', 0, 1024);
  if (start.startsWith('PAR1')) return 'parquet';
  if (start.startsWith('PK\x03\x04')) return 'xlsx';
  if (/^\s*[{[]/.test(start)) return 'json';
  if (!/\0\0|^\s*</.test(start)) return 'csv';
  throw new DataError('the format is not one that can be read', {
    place: { file: file.label },
    hint: `Save it as one of ${FILE_FORMATS.join(', ')}, or name its format.`,
  });
}

export async function readSources(files: readonly SourceFile[], request: ReadRequest = {}): Promise<Relation> {
  startEngine();
  // A file that has changed is the cause of whatever else went wrong.
  return readByFormat(files, request).finally(() => checkVersions(files.map(({ version }) => version)));
}

async function readByFormat(files: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const runs: { format: FileFormat; files: SourceFile[] }[] = [];
  for (const file of files) {
    const format = request.format ?? (await formatOf(file));
    if (runs.at(-1)?.format !== format) runs.push({ format, files: [] });
    runs.at(-1)?.files.push(file);
  }
  const parts: Relation[] = [];
  for (const { format, files: run } of runs) {
    const delimiter = request.delimiter?.replace(/^(tab|\\t)$/, '\t') ?? (request.format === 'tsv' ? '\t' : undefined);
    parts.push(await (await READERS[format]())(run, { ...request, format, delimiter }));
  }
  return concat(parts);
}

/** Reads a path, a glob or `-` for standard input. Several files are matched by column name. */
export async function readFiles(pattern: string, request: ReadRequest = {}): Promise<Relation> {
  return readSources(await findFiles(pattern), request);
}
